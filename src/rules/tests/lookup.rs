use std::time::Duration;

use super::build::*;
use super::check;
use crate::rules::digest::RequestDigest;
use crate::rules::lookup::Settlement::{self, Hold, NeverRan, Resend};
use crate::rules::lookup::{
    Finding, Patience, Resolution, is_doubtful, replace_error, settle, settle_unattended,
};
use crate::rules::policy::Policy;
use crate::rules::record::{Cause, Done, Record};
use crate::rules::time::Timestamp;
use crate::rules::work::{QueuedEvent, Summary, Work};

/// Settles long after the deadline, so that only the time of asking can hold a release back.
fn settled(work: Work, finding: Finding, policy: Policy) -> Settlement {
    settle(
        &doubt(work.clone(), Cause::CutOff),
        finding,
        &work,
        &policy,
        Timestamp(2_000_000),
    )
}

fn found(succeeded: bool) -> Finding {
    Finding::Ran {
        answer: answer(200),
        succeeded,
    }
}

fn absent(asked: u64) -> Finding {
    Finding::Absent {
        asked: Timestamp(asked),
        patience: Patience::Given(Duration::from_secs(5)),
    }
}

fn ran(record: Record) -> Settlement {
    Settlement::Ran {
        record,
        answer: answer(200),
    }
}

#[test]
fn a_payment_that_is_found_becomes_the_answer() {
    for policy in [HOLD, RETRY] {
        check([
            (
                "no order",
                settled(request(), found(true), policy),
                ran(done(Some(200))),
            ),
            (
                "a success",
                settled(checkout(), found(true), policy),
                ran(moved(Some(200))),
            ),
            (
                "a decline",
                settled(checkout(), found(false), policy),
                ran(unmoved(Some(200))),
            ),
        ]);
    }
}

#[test]
fn absence_frees_a_key_only_after_the_deadline_and_the_patience() {
    check([
        (
            "at the deadline",
            settled(request(), absent(1_060_000), HOLD),
            Hold,
        ),
        (
            "before patience ends",
            settled(request(), absent(1_064_999), HOLD),
            Hold,
        ),
        (
            "as it ends",
            settled(request(), absent(1_065_000), HOLD),
            NeverRan(Record::Released),
        ),
        (
            "after it",
            settled(request(), absent(1_065_001), HOLD),
            NeverRan(Record::Released),
        ),
        (
            "an acknowledged event is kept",
            settled(delivery(), absent(1_065_000), HOLD),
            NeverRan(queued()),
        ),
    ]);
}

#[test]
fn a_request_that_may_still_be_answered_is_waited_for_unless_the_config_says_how_long() {
    let seconds = Duration::from_secs;
    let ends = |patience: Patience, cause| patience.ends(&doubt(request(), cause)).0;
    check([
        (
            "cut off",
            ends(Patience::Assumed(seconds(5)), Cause::CutOff),
            1_065_000,
        ),
        (
            "timed out",
            ends(Patience::Assumed(seconds(5)), Cause::TimedOut),
            1_660_000,
        ),
        (
            "a long `give_up`",
            ends(Patience::Assumed(seconds(700)), Cause::TimedOut),
            1_760_000,
        ),
        (
            "`release_after`",
            ends(Patience::Given(seconds(5)), Cause::TimedOut),
            1_065_000,
        ),
    ]);
}

#[test]
fn with_nothing_proved_the_policy_decides() {
    let past_ttl = Policy {
        ttl: Duration::from_secs(1),
        ..RETRY
    };
    check([
        ("hold", settled(request(), Finding::Nothing, HOLD), Hold),
        (
            "retry",
            settled(request(), Finding::Nothing, RETRY),
            Resend(resending(request())),
        ),
        (
            "retry, absent too early",
            settled(request(), absent(1_064_999), RETRY),
            Resend(resending(request())),
        ),
        (
            "retry, past ttl",
            settled(request(), Finding::Nothing, past_ttl),
            Hold,
        ),
    ]);
}

#[test]
fn a_settlement_is_logged_as_one_word() {
    for (settlement, name) in [
        (ran(done(None)), "ran"),
        (NeverRan(Record::Released), "never_ran"),
        (Resend(resending(request())), "resend"),
        (Hold, "hold"),
    ] {
        assert_eq!(settlement.name(), name);
    }
}

#[test]
fn absence_never_frees_a_request_that_was_answered() {
    let unread = doubt(checkout(), Cause::AnswerUnread);
    let settlement = settle(&unread, absent(1_065_000), &checkout(), &HOLD, NOW);
    assert_eq!(settlement, Hold);
}

type Unattended = Option<(Record, Resolution)>;

fn unattended_at(
    work: Work,
    cause: Cause,
    finding: Finding,
    policy: Policy,
    now: u64,
) -> Unattended {
    settle_unattended(
        &doubt(work, cause),
        finding,
        &policy,
        &QUEUE,
        Timestamp(now),
    )
}

fn unattended(work: Work, finding: Finding, policy: Policy) -> Unattended {
    unattended_at(work, Cause::CutOff, finding, policy, 2_000_000)
}

#[test]
fn in_the_background_what_is_found_is_done() {
    let is = |record| Some((record, Resolution::Found));
    let keyless = request_of(Summary {
        key: None,
        ..summary()
    });
    let paying = Work::DirectEvent(event_of(for_order(Some("paid"))));
    check([
        (
            "a request",
            unattended(request(), found(true), HOLD),
            is(done(Some(200))),
        ),
        (
            "a success",
            unattended(checkout(), found(true), HOLD),
            is(moved(Some(200))),
        ),
        (
            "a decline",
            unattended(checkout(), found(false), HOLD),
            is(unmoved(Some(200))),
        ),
        (
            "no key",
            unattended(keyless.clone(), found(true), HOLD),
            is(done_of(&keyless, None)),
        ),
        (
            "an event",
            unattended(delivery(), found(true), RETRY),
            is(done(None)),
        ),
        (
            "an event moves its order",
            unattended(paying, found(false), HOLD),
            is(moved(None)),
        ),
    ]);
}

#[test]
fn in_the_background_absence_frees_a_key_and_requeues_an_event() {
    let requeued = Record::Queued(QueuedEvent {
        queued: Timestamp(2_000_000),
        ..failed(0, 2_000_000)
    });
    let is = |record| Some((record, Resolution::Absent));
    let answered = |cause| unattended_at(delivery(), cause, absent(1_065_000), RETRY, 2_000_000);
    check([
        (
            "too early",
            unattended(request(), absent(1_064_999), HOLD),
            None,
        ),
        (
            "an event, too early",
            unattended(direct(), absent(1_064_999), HOLD),
            None,
        ),
        (
            "a request",
            unattended(request(), absent(1_065_000), HOLD),
            is(Record::Released),
        ),
        (
            "a direct event",
            unattended(direct(), absent(1_065_000), HOLD),
            is(requeued.clone()),
        ),
        (
            "a queued event",
            unattended(delivery(), absent(1_065_000), HOLD),
            is(Record::Queued(failed(1, 2_002_000))),
        ),
        (
            "past `retry_for`",
            unattended_at(
                delivery(),
                Cause::CutOff,
                absent(1_065_000),
                HOLD,
                900_000_000,
            ),
            None,
        ),
        ("one that kept failing", answered(Cause::KeptFailing), None),
        ("one that was answered", answered(Cause::AnswerUnread), None),
    ]);
}

#[test]
fn under_retry_a_parked_event_is_requeued_with_backoff_for_a_time() {
    let is = |queued| Some((Record::Queued(queued), Resolution::Retried));
    let at =
        |work, policy, now| unattended_at(work, Cause::OwnerLost, Finding::Nothing, policy, now);
    let short_ttl = Policy {
        ttl: Duration::from_secs(1000),
        ..RETRY
    };
    let newly_queued = QueuedEvent {
        queued: Timestamp(2_000_000),
        ..failed(1, 2_002_000)
    };
    let thrice_failed = Work::QueuedEvent(failed(3, 0));
    check([
        ("hold", at(delivery(), HOLD, 2_000_000), None),
        ("a request", at(request(), RETRY, 2_000_000), None),
        ("direct", at(direct(), RETRY, 2_000_000), is(newly_queued)),
        (
            "queued",
            at(thrice_failed, RETRY, 2_000_000),
            is(failed(4, 2_016_000)),
        ),
        (
            "absent too early",
            unattended(delivery(), absent(0), RETRY),
            is(failed(1, 2_002_000)),
        ),
        (
            "within retry_for",
            at(delivery(), RETRY, 4_599_999),
            is(failed(1, 4_601_999)),
        ),
        ("past retry_for", at(delivery(), RETRY, 4_600_000), None),
        (
            "direct, past retry_for",
            at(direct(), RETRY, 4_600_000),
            None,
        ),
        ("past ttl", at(delivery(), short_ttl, 2_000_000), None),
    ]);
}

#[test]
fn a_copy_never_sends_an_event_of_the_queue() {
    let over = |first, copy| {
        settle(
            &doubt(first, Cause::CutOff),
            Finding::Nothing,
            &copy,
            &RETRY,
            NOW,
        )
    };
    check([
        (
            "direct",
            over(direct(), direct()),
            Resend(resending(direct())),
        ),
        ("queued", over(delivery(), delivery()), Hold),
        ("requeued since", over(delivery(), direct()), Hold),
        ("queued from now on", over(direct(), delivery()), Hold),
    ]);
}

#[test]
fn a_resend_keeps_what_a_lookup_needs_to_find_the_first_attempt() {
    let retry = request_of(Summary {
        lookup: Some(Default::default()),
        ..summary()
    });
    let settlement = settle(
        &doubt(request(), Cause::CutOff),
        Finding::Nothing,
        &retry,
        &RETRY,
        NOW,
    );
    assert_eq!(settlement, Resend(resending(request())));
}

#[test]
fn only_a_stored_5xx_that_moved_nothing_is_doubted() {
    let has_moved = Done {
        moves: Some(order_id(7)),
        ..finished(Some(500))
    };
    check([
        ("500", is_doubtful(&finished(Some(500))), true),
        ("599", is_doubtful(&finished(Some(599))), true),
        ("499", is_doubtful(&finished(Some(499))), false),
        ("201", is_doubtful(&finished(Some(201))), false),
        ("not kept", is_doubtful(&finished(None)), false),
        ("a success by `when`", is_doubtful(&has_moved), false),
    ]);
}

#[test]
fn a_payment_behind_a_5xx_stays_the_first_attempts() {
    let retry = Summary {
        claimed: NOW,
        digest: RequestDigest::default(),
        first_span: Some(SPAN),
        ..for_order(Some("paid"))
    };
    let replaced = |succeeded| replace_error(&finished(Some(500)), &retry, answer(200), succeeded);
    check([
        ("a success", replaced(true), moved(Some(200))),
        ("a decline", replaced(false), unmoved(Some(200))),
    ]);
}
