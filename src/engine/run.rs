//! The engine's entry point: one loop that asks the rules and carries out what they say.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep_until, timeout};

use super::admission::Admission;
use super::outlive::Outlive;
use super::waiters::Waited;
use super::{Attempt, Engine, Outcome, OutcomeSink};
use crate::rules::arrival::{Arrival, Decision, decide};
use crate::rules::claim::Claim;
use crate::rules::id::Id;
use crate::rules::problem::{Code, Problem};
use crate::rules::record::Record;
use crate::rules::redirect;
use crate::rules::save::SAVE_TRAVEL_TIME;
use crate::rules::time::Timestamp;
use crate::rules::version::Found;
use crate::store::{Store, StoreError};
use crate::telemetry::trace;
use crate::upstream::Upstream;

/// Where carrying out one decision has led.
pub(super) enum Step {
    Finished(Outcome),
    /// The record is not what the decision was based on. The attempt holds what is there now.
    Again(Box<Attempt>),
    /// The request has given up its claim, since it was found under another name.
    Elsewhere(Box<Attempt>, Box<Detour>),
}

/// A record under another of a request's names, and what the rules make of it.
pub(super) struct Detour {
    pub id: Id,
    pub found: Found<Record>,
    pub decision: Decision,
}

impl Step {
    pub(super) fn again(mut attempt: Box<Attempt>, current: Found<Record>) -> Self {
        attempt.found = current;
        Self::Again(attempt)
    }

    pub(super) fn refused(code: Code) -> Self {
        Self::Finished(Outcome::refused(code))
    }
}

impl<S: Store, U: Upstream> Engine<S, U> {
    /// Runs one request to its outcome.
    ///
    /// Dropping the future does not cancel a request that has started to claim its key. That work goes
    /// on in a task of its own, and reports its outcome to `sink`.
    pub async fn run(
        self: &Arc<Self>,
        mut attempt: Box<Attempt>,
        sink: &mut impl OutcomeSink,
    ) -> Outcome {
        let arrived = attempt.arrived;
        // Only a write is refused by a store that has lost data.
        if self.wave.is_under_way(arrived)
            && attempt.found.version().is_none()
            && !self.repository.store.is_stopped()
        {
            // This is only a better guess. After an error, the claim finds out what is wrong.
            let found = self.repository.read(attempt.id).await;
            attempt.found = found.unwrap_or(Found::Absent);
        }
        let outcome = self.run_until_finished(attempt, sink).await;
        match outcome {
            Outcome::Replayed(_) => self.wave.note_replay(arrived),
            _ => self.wave.note_other(),
        }
        outcome
    }

    async fn run_until_finished(
        self: &Arc<Self>,
        mut attempt: Box<Attempt>,
        sink: &mut impl OutcomeSink,
    ) -> Outcome {
        let wait_deadline = attempt.arrived + attempt.policy.wait;
        if let Some(span) = trace::current()
            && let Arrival::FromSender(work) = &mut attempt.arrival
        {
            work.summary_mut().first_span = Some(span);
        }
        loop {
            if redirect::of(attempt.found.value()).is_some() && attempt.id == attempt.first_hop {
                if let Err(error) = Box::pin(self.follow_redirects(&mut attempt)).await {
                    self.repository.log_error("follow a redirect", &error);
                    return Outcome::refused(Code::StoreUnavailable);
                }
                sink.set_record(attempt.id);
            }
            if let Some(variant) = attempt.variant() {
                match Box::pin(self.place_variant(&mut attempt, variant)).await {
                    Ok(None) => sink.set_record(attempt.id),
                    Ok(Some(refusal)) => return Outcome::Refused(refusal),
                    Err(error) => {
                        self.repository.log_error("find an event's variant", &error);
                        return Outcome::refused(Code::StoreUnavailable);
                    }
                }
            }
            let decision = self.decide(&attempt);
            let mut step = self.carry_out(attempt, decision, wait_deadline, sink).await;
            if let Step::Elsewhere(attempt, detour) = step {
                step = Box::pin(self.take_detour(attempt, *detour, wait_deadline, sink)).await;
            }
            match step {
                Step::Finished(outcome) => return outcome,
                Step::Again(same) | Step::Elsewhere(same, _) => attempt = same,
            }
        }
    }

    async fn follow_redirects(&self, attempt: &mut Attempt) -> Result<(), StoreError> {
        let hop = self
            .find_hop(attempt, attempt.id, attempt.found.clone())
            .await?;
        if hop.position > 0
            && let Arrival::FromSender(work) = &mut attempt.arrival
        {
            work.summary_mut().first_hop = Some(attempt.first_hop);
        }
        attempt.id = hop.id;
        attempt.found = hop.found;
        Ok(())
    }

    fn decide(&self, attempt: &Attempt) -> Decision {
        let Attempt {
            arrival,
            names,
            policy,
            ..
        } = attempt;
        let now = self.repository.now();
        let stored = attempt.found.value();
        trace::link(stored);
        let decision = decide(attempt.first_hop, stored, arrival, names, policy, now);
        tracing::debug!(
            record = %attempt.id,
            found = stored.map_or("nothing", |record| record.state(now).name()),
            decision = decision.name(),
            "decided"
        );
        decision
    }

    /// The rarer steps are boxed, so that their state does not weigh on every request.
    async fn carry_out(
        self: &Arc<Self>,
        attempt: Box<Attempt>,
        decision: Decision,
        wait_deadline: Instant,
        sink: &impl OutcomeSink,
    ) -> Step {
        match decision {
            Decision::Send(claim) => self.start_sending(attempt, claim, sink).await,
            Decision::Replay(_) if attempt.doubted_record().is_some() => {
                Box::pin(self.look_past_error(attempt)).await
            }
            Decision::Replay(None) => Step::Finished(Outcome::Replayed(attempt.stand_in_answer())),
            Decision::Replay(answer) => Step::Finished(Outcome::Replayed(answer)),
            Decision::Refuse(problem) => Step::Finished(Outcome::Refused(problem)),
            Decision::LearnRules => Step::Finished(Outcome::OutdatedRules),
            Decision::Wait { until, refusal } => {
                Box::pin(self.wait_for_attempt(attempt, until, refusal, wait_deadline)).await
            }
            Decision::LookUp(unknown) => Box::pin(self.look_up(attempt, unknown, sink)).await,
            Decision::Enqueue(queued) => Box::pin(self.enqueue(attempt, queued, sink)).await,
            Decision::ConfirmQueued(queued) => {
                Box::pin(self.confirm_queued(attempt, queued, sink)).await
            }
            Decision::Park(unknown) => Box::pin(self.park(attempt, unknown)).await,
            Decision::ConfirmParked => Box::pin(self.confirm_kept(attempt, Outcome::Parked)).await,
            Decision::ConfirmSkipped => {
                Box::pin(self.confirm_kept(attempt, Outcome::Skipped)).await
            }
        }
    }

    /// Carries out one decision on a record under another name. If that does not end the request, it
    /// starts again from its own.
    async fn take_detour(
        self: &Arc<Self>,
        mut attempt: Box<Attempt>,
        detour: Detour,
        wait_deadline: Instant,
        sink: &mut impl OutcomeSink,
    ) -> Step {
        tracing::debug!(
            record = %attempt.id,
            other = %detour.id,
            decision = detour.decision.name(),
            "found under another name"
        );
        // The id of a record that may be another client's is not given out.
        if matches!(detour.decision, Decision::Replay(_) | Decision::LookUp(_)) {
            sink.set_record(detour.id);
            trace::link(detour.found.value());
        }
        attempt.id = detour.id;
        attempt.found = detour.found;
        match self
            .carry_out(attempt, detour.decision, wait_deadline, sink)
            .await
        {
            // Only a request that goes over an unknown outcome claims a record here. Starting again
            // would lead it back to the same one.
            Step::Elsewhere(_, next) if next.decision == Decision::LearnRules => {
                Step::Finished(Outcome::OutdatedRules)
            }
            Step::Elsewhere(..) => Step::refused(Code::OutcomeUnknown),
            Step::Again(mut attempt) => {
                attempt.id = attempt.first_hop;
                sink.set_record(attempt.id);
                Step::again(attempt, Found::Absent)
            }
            finished => finished,
        }
    }

    /// Claims, sends and saves. Neither a client that hangs up nor `timeout` cancels that, so a late
    /// answer is kept.
    pub(super) async fn start_sending(
        self: &Arc<Self>,
        attempt: Box<Attempt>,
        claim: Claim,
        sink: &impl OutcomeSink,
    ) -> Step {
        let ticket = match self.try_admit(&attempt) {
            Some(ticket) => ticket,
            None => match Box::pin(self.wait_for_admission(&attempt, &claim)).await {
                Admission::Granted(ticket) => *ticket,
                Admission::Changed(current) => return Step::again(attempt, current),
                Admission::Refused(outcome) => return Step::Finished(outcome),
            },
        };
        let in_flight = &self.shared.in_flight;
        // No client waits for a delivery, and the queue has a limit of its own.
        let (permit, limit) = match attempt.arrival {
            Arrival::FromQueue(..) => (in_flight.acquire_regardless(), Duration::MAX),
            Arrival::FromSender(_) => match in_flight.try_acquire_for(attempt.tenant, 1) {
                Some(permit) => (permit, attempt.policy.timeout),
                None => return Step::refused(Code::Overloaded),
            },
        };
        // Only an event can be about a second payment, so no other request pays for this copy.
        let own_sink = claim.work.event().map(|_| sink.clone());
        let send = Box::pin(self.clone().send(attempt, claim, ticket, own_sink));
        let work = Outlive::new(send, permit, sink);
        match timeout(limit, work).await {
            Ok(step) => step,
            Err(_) => Step::Finished(Outcome::Late),
        }
    }

    /// Waits for the attempt that holds the key to end, or for its deadline to pass at `until`.
    async fn wait_for_attempt(
        self: &Arc<Self>,
        attempt: Box<Attempt>,
        until: Timestamp,
        refusal: Problem,
        wait_deadline: Instant,
    ) -> Step {
        let recheck_after = until.since(self.repository.now());
        let seen = attempt.found.version();
        match self
            .wait_for_change(
                attempt.id,
                seen,
                attempt.tenant,
                recheck_after,
                wait_deadline,
            )
            .await
        {
            Ok(Waited::Changed(current)) => Step::again(attempt, current),
            Ok(Waited::Unchanged) => Step::Again(attempt),
            Ok(Waited::TimedOut | Waited::TooManyWaiters) => {
                self.refuse_unless_saved(attempt, refusal).await
            }
            Err(error) => self.store_failed("wait for a record", &error),
        }
    }

    /// Takes a last look at a record that is in progress. Its client may have had the answer already,
    /// from an instance whose save was still on its way.
    async fn refuse_unless_saved(&self, attempt: Box<Attempt>, refusal: Problem) -> Step {
        // An observed request is forwarded in any case, and must not be held up.
        if !attempt.policy.enforces {
            return Step::Finished(Outcome::Refused(refusal));
        }
        sleep_until(attempt.arrived + SAVE_TRAVEL_TIME).await;
        match self.repository.read::<Record>(attempt.id).await {
            Ok(current) if matches!(current.value(), Some(Record::Done(_))) => {
                return Step::again(attempt, current);
            }
            Ok(_) => {}
            Err(error) => self.repository.log_error("read a record", &error),
        }
        Step::Finished(Outcome::Refused(refusal))
    }

    pub(super) fn store_failed(&self, task: &str, error: &StoreError) -> Step {
        self.repository.log_error(task, error);
        Step::refused(Code::StoreUnavailable)
    }
}
