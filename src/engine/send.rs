//! One attempt from claim to save: claim, send, save, and unlock the order.

use std::sync::Arc;

use http::header::{CONTENT_ENCODING, SET_COOKIE};
use http::{Response, StatusCode};
use tokio::time::Instant;

use super::claim::{ClaimError, HeldClaim};
use super::guards::prolong_guards;
use super::late::Overdue;
use super::run::Step;
use super::save::Saved;
use super::{Attempt, Engine, Outcome, OutcomeSink};
use crate::request::condition::Condition;
use crate::request::headers::strip_hop_by_hop;
use crate::rules::answer::{Answer, PackedHeaders};
use crate::rules::capacity::is_freed_when_crowded;
use crate::rules::claim::{Claim, Ending, time_to_send};
use crate::rules::finish::{AnswerFacts, Sent, finish};
use crate::rules::id::Id;
use crate::rules::problem::Code;
use crate::rules::record::{Cause, Record};
use crate::rules::save::{after_giving_way, early_answer_until, head_start};
use crate::rules::time::Timestamp;
use crate::rules::version::{Found, Version};
use crate::store::Store;
use crate::telemetry::trace::{self, Operation};
use crate::upstream::{self, Body, Bounds, LateAnswer, Reply, Ticket, Upstream};

/// What came of handing a request to its ticket.
struct Forwarded {
    sent: Sent<Response<Body>>,
    /// What went wrong between the proxy and the upstream.
    error: Option<String>,
    late: Option<LateAnswer>,
}

impl Forwarded {
    fn failed(sent: Sent<Response<Body>>, error: String) -> Self {
        Self {
            sent,
            error: Some(error),
            late: None,
        }
    }
}

impl<S: Store, U: Upstream> Engine<S, U> {
    pub(super) async fn send(
        self: Arc<Self>,
        mut attempt: Box<Attempt>,
        mut claim: Claim,
        mut ticket: Ticket<U>,
        sink: Option<impl OutcomeSink>,
    ) -> Step {
        ticket.connect_early();
        let held = match self
            .claim(&attempt, &mut claim, &mut ticket, sink.as_ref())
            .await
        {
            Ok(held) => held,
            Err(ClaimError::Conflict(current)) => return Step::again(attempt, *current),
            Err(ClaimError::Elsewhere(detour)) => return Step::Elsewhere(attempt, detour),
            Err(ClaimError::StoreFailed) => return Step::refused(Code::StoreUnavailable),
            Err(ClaimError::Abandoned(outcome)) => return Step::Finished(*outcome),
        };
        let deadline = held.deadline;

        attempt.set_derived_key();
        let forwarded = self.forward(&mut attempt, &mut ticket, deadline).await;
        ticket.end(forwarded.sent.signal());
        let is_unwritten = matches!(forwarded.sent, Sent::No);

        let now = self.repository.now();
        let ending = finish(&claim, deadline, forwarded.sent, &attempt.policy, now);
        self.log_ending(attempt.id, &ending, forwarded.error.as_deref(), now);
        let (outcome, version) = if is_freed_when_crowded(&claim, &ending.record)
            && self.repository.store.is_crowded()
        {
            Box::pin(self.conclude_by_freeing(&attempt, &claim, held, ending)).await
        } else {
            self.conclude(&attempt, &claim, held, ending).await
        };

        if let Some(answer) = forwarded.late {
            // Late answers have a limit of their own, so that they cannot keep new requests out.
            attempt.place = None;
            let overdue = Overdue {
                attempt,
                claim,
                deadline,
                version,
            };
            self.listen_on(overdue, answer);
        } else if is_unwritten && attempt.may_wait_for_upstream() {
            // The claim has been given back, so the request can wait for its upstream without one.
            attempt.has_claimed = true;
            return Step::again(attempt, Found::Absent);
        }
        Step::Finished(outcome)
    }

    /// Sends the request to the upstream, unless too little of its claim is left.
    async fn forward(
        &self,
        attempt: &mut Attempt,
        ticket: &mut Ticket<U>,
        deadline: Timestamp,
    ) -> Forwarded {
        let now = self.repository.now();
        let Some(time_to_send) = time_to_send(deadline, &attempt.policy, now) else {
            return Forwarded::failed(Sent::No, "its claim took too long to confirm".into());
        };
        let started = Instant::now();
        let bounds = Bounds {
            send_by: started + time_to_send,
            give_up: started + deadline.since(now) + attempt.policy.listen_on,
            answer_bytes: attempt.handling.response_limit,
            tenant: attempt.tenant,
            waits_for_memory: attempt.policy.enforces,
        };
        // The request is moved out, so that nothing can send it a second time.
        let mut request = std::mem::take(&mut attempt.request);
        let span = trace::child(Operation::Upstream);
        span.propagate(&mut request);
        let reply = ticket.send(request, bounds).await;
        span.end_with_answer(status_or_cause(&reply));
        match reply {
            Reply::Answered(response) => Forwarded {
                sent: answered(response, attempt),
                error: None,
                late: None,
            },
            Reply::Unwritten { request, error } => {
                attempt.request = *request;
                Forwarded::failed(Sent::No, error)
            }
            Reply::Lost { cause, error } => Forwarded::failed(Sent::Unknown(cause), error),
            Reply::Overdue(answer) => Forwarded {
                sent: Sent::Unknown(Cause::TimedOut),
                error: Some("no whole answer came in time".into()),
                late: Some(answer),
            },
        }
    }

    /// Logs how an attempt ended.
    fn log_ending(
        &self,
        id: Id,
        ending: &Ending<Response<Body>>,
        error: Option<&str>,
        now: Timestamp,
    ) {
        let response = ending.outcome.response();
        let status = response.map(|response| response.status().as_u16());
        let Record::Unknown(unknown) = &ending.record else {
            let state = ending.record.state(now).name();
            tracing::debug!(record = %id, status, error, state, "an attempt ended");
            return;
        };
        let cause = unknown.cause.name();
        if let Some(event) = unknown.work.event() {
            tracing::error!(
                event = %id,
                endpoint = event.endpoint,
                cause,
                status,
                error,
                "an event is parked; see `onceward events list`"
            );
        } else if self.shared.unknown_warnings.allows() {
            tracing::warn!(
                record = %id,
                cause,
                status,
                error,
                "an outcome is unknown; see `onceward records list`"
            );
        } else {
            tracing::debug!(record = %id, cause, status, error, "an outcome is unknown");
        }
    }

    /// Saves the attempt's ending, and frees its order. If the store is down, the caller gets the
    /// outcome all the same, and the save is tried until it lands.
    ///
    /// Also returns the last version of this attempt's that the store is known to have taken.
    pub(super) async fn conclude(
        self: &Arc<Self>,
        attempt: &Attempt,
        claim: &Claim,
        held: HeldClaim,
        ending: Ending<Response<Body>>,
    ) -> (Outcome, Version) {
        let summary = claim.work.summary();
        let early_until = early_answer_until(claim, held.deadline, &ending.record, &attempt.policy);
        let pending = self.pending_write(held.version, held.deadline, ending.record);
        let version = pending.version;
        let saved = match early_until {
            Some(until) => {
                let head_start = head_start(held.round_trip);
                self.save_unconfirmed(attempt.id, pending, until, head_start)
                    .await
            }
            None => Box::pin(self.save(attempt.id, pending)).await,
        };
        if let (Some(lock), Some(order)) = (held.order_lock, &summary.order) {
            let states = attempt.handling.order_states();
            Box::pin(self.unlock_order(attempt.id, *lock, &saved, order, states)).await;
        }
        if let Saved::Ours(Record::Unknown(_)) = saved
            && let Err(error) =
                Box::pin(prolong_guards(&self.repository, attempt.id, summary)).await
        {
            self.repository
                .log_error("prolong a record's guards", &error);
        }
        match saved {
            Saved::Ours(_) => (ending.outcome, version),
            Saved::Pending => (ending.outcome, held.version),
            Saved::Theirs(theirs) => {
                let outcome = after_giving_way(ending.outcome, &summary.digest, theirs.as_ref());
                (outcome, held.version)
            }
        }
    }
}

fn status_or_cause(reply: &Reply) -> Result<StatusCode, &'static str> {
    match reply {
        Reply::Answered(response) => Ok(response.status()),
        Reply::Unwritten { .. } => Err("not_sent"),
        Reply::Lost { cause, .. } => Err(cause.name()),
        Reply::Overdue(_) => Err(Cause::TimedOut.name()),
    }
}

pub(super) fn answered(mut response: Response<Body>, attempt: &Attempt) -> Sent<Response<Body>> {
    let target = &attempt.target;
    if target.proves_not_sent(response.status(), &upstream::message(&response)) {
        return Sent::OnlyToBalancer;
    }
    strip_hop_by_hop(response.headers_mut(), |_| false);
    let facts = answer_facts(&response, attempt);
    Sent::Answered(response, facts)
}

/// Tests the route's conditions on an answer.
fn answer_facts(response: &Response<Body>, attempt: &Attempt) -> AnswerFacts {
    let handling = &attempt.handling;
    let status = response.status();
    let message = upstream::message(response);
    let body = response.body().whole();
    let coding = response.headers().get(CONTENT_ENCODING);
    let readable = body.is_some() && coding.is_none_or(|coding| coding == "identity");
    let stored = body.map(|body| Answer {
        status,
        headers: PackedHeaders::new(response.headers(), |name| {
            handling.replay_cookies || name != SET_COOKIE
        }),
        body: body.clone(),
    });
    let address = attempt.address.as_ref();
    AnswerFacts {
        redirect: address.and_then(|address| address.redirect(status, response.headers())),
        status,
        releases: Condition::any(&handling.release_on, status, &message),
        succeeded: handling.is_success(status, &message),
        unread: !readable && handling.success_is_in_body(),
        payment: handling.payment_made(&message),
        stored,
    }
}
