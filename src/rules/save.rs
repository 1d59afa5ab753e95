//! The write that ends an attempt, and whose record stays if someone else has written since the claim.

use std::time::Duration;

use super::claim::{Claim, SendReason};
use super::digest::RequestDigest;
use super::outcome::Outcome;
use super::policy::Policy;
use super::record::{Done, Record};
use super::redirect;
use super::time::Timestamp;
use super::version::{Found, Version};

/// How long a save that has been handed over may take to reach the store. A retry waits at least this
/// long before it is told that the first attempt is in progress.
pub const SAVE_TRAVEL_TIME: Duration = Duration::from_millis(50);

/// Only an attempt that ends this soon is answered before its save is confirmed. To a slower one, a
/// round trip to the store adds next to nothing.
const EARLY_ANSWER_WITHIN: Duration = Duration::from_secs(2);

/// An operator does not settle a running attempt before it is this old. The time beyond
/// `EARLY_ANSWER_WITHIN` is for the save's journey, and for clocks that differ.
const LEFT_TO_OWNER_FOR: Duration = Duration::from_secs(3);

/// A write that is tried until the store takes it, or until someone else's record outranks it.
#[derive(Clone, Debug)]
pub struct PendingWrite {
    pub record: Record,
    /// The version to write. It is the same on every try, so that one that landed unseen is recognised.
    pub version: Version,
    /// The version of the claim that this write ends.
    pub claim: Version,
    pub claim_status: ClaimStatus,
    /// The deadline of that claim. It tells the attempt from a resend, which has the same summary.
    pub deadline: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClaimStatus {
    Confirmed,
    /// The claim's write timed out, and may still reach the store. So we also overwrite the version
    /// that it `expects`, which makes it fail on arrival.
    InDoubt {
        expects: Option<Version>,
    },
}

impl PendingWrite {
    /// Whether this write goes over `current`, which the store returned in place of the claim.
    pub fn replaces(&self, current: &Found<Record>) -> bool {
        // A claim that is in doubt may land between two tries.
        if current.version() == Some(self.claim) {
            return true;
        }
        if let ClaimStatus::InDoubt { expects } = self.claim_status {
            return current.version() == expects;
        }
        match &self.record {
            Record::Done(done) => answer_replaces(done, self.deadline, current.value()),
            _ => false,
        }
    }
}

/// A real answer is a fact, so it outranks guesses and releases. It does not outrank another
/// attempt, or an answer that has already been given out.
///
/// It settles only its own unknown outcome. An attempt that is undone puts an earlier refusal back,
/// which says nothing about an attempt that has been sent since. Nor does a refusal say anything about
/// a resend, though a success does show that the request has run.
fn answer_replaces(done: &Done, deadline: Timestamp, current: Option<&Record>) -> bool {
    match current {
        Some(Record::Running { .. } | Record::Done(_)) => false,
        Some(Record::Unknown(unknown)) => {
            let summary = unknown.work.summary();
            let is_same_request = summary.claimed == done.claimed && summary.digest == done.digest;
            let answer = done.answer.as_ref();
            let is_success = answer.is_some_and(|answer| answer.status.is_success());
            is_same_request && (unknown.deadline == deadline || is_success)
        }
        _ => true,
    }
}

/// Until when a caller may get its answer as soon as `record` has been handed to the store. `None` if
/// it must wait for the store's reply.
///
/// A crash then leaves in the store what it would have left anyway. So the answer waits only where
/// something builds on the save, or where the save may give way to another answer.
pub fn early_answer_until(
    claim: &Claim,
    deadline: Timestamp,
    record: &Record,
    policy: &Policy,
) -> Option<Timestamp> {
    // A release invites a retry, which must find the key free.
    let is_answer = matches!(record, Record::Done(_));
    let is_first_attempt = matches!(claim.reason, SendReason::Fresh | SendReason::Over(_));
    let summary = claim.work.summary();
    // An order is unlocked, and a redirect is followed, on the strength of the saved record.
    let is_built_on = summary.order.is_some() || redirect::of(Some(record)).is_some();
    if !is_answer || !is_first_attempt || is_built_on {
        return None;
    }
    let well_before_lookups = deadline - policy.give_up / 2;
    let well_before_operators = summary.claimed + EARLY_ANSWER_WITHIN;
    Some(well_before_lookups.min(well_before_operators))
}

/// How long an early answer is held back after its save has been handed over, so that no retry can
/// overtake that save by more than `SAVE_TRAVEL_TIME`. This is zero unless the store is far or slow.
pub fn head_start(claim_round_trip: Duration) -> Duration {
    let one_way = claim_round_trip / 2;
    one_way.saturating_sub(SAVE_TRAVEL_TIME / 2)
}

/// How long an operator's verdict on `record` must wait, since its owner may be answering early.
pub fn time_left_to_owner(record: &Record, now: Timestamp) -> Duration {
    let Record::Running { work, deadline } = record else {
        return Duration::ZERO;
    };
    let until = work.summary().claimed + LEFT_TO_OWNER_FOR;
    until.min(*deadline).since(now)
}

/// The outcome of an attempt whose save gave way to `theirs`.
pub fn after_giving_way<R>(
    own: Outcome<R>,
    digest: &RequestDigest,
    theirs: Option<&Record>,
) -> Outcome<R> {
    match theirs {
        Some(Record::Done(Done {
            digest: their_digest,
            answer: Some(answer),
            ..
        })) if their_digest == digest => Outcome::Overruled {
            stored: answer.clone(),
            own: Box::new(own),
        },
        _ => own,
    }
}
