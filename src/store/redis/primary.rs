//! Keeps round trips and checks under way to a server that has passed its checks.
//!
//! [`Primary::start`] sends calls without waiting for earlier ones, and [`Primary::next_ending`] drives
//! all that is under way. Once that returns a [`Disconnect`], the `Primary` must be closed.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use tokio::time::Instant;

use super::call::Call;
use super::durability::{self, SyncProof};
use super::layout::Layout;
use super::link::Link;
use super::links::Links;
use super::load::Load;
use super::round_trip::{Proof, RoundTrip};
use crate::config::{RedisServer, RedisSettings};
use crate::limiter::Permit;
use crate::net::Origin;
use crate::rules::switchover::Sighting;
use crate::store::StoreError;

/// How long the connections stay as they are after one more could not be opened.
const GROWTH_PAUSE: Duration = Duration::from_secs(5);

pub struct Primary {
    server: RedisServer,
    settings: Arc<RedisSettings>,
    layout: Arc<Layout>,
    links: Links,
    /// The server at its last good check. Its number of replicas never falls while the connections
    /// last, because a missing replica may have been promoted.
    sighting: Sighting,
    sync_proof: SyncProof,
    under_way: FuturesUnordered<BoxFuture<'static, Ended>>,
    load: Load,
    is_opening: bool,
    /// No further connection is opened before this time.
    next_opening: Instant,
}

/// What has come of something that was under way.
enum Ended {
    RoundTrip {
        load: Load,
        blocked: Option<Arc<Link>>,
        replicas: Result<usize, Disconnect>,
    },
    Inspection {
        /// The number of replicas when it began. Another may have joined since.
        expected: usize,
        sighting: Result<Sighting, StoreError>,
    },
    Opening(Result<(Link, Sighting), StoreError>, Permit),
}

/// Why the connections must be replaced.
#[derive(Debug, thiserror::Error)]
pub enum Disconnect {
    #[error("the connection was closed")]
    Closed,
    #[error(transparent)]
    TimedOut(StoreError),
    #[error("the server failed its periodic check")]
    FailedInspection,
    #[error("a replica is missing, and may have been promoted")]
    ReplicaMissing,
    #[error("the server has restarted, or is no longer the primary")]
    ServerChanged,
}

impl Primary {
    pub fn new(
        link: Link,
        server: RedisServer,
        settings: Arc<RedisSettings>,
        sighting: Sighting,
        sync_proof: SyncProof,
    ) -> Self {
        Self {
            server,
            layout: Arc::new(Layout::new(&settings)),
            settings,
            links: Links::new(link),
            sighting,
            sync_proof,
            under_way: FuturesUnordered::new(),
            load: Load::default(),
            is_opening: false,
            next_opening: Instant::now(),
        }
    }

    pub fn origin(&self) -> &Origin {
        &self.server.origin
    }

    pub fn sighting(&self) -> &Sighting {
        &self.sighting
    }

    /// Sends as many of the first calls as there is room for, and removes them.
    pub fn start(&mut self, waiting: &mut Vec<Call>) {
        while self.start_round_trip(waiting) {}
        self.open_if_needed();
    }

    /// Checks the server again through each connection, and counts its replicas.
    pub fn inspect(&mut self) {
        self.links.drop_idle();
        let expected = self.sighting.replicas;
        for link in self.links.all() {
            let link = link.clone();
            let settings = self.settings.clone();
            self.under_way.push(Box::pin(async move {
                let sighting = durability::inspect(&link, &settings, expected).await;
                Ended::Inspection { expected, sighting }
            }));
        }
    }

    /// Waits for a round trip or a check to end. `None` if none is under way. It can be cancelled.
    pub async fn next_ending(&mut self) -> Option<Result<(), Disconnect>> {
        let result = match self.under_way.next().await? {
            Ended::RoundTrip {
                load,
                blocked,
                replicas,
            } => {
                self.load -= load;
                if let Some(link) = blocked {
                    self.links.unblock(&link);
                }
                replicas.map(|replicas| self.note_replicas(replicas))
            }
            Ended::Inspection { expected, sighting } => self.note_inspection(expected, sighting),
            Ended::Opening(opened, permit) => {
                self.note_opening(opened, permit);
                Ok(())
            }
        };
        Some(result)
    }

    /// Closes the connections. The calls that are under way are told that they may have been applied.
    pub async fn close(&mut self) {
        for link in self.links.all() {
            link.close();
        }
        // An opening that hangs is not waited for.
        while self.load != Load::default() && self.next_ending().await.is_some() {}
    }

    /// Returns whether it has sent any call.
    fn start_round_trip(&mut self, waiting: &mut Vec<Call>) -> bool {
        let (count, load) = self.load.room_for(waiting);
        if count == 0 {
            return false;
        }
        let proof = self.proof_for(&waiting[..count]);
        let Some(link) = self.links.pick(proof.blocks()) else {
            return false;
        };
        self.load += load;
        let blocked = proof.blocks().then(|| link.clone());
        let round_trip = RoundTrip {
            link,
            proof,
            hands_over: self.load.allows_hand_over(),
            time_limit: self.settings.timeout,
        };
        let rest = waiting.split_off(count);
        let calls = std::mem::replace(waiting, rest);
        let layout = self.layout.clone();
        self.under_way.push(Box::pin(async move {
            let replicas = round_trip.run(calls, &layout).await;
            Ended::RoundTrip {
                load,
                blocked,
                replicas,
            }
        }));
        true
    }

    fn proof_for(&self, calls: &[Call]) -> Proof {
        if !calls.iter().any(|call| call.op.must_reach_replicas()) {
            return Proof::default();
        }
        Proof {
            replicas: self.sighting.replicas,
            waits_for_sync: self.sync_proof == SyncProof::WaitAof,
        }
    }

    fn note_inspection(
        &mut self,
        expected: usize,
        sighting: Result<Sighting, StoreError>,
    ) -> Result<(), Disconnect> {
        let sighting = sighting.map_err(|error| {
            tracing::warn!("reconnecting after a failed check: {error}");
            Disconnect::FailedInspection
        })?;
        // An endpoint that is a proxy can change servers under an open connection.
        if sighting.run_id != self.sighting.run_id {
            return Err(Disconnect::ServerChanged);
        }
        if sighting.replicas < expected {
            return Err(Disconnect::ReplicaMissing);
        }
        self.note_replicas(sighting.replicas);
        self.sighting = Sighting {
            replicas: self.sighting.replicas,
            ..sighting
        };
        Ok(())
    }

    /// Raises the number of replicas that a write must reach.
    fn note_replicas(&mut self, replicas: usize) {
        if replicas > self.sighting.replicas {
            tracing::debug!(server = %self.origin(), replicas, "Redis has gained a replica");
            self.sighting.replicas = replicas;
        }
    }

    fn open_if_needed(&mut self) {
        let Some(permit) = self.links.permit_to_grow() else {
            return;
        };
        if self.is_opening || Instant::now() < self.next_opening {
            return;
        }
        self.is_opening = true;
        let server = self.server.clone();
        let settings = self.settings.clone();
        let expected = self.sighting.replicas;
        let opening = async move {
            let link = Link::open(&server, settings.timeout).await?;
            let sighting = durability::inspect(&link, &settings, expected).await?;
            Ok((link, sighting))
        };
        self.under_way
            .push(Box::pin(async { Ended::Opening(opening.await, permit) }));
    }

    /// The address is resolved anew for each connection, so it may have led to another server.
    fn note_opening(&mut self, opened: Result<(Link, Sighting), StoreError>, permit: Permit) {
        self.is_opening = false;
        match opened {
            Ok((link, seen)) if seen.run_id == self.sighting.run_id => {
                self.links.add(link, Some(permit));
                return;
            }
            Ok(_) => tracing::debug!("one more connection to Redis has led to another server"),
            Err(error) => tracing::debug!(%error, "cannot open one more connection to Redis"),
        }
        self.next_opening = Instant::now() + GROWTH_PAUSE;
    }
}
