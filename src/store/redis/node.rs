//! Keeps a checked connection to a primary, and feeds it batches of calls.
//!
//! [`Node::start`] spawns a task that connects, serves until the connection can no longer be
//! trusted, and connects again. [`Node::call`] queues a call for that task. The task ends when the
//! `Node` is dropped.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::address::Address;
use super::call::{Call, CallError, Op, Reply, fail_all};
use super::connector::Connector;
use super::primary::{Disconnect, Primary};
use crate::config::RedisSettings;
use crate::store::batch::{self, Batcher, Calls};
use crate::store::{Fault, StoreError};

/// How often the server is checked again. This finds a silent connection or a changed setting,
/// and keeps an idle connection open.
const INSPECT_INTERVAL: Duration = Duration::from_secs(1);

/// The pause between attempts to connect. It is also the longest that a call waits while the
/// server is known to be down.
const RECONNECT_INTERVAL: Duration = Duration::from_millis(100);

pub struct Node {
    batcher: Batcher<Op, Reply>,
}

impl Node {
    /// `cluster_node` is the address of a Cluster's node. Without it, the settings say where the
    /// primary is.
    pub fn start(settings: Arc<RedisSettings>, cluster_node: Option<Address>) -> Arc<Self> {
        let (batcher, calls) = batch::channel();
        let task = ConnectionTask {
            connector: Connector::new(settings, cluster_node),
            calls,
            outage: None,
        };
        tokio::spawn(task.run());
        Arc::new(Self { batcher })
    }

    pub async fn call(&self, op: Op) -> Reply {
        match self.batcher.call(op).await {
            Ok(reply) => reply,
            Err(task_ended) => Err(CallError::Final(task_ended)),
        }
    }
}

struct ConnectionTask {
    connector: Connector,
    calls: Calls<Op, Reply>,
    /// Set while the server is known to be down: it timed out, or an attempt to connect failed.
    /// Calls then fail with this error. Otherwise they wait for the attempt that is under way.
    outage: Option<StoreError>,
}

impl ConnectionTask {
    async fn run(mut self) {
        while let Some(mut primary) = self.connect().await {
            let mut waiting = Vec::new();
            let Err(reason) = self.serve(&mut primary, &mut waiting).await else {
                return;
            };
            let unsent = Fault::Unavailable.because("the connection to Redis failed");
            fail_all(waiting, &CallError::Transient(unsent));
            primary.close().await;
            tracing::debug!(server = %primary.origin(), %reason, "reconnecting to Redis");
            self.connector.close(primary);
            self.outage = match reason {
                Disconnect::TimedOut(error) => Some(error),
                _ => None,
            };
        }
    }

    /// Tries to connect until it succeeds. Returns `None` if the `Node` is dropped first.
    async fn connect(&mut self) -> Option<Primary> {
        let mut has_failed = false;
        while !self.calls.is_closed() {
            let error = match self.connect_once().await {
                Ok(primary) => {
                    if has_failed {
                        tracing::info!("Redis at {} is usable again", primary.origin());
                    }
                    return Some(primary);
                }
                Err(error) => error,
            };
            if has_failed {
                tracing::debug!(%error, "Redis is still not usable");
            } else {
                tracing::error!("{error}");
            }
            has_failed = true;
            refuse_queued_calls(&mut self.calls, &error);
            self.outage = Some(error);
            sleep(RECONNECT_INTERVAL).await;
        }
        None
    }

    /// Makes one attempt. During an outage it keeps refusing calls, since the attempt may hang.
    async fn connect_once(&mut self) -> Result<Primary, StoreError> {
        let mut attempt = pin!(self.connector.connect());
        let Some(outage) = &self.outage else {
            return attempt.await;
        };
        loop {
            tokio::select! {
                biased;
                result = &mut attempt => return result,
                () = sleep(RECONNECT_INTERVAL) => refuse_queued_calls(&mut self.calls, outage),
            }
        }
    }

    /// Serves calls until the `Node` is dropped, or until the connection must be replaced.
    async fn serve(
        &mut self,
        primary: &mut Primary,
        waiting: &mut Vec<Call>,
    ) -> Result<(), Disconnect> {
        let mut inspection_due = pin!(sleep(INSPECT_INTERVAL));
        loop {
            tokio::select! {
                biased;
                Some(ending) = primary.next_ending() => ending?,
                () = &mut inspection_due => {
                    primary.inspect();
                    inspection_due.as_mut().reset(Instant::now() + INSPECT_INTERVAL);
                }
                is_open = self.calls.receive(waiting), if waiting.is_empty() => {
                    if !is_open {
                        return Ok(());
                    }
                }
            }
            if !waiting.is_empty() {
                self.calls.top_up(waiting).await;
                primary.start(waiting);
            }
        }
    }
}

fn refuse_queued_calls(calls: &mut Calls<Op, Reply>, outage: &StoreError) {
    while let Some(call) = calls.try_next() {
        call.caller.answer(Err(CallError::Final(outage.clone())));
    }
}
