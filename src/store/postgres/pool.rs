//! Keeps one worker's few connections, and gives the waiting calls to whichever is idle.
//!
//! [`start`] spawns a task that owns them. Each connection has one batch under way, so a call waits
//! for an earlier batch only if all are busy, or briefly if `pace` says so. The task ends when its
//! `Batcher` is dropped.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep_until};

use super::call::{Call, Op, Queued, Reply, refuse, serve};
use super::connection::Connection;
use super::failure::{Failure, Remedy};
use super::pace::Pace;
use super::{Database, connector, exchange, inspection};
use crate::limiter::Permit;
use crate::store::batch::{self, Batcher, Calls};
use crate::store::{Fault, StoreError};

/// Enough for 1,000 payments a second to a server that is 2 ms away. Past it, batches grow.
const MAX_CONNECTIONS: usize = 10;

/// The pause between attempts to connect. It is also the longest that a call waits while the server
/// is known to be down.
const TICK: Duration = Duration::from_millis(200);

/// How often the server is checked again. This finds a silent connection or a changed setting.
const INSPECT_INTERVAL: Duration = Duration::from_secs(1);

/// How long the pool stays as it is after the server has refused one more connection.
const GROWTH_PAUSE: Duration = Duration::from_secs(5);

/// How long a connection may go unused before it is closed. Inspections keep one in use.
const MAX_IDLE: Duration = Duration::from_mins(1);

pub fn start(database: Arc<Database>) -> Batcher<Queued, Result<Reply, Failure>> {
    let (batcher, calls) = batch::channel();
    let pool = Pool {
        database,
        calls,
        waiting: Vec::new(),
        idle: Vec::new(),
        busy: JoinSet::new(),
        opening: JoinSet::new(),
        pace: Pace::new(Instant::now()),
        held_until: None,
        outage: None,
        has_logged_outage: false,
        next_opening: Instant::now(),
        next_inspection: Instant::now() + INSPECT_INTERVAL,
    };
    tokio::spawn(pool.run());
    batcher
}

struct Pool {
    database: Arc<Database>,
    calls: Calls<Queued, Result<Reply, Failure>>,
    waiting: Vec<Call>,
    /// The one that was used last is at the end.
    idle: Vec<Pooled>,
    /// Each task gives its connection back, with what went wrong on it.
    busy: JoinSet<(Pooled, Option<Failure>)>,
    /// At most one attempt to connect.
    opening: JoinSet<Result<Pooled, StoreError>>,
    pace: Pace,
    /// Set while the waiting calls are held back.
    held_until: Option<Instant>,
    /// Set while the server is known to be down. Calls then fail with this error. Otherwise they
    /// wait for a connection.
    outage: Option<StoreError>,
    has_logged_outage: bool,
    next_opening: Instant,
    next_inspection: Instant,
}

struct Pooled {
    connection: Connection,
    last_used: Instant,
    /// A worker's first connection needs none.
    _permit: Option<Permit>,
}

impl Pool {
    async fn run(mut self) {
        let mut ticks = interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                biased;
                Some(Ok(opened)) = self.opening.join_next() => self.note_opening(opened),
                Some(Ok((pooled, failure))) = self.busy.join_next() => self.take_back(pooled, failure),
                _ = ticks.tick() => self.tick(),
                Some(()) = sleep_if_set(self.held_until) => {}
                is_open = self.calls.receive(&mut self.waiting), if self.waiting.is_empty() => {
                    if !is_open {
                        return;
                    }
                }
            }
            self.idle.retain(|pooled| pooled.connection.is_usable());
            self.inspect_if_due();
            self.held_until = self.hold_until();
            if self.held_until.is_none() {
                self.dispatch().await;
                self.open_if_needed();
            }
        }
    }

    fn hold_until(&self) -> Option<Instant> {
        if self.waiting.is_empty() || self.busy.is_empty() {
            return None;
        }
        self.pace.hold_until(self.waiting.len(), Instant::now())
    }

    async fn dispatch(&mut self) {
        if self.waiting.is_empty() || self.idle.is_empty() {
            return;
        }
        self.calls.top_up(&mut self.waiting).await;
        self.refuse_overdue();
        while !self.waiting.is_empty()
            && let Some(pooled) = self.idle.pop()
        {
            let calls = match self.waiting[0].op.op {
                Op::Statement(_) => vec![self.waiting.remove(0)],
                _ => exchange::take_batch(&mut self.waiting),
            };
            self.pace.note_batch(calls.len(), Instant::now());
            self.busy.spawn(async move {
                let failure = serve(&pooled.connection, calls).await;
                (pooled, failure)
            });
        }
    }

    fn inspect_if_due(&mut self) {
        if Instant::now() < self.next_inspection {
            return;
        }
        let Some(pooled) = self.idle.pop() else {
            return;
        };
        self.next_inspection = Instant::now() + INSPECT_INTERVAL;
        self.busy.spawn(async move {
            let Err(error) = inspection::inspect(&pooled.connection).await else {
                return (pooled, None);
            };
            pooled.connection.distrust();
            let remedy = Remedy::Reconnect;
            (pooled, Some(Failure { error, remedy }))
        });
    }

    fn take_back(&mut self, mut pooled: Pooled, failure: Option<Failure>) {
        let Some(failure) = failure.filter(|failure| failure.remedy != Remedy::None) else {
            if pooled.connection.is_usable() {
                self.outage = None;
            }
            pooled.last_used = Instant::now();
            self.idle.push(pooled);
            return;
        };
        tracing::debug!(error = %failure.error, "reconnecting to PostgreSQL");
        self.next_opening = Instant::now();
        // If the connection was retired already, newer ones may be working.
        let has_usable = self.idle.iter().any(|idle| idle.connection.is_usable());
        if failure.remedy == Remedy::Reconnect && !has_usable {
            self.outage = Some(failure.without_writes().error);
        }
    }

    fn open_if_needed(&mut self) {
        if !self.opening.is_empty() || !self.idle.is_empty() || Instant::now() < self.next_opening {
            return;
        }
        let mut permit = None;
        if !self.busy.is_empty() {
            if self.waiting.is_empty() || self.busy.len() >= MAX_CONNECTIONS {
                return;
            }
            permit = self.database.extra_connections.try_acquire(1);
            if permit.is_none() {
                return;
            }
        }
        let database = self.database.clone();
        self.opening.spawn(async move {
            Ok(Pooled {
                connection: connector::connect(database).await?,
                last_used: Instant::now(),
                _permit: permit,
            })
        });
    }

    fn note_opening(&mut self, opened: Result<Pooled, StoreError>) {
        match opened {
            Ok(pooled) => {
                if self.has_logged_outage {
                    let origin = pooled.connection.origin();
                    tracing::info!("PostgreSQL at {origin} is usable again");
                }
                self.has_logged_outage = false;
                self.outage = None;
                self.idle.push(pooled);
            }
            Err(error) if self.outage.is_none() && self.has_connection() => {
                tracing::debug!(%error, "cannot open one more connection");
                self.next_opening = Instant::now() + GROWTH_PAUSE;
            }
            Err(error) => {
                if self.has_logged_outage {
                    tracing::debug!(%error, "PostgreSQL is still not usable");
                } else {
                    tracing::error!("{error}");
                }
                self.has_logged_outage = true;
                self.next_opening = Instant::now() + TICK / 2;
                self.outage = Some(error);
                self.refuse_during_outage();
            }
        }
    }

    fn has_connection(&self) -> bool {
        !self.idle.is_empty() || !self.busy.is_empty()
    }

    fn tick(&mut self) {
        if self.idle.is_empty() {
            self.refuse_during_outage();
        }
        self.refuse_overdue();
        self.idle
            .retain(|pooled| pooled.last_used.elapsed() < MAX_IDLE);
        if !self.has_connection() {
            self.next_opening = Instant::now();
        }
    }

    fn refuse_during_outage(&mut self) {
        let Some(outage) = &self.outage else {
            return;
        };
        while let Some(call) = self.waiting.pop().or_else(|| self.calls.try_next()) {
            refuse(call, outage);
        }
    }

    /// Refuses the calls that have waited for longer than a connection takes to open or to fail.
    fn refuse_overdue(&mut self) {
        let settings = &self.database.settings;
        let servers = settings.servers.len() as u32;
        let limit = settings.timeout.saturating_mul(servers + 1);
        let now = Instant::now();
        let is_overdue = |call: &mut Call| now.duration_since(call.op.since) > limit;
        for call in self.waiting.extract_if(.., is_overdue) {
            let error = "PostgreSQL is too slow for the calls that wait for it";
            refuse(call, &Fault::Unavailable.because(error));
        }
    }
}

async fn sleep_if_set(until: Option<Instant>) -> Option<()> {
    sleep_until(until?).await;
    Some(())
}
