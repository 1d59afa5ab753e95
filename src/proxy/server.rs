//! Starts the proxy's listeners and tasks, and drains them.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::CancellationToken;

use super::cases::ConfiguredCases;
use super::companion::Companion;
use super::endpoints::ConfiguredEndpoints;
use super::instance::RunningInstance;
use super::state::{Process, Worker, capacity};
use super::workers::Workers;
use super::{bookkeeping, monitor, room};
use crate::config::{Location, Settings};
use crate::engine::{DeliveryWorker, Settler};
use crate::request::naming::KnownRules;
use crate::store::{Access, Fault, StoreError, StoreFactory};

/// The kernel caps this at `net.core.somaxconn`.
const BACKLOG: u32 = 8192;
/// The time that a drain allows, beyond `give_up`, for the last saves.
const DRAIN_MARGIN: Duration = Duration::from_secs(5);
const DRAIN_POLL: Duration = Duration::from_millis(10);

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(
        "cannot listen on {address}: {error}; stop what uses that address, or change `{setting}`"
    )]
    Listen {
        address: SocketAddr,
        error: io::Error,
        setting: &'static str,
    },
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("cannot start a thread: {0}")]
    Threads(#[from] io::Error),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Drained {
    Fully,
    /// Some requests could not be finished or saved in time.
    Partly,
}

/// A running proxy.
///
/// The runtime that starts it accepts connections, settles unknown outcomes and serves the admin
/// listener. Requests are served on the workers' threads.
pub struct Server {
    pub address: SocketAddr,
    pub admin_address: Option<SocketAddr>,
    pub(super) process: Arc<Process>,
    workers: Workers,
    /// The worker of the runtime that started the proxy.
    own_worker: Arc<Worker>,
    /// Delivers queued events, which may be large.
    deliveries: Companion,
    stop: CancellationToken,
    /// Tasks that end by themselves once `stop` is cancelled.
    draining_tasks: JoinSet<()>,
    /// Tasks that run until the drain is over.
    lasting_tasks: JoinSet<()>,
}

impl Server {
    pub async fn start(settings: Settings) -> Result<Self, StartError> {
        // Each connection in takes a file descriptor, and may take another going out.
        if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
            tracing::warn!("cannot raise the limit on open files: {error}");
        }
        let store = StoreFactory::new(&settings.store, Access::Serve)?;
        let known = register(&store, &settings).await?;
        let (listener, admin_listener) = match open_listeners(&settings) {
            Ok(listeners) => listeners,
            Err(error) => {
                store.leave().await;
                return Err(error);
            }
        };

        let process = Process::new(settings, store, known);
        let own_worker = Worker::start(&process);
        // This process holds the lock on the store's folder, so the owner of every claim is gone.
        if let Location::Embedded(_) = process.settings().store.location {
            own_worker.engine.end_lost_claims().await;
        }
        let stop = CancellationToken::new();
        let mut server = Self {
            address: listener.local_addr()?,
            admin_address: None,
            workers: Workers::start(&process, &stop)?,
            deliveries: Companion::start("deliveries", &process)?,
            process,
            own_worker: own_worker.clone(),
            stop,
            draining_tasks: JoinSet::new(),
            lasting_tasks: JoinSet::new(),
        };
        server
            .draining_tasks
            .spawn(server.workers.accept(listener, server.stop.clone()));

        let deliveries = DeliveryWorker {
            engine: server.deliveries.worker.engine.clone(),
            endpoints: ConfiguredEndpoints(server.deliveries.worker.clone()),
            stop: server.stop.clone(),
        };
        server
            .draining_tasks
            .spawn_on(deliveries.run(), &server.deliveries.runtime);
        let settler = Settler {
            engine: own_worker.engine.clone(),
            cases: ConfiguredCases(own_worker.clone()),
            stop: server.stop.clone(),
        };
        server.draining_tasks.spawn(settler.run());
        server.lasting_tasks.spawn(monitor::run(own_worker.clone()));
        server.lasting_tasks.spawn(room::watch(own_worker.clone()));
        server
            .lasting_tasks
            .spawn(bookkeeping::run(own_worker.clone()));
        // A process has metrics exactly if it has an admin listener.
        if let Some(listener) = admin_listener
            && let Some(metrics) = server.process.metrics.clone()
        {
            server.admin_address = Some(listener.local_addr()?);
            let connections = capacity(&server.process.settings()).admin_connections;
            let instance = Arc::new(RunningInstance {
                worker: own_worker,
                metrics,
            });
            server
                .lasting_tasks
                .spawn(crate::admin::listen(listener, instance, connections));
        }
        Ok(server)
    }

    /// Stops accepting, and finishes what is in flight.
    pub async fn drain(mut self) -> Drained {
        let settings = self.process.settings();
        self.process.draining.store(true, Ordering::Relaxed);
        sleep(settings.server.drain_delay).await;
        self.stop.cancel();

        let deadline = Instant::now() + longest_request(&settings) + DRAIN_MARGIN;
        let is_saved = timeout_at(deadline, self.wait_until_saved()).await.is_ok();
        bookkeeping::finish(&self.own_worker).await;
        // Traffic that passes through may go on for long, and the next process must not wait for it.
        let releases_store = is_saved && matches!(settings.store.location, Location::Embedded(_));
        if releases_store {
            self.lasting_tasks.shutdown().await;
            self.process.store.release().await;
            tracing::info!("released the store and the listeners; another proxy can start");
        }
        if timeout_at(deadline, self.wait_until_idle(releases_store))
            .await
            .is_err()
        {
            tracing::debug!("the drain has run out of time");
        }
        let unfinished = if releases_store {
            0
        } else {
            self.process.engines.unfinished()
        };
        self.lasting_tasks.shutdown().await;
        self.workers.stop().await;
        drop(self.deliveries);
        self.process.store.leave().await;
        if unfinished == 0 {
            return Drained::Fully;
        }
        tracing::error!(
            "{unfinished} requests could not be finished or saved; see `onceward records list`"
        );
        Drained::Partly
    }

    /// Waits until nothing needs the store any more.
    async fn wait_until_saved(&mut self) {
        while self.draining_tasks.join_next().await.is_some() {}
        let process = &self.process;
        // A connection that was accepted last may have a request that its worker has yet to read.
        sleep(DRAIN_POLL).await;
        while process.store_users.used() > 0 || process.engines.is_busy() {
            sleep(DRAIN_POLL).await;
        }
    }

    /// Once the store is released, a late answer cannot be saved, and is not waited for.
    async fn wait_until_idle(&self, is_store_released: bool) {
        let process = &self.process;
        while process.connections.used() > process.tunnels.used()
            || (!is_store_released && process.engines.is_busy())
        {
            sleep(DRAIN_POLL).await;
        }
    }
}

/// A store that is unfit stops the start. One that is merely away does not, since other traffic must flow.
async fn register(
    store: &StoreFactory,
    settings: &Settings,
) -> Result<Option<Arc<KnownRules>>, StoreError> {
    match store.register(settings).await {
        Ok(known) => Ok(Some(Arc::new(known))),
        Err(error) if matches!(error.fault, Fault::Unfit | Fault::Unreadable) => Err(error),
        Err(error) => {
            tracing::error!("nothing can be protected until the store is usable: {error}");
            Ok(None)
        }
    }
}

/// The longest that any protected request can take.
fn longest_request(settings: &Settings) -> Duration {
    let routes = settings.routes.all().map(|rule| rule.policy);
    let webhooks = settings.webhooks.iter().map(|endpoint| endpoint.policy);
    let durations = routes
        .chain(webhooks)
        .map(|policy| policy.wait + policy.give_up);
    durations.max().unwrap_or_default()
}

/// Returns the public listener, and the admin listener if there is one.
fn open_listeners(settings: &Settings) -> Result<(TcpListener, Option<TcpListener>), StartError> {
    let listener = listen(settings.server.listen, "listen")?;
    let admin_listener = match settings.admin.listen {
        Some(address) => Some(listen(address, "admin.listen")?),
        None => None,
    };
    Ok((listener, admin_listener))
}

fn listen(address: SocketAddr, setting: &'static str) -> Result<TcpListener, StartError> {
    bind(address).map_err(|error| StartError::Listen {
        address,
        error,
        setting,
    })
}

fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() {
        TcpSocket::new_v4()?
    } else {
        TcpSocket::new_v6()?
    };
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}
