//! Sends one batch of calls as a pipeline, and answers each.
//!
//! A write is confirmed to its caller only after `WAIT` has shown that it reached the replicas.

use std::sync::Arc;
use std::time::Duration;

use redis::{Cmd, ServerError, Value};

use super::address::Address;
use super::call::{Call, CallError, fail_all};
use super::layout::Layout;
use super::link::{Link, SendError};
use super::primary::Disconnect;
use super::{pipeline, scripts};
use crate::net::Origin;
use crate::rules::time::millis;
use crate::store::{Fault, StoreError};

const ONE_SLOT_FIX: &str = "it is sharded, so keep all keys in one slot with \
    `prefix = \"{onceward}:\"` in [store]";

/// What has to follow a batch's writes before they count as durable.
#[derive(Clone, Copy, Default)]
pub struct Proof {
    /// How many replicas `WAIT` must report.
    pub replicas: usize,
    pub waits_for_sync: bool,
}

impl Proof {
    /// Whether the server reads nothing more from the connection until it has this proof.
    pub fn blocks(self) -> bool {
        self.replicas > 0 || self.waits_for_sync
    }
}

pub struct RoundTrip {
    pub link: Arc<Link>,
    pub proof: Proof,
    /// Whether writes count as handed over once they are on the socket.
    pub hands_over: bool,
    /// `store.timeout`.
    pub time_limit: Duration,
}

impl RoundTrip {
    /// Answers every call, whatever happens. Returns how many replicas were seen to take the writes.
    pub async fn run(self, mut calls: Vec<Call>, layout: &Layout) -> Result<usize, Disconnect> {
        if self.link.is_closed() {
            let error = Fault::Unavailable.because("Redis closed the connection");
            fail_all(calls, &CallError::Transient(error));
            return Err(Disconnect::Closed);
        }
        let mut encoded = pipeline::encode(&mut calls, layout);
        if self.proof.waits_for_sync {
            encoded.pipeline.add_command(self.wait_aof_command());
        }
        if self.proof.replicas > 0 {
            encoded.pipeline.add_command(self.wait_command());
        }

        let sent = self.link.send(&encoded.pipeline, || {
            if self.hands_over {
                hand_over(&calls);
            }
        });
        let mut replies = match sent.await {
            Ok(replies) => replies,
            Err(SendError::TimedOut(error)) => {
                fail_all(calls, &CallError::Final(error.clone()));
                return Err(Disconnect::TimedOut(error));
            }
            Err(SendError::Disconnected(error)) => {
                fail_all(calls, &CallError::Transient(error));
                return Err(Disconnect::Closed);
            }
        };
        let mut replication = Ok(0);
        if self.proof.replicas > 0 {
            replication = self.check_replication(replies.pop());
        }
        let mut durability = replication.clone().map(drop);
        if self.proof.waits_for_sync {
            durability = durability.and(self.check_sync(replies.pop()));
        }
        let server_changed = replies.iter().any(shows_changed_server);

        let mut unanswered = calls.into_iter();
        for (reply, call_count) in replies.into_iter().zip(encoded.calls_per_command) {
            self.answer(unanswered.by_ref().take(call_count), reply, &durability);
        }
        let replicas = replication.map_err(|_| Disconnect::ReplicaMissing)?;
        if server_changed {
            return Err(Disconnect::ServerChanged);
        }
        Ok(replicas)
    }

    fn origin(&self) -> &Origin {
        &self.link.origin
    }

    /// `WAIT` gets half of the time limit, so that its reply arrives within the whole.
    fn wait_command(&self) -> Cmd {
        // A limit of 0 would mean "for ever".
        let time_limit_ms = millis(self.time_limit / 2).max(1);
        let mut command = redis::cmd("WAIT");
        command.arg(self.proof.replicas).arg(time_limit_ms);
        command
    }

    /// A server that syncs once a second needs a little more than half of the default time limit.
    fn wait_aof_command(&self) -> Cmd {
        let time_limit_ms = millis(self.time_limit * 3 / 4).max(1);
        let mut command = redis::cmd("WAITAOF");
        command.arg(1).arg(0).arg(time_limit_ms);
        command
    }

    /// Reads the reply to `WAITAOF`, whose first number is 1 once the primary has synced.
    fn check_sync(&self, reply: Option<Value>) -> Result<(), StoreError> {
        if let Some(Value::Array(counts)) = reply
            && counts.first() == Some(&Value::Int(1))
        {
            return Ok(());
        }
        let origin = self.origin();
        Err(Fault::Uncertain.because(format!(
            "Redis at {origin} did not sync a write in time; have it sync every write, or raise \
             `store.timeout`"
        )))
    }

    /// Reads the reply to `WAIT`. The error is for the writes that were applied on the primary.
    fn check_replication(&self, wait_reply: Option<Value>) -> Result<usize, StoreError> {
        let reached = match wait_reply {
            Some(Value::Int(count)) => count as usize,
            Some(Value::ServerError(error)) => {
                tracing::warn!("WAIT failed: {}", self.explain(&error).cause());
                0
            }
            _ => 0,
        };
        let needed = self.proof.replicas;
        if reached >= needed {
            return Ok(reached);
        }
        let origin = self.origin();
        let message =
            format!("a write to Redis at {origin} reached {reached} of {needed} replicas");
        tracing::warn!("{message}");
        Err(Fault::Uncertain.because(message))
    }

    /// Gives one command's reply to the calls that it served: one read, or several writes.
    fn answer(
        &self,
        calls: impl Iterator<Item = Call>,
        reply: Value,
        durability: &Result<(), StoreError>,
    ) {
        let mut calls = calls.peekable();
        let are_writes = calls
            .peek()
            .is_some_and(|call| call.op.as_write().is_some());
        match reply {
            Value::ServerError(error) => fail_all(calls, &self.explain(&error)),
            Value::Array(results) if are_writes => {
                for (result, call) in results.into_iter().zip(calls) {
                    if scripts::writes_if_applied(&result).is_some()
                        && let Err(error) = durability
                    {
                        call.caller.answer(Err(CallError::Final(error.clone())));
                    } else {
                        call.caller.answer(Ok(result));
                    }
                }
            }
            value => {
                let Some(call) = calls.next() else {
                    return;
                };
                if call.op.must_reach_replicas()
                    && let Err(error) = durability
                {
                    call.caller.answer(Err(CallError::Final(error.clone())));
                } else {
                    call.caller.answer(Ok(value));
                }
            }
        }
    }

    fn explain(&self, error: &ServerError) -> CallError {
        let code = error.code();
        let details = error.details().unwrap_or_default();
        let message = format!("Redis at {} answered {code} {details}", self.origin());
        if code == "ASK"
            && let Some(importer) = Address::of_redirect(details, &self.origin().host)
        {
            return CallError::Ask(importer, Fault::Unavailable.because(message));
        }
        // Some services put this word after a plain `ERR`.
        if message.contains("CROSSSLOT") {
            return CallError::Final(Fault::Unfit.because(format!("{message}; {ONE_SLOT_FIX}")));
        }
        match code {
            "NOSCRIPT" | "READONLY" | "MOVED" | "ASK" | "TRYAGAIN" => {
                CallError::Transient(Fault::Unavailable.because(message))
            }
            "OOM" => CallError::Final(Fault::Full.because(message)),
            "MISCONF" | "NOREPLICAS" | "BUSY" | "LOADING" | "MASTERDOWN" | "CLUSTERDOWN" => {
                CallError::Final(Fault::Unavailable.because(message))
            }
            // A script that fails halfway keeps the writes that it has made.
            _ => CallError::Final(Fault::Uncertain.because(message)),
        }
    }
}

fn hand_over(calls: &[Call]) {
    let writes = calls.iter().filter_map(|call| call.op.as_write());
    for hand_over in writes.filter_map(|write| write.hand_over.as_ref()) {
        hand_over.complete();
    }
}

/// Whether this reply shows that the checks made on connecting no longer hold.
fn shows_changed_server(reply: &Value) -> bool {
    let Value::ServerError(error) = reply else {
        return false;
    };
    matches!(
        error.code(),
        "NOSCRIPT" | "READONLY" | "MASTERDOWN" | "LOADING"
    )
}
