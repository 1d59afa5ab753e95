//! Fits the configured limits to the file descriptors that the process has.

use super::share::spare;

const MAX_ADMIN_CONNECTIONS: usize = 256;
/// For standard streams, listeners, the store's files or extra connections, reloads and name lookups.
const FILES_PER_PROCESS: usize = 64;
/// For the runtimes of a worker and its companion, and their connections to the store's nodes.
const FILES_PER_WORKER: usize = 32;

/// What the process has, and what its config asks for.
#[derive(Clone, Copy, Debug)]
pub struct Demand {
    pub open_files: usize,
    pub workers: usize,
    pub connections: usize,
    pub in_flight: usize,
}

/// The limits in force. Together, their sockets leave a reserve for the admin listener and the store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capacity {
    pub admin_connections: usize,
    /// Clients' connections.
    pub connections: usize,
    /// Requests of every kind that are under way. Even with its spare this is below `connections`, so
    /// that a new client can always connect, and be served or told why not.
    pub requests: usize,
    /// Connections that are kept open past `give_up`.
    pub late_answers: usize,
    pub upstream_connections: usize,
}

impl Demand {
    pub fn capacity(self) -> Capacity {
        let admin_connections = (self.open_files / 16).clamp(1, MAX_ADMIN_CONNECTIONS);
        let reserve = admin_connections + FILES_PER_PROCESS + FILES_PER_WORKER * self.workers;
        let sockets = self.open_files - reserve.min(self.open_files / 2);

        // Upstreams get the larger half, since deliveries, lookups and late answers have no client.
        let connections = self.connections.min(sockets / 9 * 4).max(1);
        let upstream_connections = sockets.saturating_sub(connections);
        let requests = (connections * 3 / 4).max(1);
        let without_client = upstream_connections.saturating_sub(requests + spare(requests));
        Capacity {
            admin_connections,
            connections,
            requests,
            late_answers: (without_client / 2).min(self.in_flight).min(connections),
            upstream_connections,
        }
    }
}
