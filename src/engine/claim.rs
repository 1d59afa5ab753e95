//! Takes all that a request needs before it is sent: its key, its guards and its order.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join;
use tokio::time::Instant;

use super::orders::OrderLock;
use super::run::Detour;
use super::save::Saved;
use super::{Attempt, Engine, Outcome, OutcomeSink};
use crate::rules::claim::{Claim, Claimed, Ending, Obstacle};
use crate::rules::id::Id;
use crate::rules::problem::Code;
use crate::rules::record::Record;
use crate::rules::save::ClaimStatus;
use crate::rules::time::Timestamp;
use crate::rules::turn::Applicant;
use crate::rules::version::{Found, Version};
use crate::rules::work::OrderClaim;
use crate::store::{Fault, Store, Written};
use crate::upstream::{Ticket, Upstream};

/// A claim that the store has confirmed.
pub(super) struct HeldClaim {
    pub version: Version,
    pub deadline: Timestamp,
    /// How long the store took to confirm it.
    pub round_trip: Duration,
    pub order_lock: Option<Box<OrderLock>>,
}

/// Why an attempt got no claim.
pub(super) enum ClaimError {
    /// Someone else has written the record. This is what is there.
    Conflict(Box<Found<Record>>),
    StoreFailed,
    /// The claim has been given back, since the request was found under another name.
    Elsewhere(Box<Detour>),
    /// The claim has been given back, since the order stands in the way. The caller is told this.
    Abandoned(Box<Outcome>),
}

impl<S: Store, U: Upstream> Engine<S, U> {
    pub(super) async fn claim(
        self: &Arc<Self>,
        attempt: &Attempt,
        claim: &mut Claim,
        ticket: &mut Ticket<U>,
        sink: Option<&impl OutcomeSink>,
    ) -> Result<HeldClaim, ClaimError> {
        let now = self.repository.now();
        let Some(order) = claim.work.summary().order.clone() else {
            return self
                .claim_key(attempt, claim, claim.start(&attempt.policy, now))
                .await;
        };
        let reserved =
            Box::pin(self.claim_key(attempt, claim, claim.reserve(&attempt.policy, now))).await?;
        Box::pin(self.claim_order(attempt, claim, &order, reserved, ticket, sink)).await
    }

    /// Makes the first write of an attempt, together with those of its guards and barriers.
    async fn claim_key(
        self: &Arc<Self>,
        attempt: &Attempt,
        claim: &Claim,
        claimed: Claimed,
    ) -> Result<HeldClaim, ClaimError> {
        // The claim of a resend holds what the first attempt was known by, and not what this one is.
        let work = attempt.arrival.work();
        let summary = work.summary();
        let expect = attempt.found.version();
        let own_write = pin!(self.write_claim(attempt.id, expect, claimed, claim));
        let has_one_name = summary.guards.is_empty() && attempt.names.readings.is_empty();
        let is_new_key = expect.is_none();
        // A request that is sent over an unknown outcome looks too, since that outcome may be no more
        // than a claim whose owner was lost before it had looked. An event has only one name.
        let is_event = claim.work.event().is_some();
        if (has_one_name && is_new_key) || is_event {
            return own_write.await;
        }

        let (held, conflicts) =
            join(own_write, Box::pin(self.write_guards(attempt, summary))).await;
        let held = held?;
        let resolved = match conflicts {
            Ok(conflicts) => self.resolve_conflicts(attempt, summary, conflicts).await,
            Err(error) => Err(error),
        };
        let error = match resolved {
            Ok(None) => return Ok(held),
            Ok(Some(detour)) => ClaimError::Elsewhere(Box::new(detour)),
            Err(error) => {
                self.repository
                    .log_error("look for a request under its other names", &error);
                ClaimError::StoreFailed
            }
        };
        let undo = self.pending_write(held.version, held.deadline, claim.undo());
        Box::pin(self.save(attempt.id, undo)).await;
        Err(error)
    }

    /// Locks the order of a request that has `reserved` its key, and marks the record as running.
    async fn claim_order(
        self: &Arc<Self>,
        attempt: &Attempt,
        claim: &mut Claim,
        order: &OrderClaim,
        reserved: HeldClaim,
        ticket: &mut Ticket<U>,
        sink: Option<&impl OutcomeSink>,
    ) -> Result<HeldClaim, ClaimError> {
        let id = attempt.id;
        let applicant = Applicant {
            record: id,
            work: &claim.work,
            claim: order,
            if_reached: attempt.handling.if_reached(),
            deadline: reserved.deadline,
            states: attempt.handling.order_states(),
        };
        let wait = claim.order_wait(&attempt.policy);
        let asked = self
            .lock_order(&applicant, attempt.tenant, wait, ticket)
            .await;
        let asked = asked.unwrap_or_else(|error| {
            self.repository.log_error("lock an order", &error);
            Obstacle::StoreFailed.into()
        });
        if asked.is_second_payment && claim.mark_second_payment() {
            tracing::warn!(
                event = %id,
                "an order has a second payment; see `onceward events list --second-payments`"
            );
            if let Some(sink) = sink {
                sink.report_second_payment();
            }
        }
        let lock = match asked.result {
            Ok(lock) => lock,
            Err(obstacle) => return Err(self.abandon(attempt, claim, &reserved, obstacle).await),
        };
        let running = claim.start(&attempt.policy, self.repository.now());
        match self
            .write_claim(id, Some(reserved.version), running, claim)
            .await
        {
            Ok(mut held) => {
                held.order_lock = Some(Box::new(lock));
                Ok(held)
            }
            Err(ClaimError::StoreFailed) => Err(self
                .abandon(attempt, claim, &reserved, Obstacle::StoreFailed)
                .await),
            Err(other) => Err(other),
        }
    }

    /// Ends a reservation whose request is not sent.
    async fn abandon(
        self: &Arc<Self>,
        attempt: &Attempt,
        claim: &Claim,
        reserved: &HeldClaim,
        obstacle: Obstacle,
    ) -> ClaimError {
        let id = attempt.id;
        tracing::debug!(record = %id, ?obstacle, "gave up a reservation");
        let now = self.repository.now();
        let Ending {
            record,
            mut outcome,
        } = claim.abandon(obstacle, &attempt.policy, now);
        let is_kept = matches!(outcome, Outcome::Skipped | Outcome::Parked);
        let write = self.pending_write(reserved.version, reserved.deadline, record);
        match self.save(id, write).await {
            Saved::Ours(Record::Unknown(parked)) if is_kept => {
                let cause = parked.cause.name();
                tracing::error!(event = %id, cause, "an event is parked; see `onceward events list`");
                outcome = self.line_up_parked(id, &parked).await;
            }
            Saved::Ours(_) => {}
            // An event is acknowledged only once it is stored.
            Saved::Theirs(_) | Saved::Pending if is_kept => {
                outcome = Outcome::refused(Code::StoreUnavailable);
            }
            Saved::Theirs(_) | Saved::Pending => {}
        }
        ClaimError::Abandoned(Box::new(outcome))
    }

    async fn write_claim(
        self: &Arc<Self>,
        id: Id,
        expect: Option<Version>,
        claimed: Claimed,
        claim: &Claim,
    ) -> Result<HeldClaim, ClaimError> {
        let version = self.repository.new_version();
        let started = Instant::now();
        match self
            .repository
            .write_as(id, expect, version, &claimed.record)
            .await
        {
            Ok(Written::As(version)) => Ok(HeldClaim {
                version,
                deadline: claimed.deadline,
                round_trip: started.elapsed(),
                order_lock: None,
            }),
            Ok(Written::Conflict(current)) => Err(ClaimError::Conflict(Box::new(current))),
            Err(error) => {
                self.repository.log_error("claim a key", &error);
                // A claim that may have landed would shut a key whose request was never sent.
                if error.fault == Fault::Uncertain {
                    let mut undo = self.pending_write(version, claimed.deadline, claim.undo());
                    undo.claim_status = ClaimStatus::InDoubt { expects: expect };
                    self.save_in_background(id, undo);
                }
                Err(ClaimError::StoreFailed)
            }
        }
    }
}
