//! The queue of events. Each order has one, which is delivered one event at a time: see [`super::round`].

use std::time::Duration;

use http::StatusCode;

use super::id::Id;
use super::order::Order;
use super::policy::QueuePolicy;
use super::record::{Cause, Record, Unknown};
use super::time::Timestamp;
use super::work::{QueuedEvent, Work};

/// The most events that one order may have waiting. It is far above any real order's, and is there
/// because each new event rewrites the list.
const MAX_EVENTS_PER_ORDER: usize = 4096;

/// How long other workers keep away from an order whose event is being delivered. Safety never rests
/// on this, since each event is claimed like any request.
pub const LEASE: Duration = Duration::from_secs(5);
/// The pause before another look at an order that something else is working on.
pub const SOON: Duration = Duration::from_secs(1);
/// The pause for an order that waits for an operator, whose action calls for a visit by itself.
pub const SELDOM: Duration = Duration::from_mins(1);

/// Where an event joins its order's queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Last,
    /// For an event that an operator or a lookup puts back, since it came before those that are waiting.
    First,
    /// Like `Last`, for an event whose next delivery has been brought forward.
    Due,
}

/// A queued event's record after the backend has answered its delivery with `status`, and not taken it.
pub fn after_refusal(
    queued: &QueuedEvent,
    status: StatusCode,
    deadline: Timestamp,
    policy: &QueuePolicy,
    now: Timestamp,
) -> Record {
    let refused = queued.refused();
    if status.is_redirection() {
        return parked(&refused, deadline, Cause::Redirected);
    }
    if refused.refusals >= policy.max_attempts {
        return parked(&refused, deadline, Cause::KeptFailing);
    }
    after_failure(&refused, deadline, policy, now)
}

pub fn parked(queued: &QueuedEvent, deadline: Timestamp, cause: Cause) -> Record {
    Record::Unknown(Unknown {
        work: Work::QueuedEvent(queued.clone()),
        deadline,
        cause,
    })
}

/// The record of a waiting event once its sender has sent it again. `None` unless it is backing off.
///
/// Somebody may have pressed "resend" because the backend is mended.
pub fn brought_forward(record: &Record, now: Timestamp) -> Option<Record> {
    match record {
        Record::Queued(queued) if queued.next_attempt > now => Some(Record::Queued(QueuedEvent {
            next_attempt: now,
            ..queued.clone()
        })),
        _ => None,
    }
}

/// A queued event's record after a delivery that the backend did not take.
pub fn after_failure(
    queued: &QueuedEvent,
    deadline: Timestamp,
    policy: &QueuePolicy,
    now: Timestamp,
) -> Record {
    if now >= queued.queued + policy.retry_for {
        return parked(queued, deadline, Cause::KeptFailing);
    }
    let factor = 2u32.saturating_pow(queued.failures);
    let pause = policy
        .backoff
        .saturating_mul(factor)
        .min(policy.max_backoff);
    Record::Queued(QueuedEvent {
        next_attempt: now + pause,
        failures: queued.failures.saturating_add(1),
        ..queued.clone()
    })
}

impl Order {
    pub fn has_room(&self) -> bool {
        self.queue.len() < MAX_EVENTS_PER_ORDER
    }

    /// The order with the event `id` in its queue. An event that is there already keeps its place.
    pub fn with_event(
        mut self,
        id: Id,
        queued: &QueuedEvent,
        place: Place,
        now: Timestamp,
    ) -> Self {
        // An event that joins behind others may get its turn before them, but a visit may be under way.
        let is_behind = !self.queue.is_empty() && place == Place::Last;
        let due = if is_behind { now + SOON } else { now };
        self.visit = Some(self.visit.map_or(due, |visit| visit.min(due)));
        if !self.queue.contains(&id) {
            match place {
                Place::First => self.queue.insert(0, id),
                Place::Last | Place::Due => self.queue.push(id),
            }
        }
        if let Some(claim) = &queued.event.summary.order {
            self.retention = claim.retention;
        }
        self
    }

    /// The order with the events `ids`, which are oldest first, at the front of its queue.
    ///
    /// One that is there already keeps its place, and the later ones join right behind it.
    pub fn with_redelivered(mut self, ids: &[Id], latest: &QueuedEvent, now: Timestamp) -> Self {
        let mut next = 0;
        for id in ids {
            if let Some(place) = self.queue.iter().position(|queued| queued == id) {
                next = next.max(place + 1);
            } else {
                self.queue.insert(next, *id);
                next += 1;
            }
        }
        match ids.last() {
            Some(id) => self.with_event(*id, latest, Place::First, now),
            None => self,
        }
    }

    /// The order once the event `id` has left its queue.
    pub fn without_event(mut self, id: Id) -> Self {
        self.queue.retain(|queued| *queued != id);
        self
    }

    pub fn is_due(&self, now: Timestamp) -> bool {
        self.visit.is_some_and(|visit| visit <= now)
    }

    pub fn with_visit(mut self, visit: Timestamp) -> Self {
        self.visit = Some(visit);
        self
    }

    /// The order with its queue due for a look now. `None` if no event waits.
    pub fn woken(&self, now: Timestamp) -> Option<Self> {
        if self.queue.is_empty() {
            return None;
        }
        let visit = self.visit.unwrap_or(now).min(now);
        Some(self.clone().with_visit(visit))
    }

    /// The order after a visit that found its lock held `until` then.
    pub fn revisited_while_held(self, until: Timestamp, now: Timestamp) -> Self {
        let waits_for_operator = until == Timestamp::MAX;
        let pause = if self.queue.is_empty() || waits_for_operator {
            SELDOM
        } else {
            SOON
        };
        self.with_visit(until.min(now + pause))
    }
}
