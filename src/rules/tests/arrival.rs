use std::time::Duration;

use super::build::*;
use super::build_names::names;
use super::check;
use crate::rules::arrival::Decision::{self, *};
use crate::rules::arrival::{Arrival, decide, resend};
use crate::rules::digest::RequestDigest;
use crate::rules::policy::Policy;
use crate::rules::problem::Code;
use crate::rules::record::{Cause, Record};
use crate::rules::time::Timestamp;
use crate::rules::work::{Summary, Work};

fn arrive(stored: Record, work: Work, policy: Policy, now: Timestamp) -> Decision {
    decide(
        record_id(1),
        Some(&stored),
        &Arrival::FromSender(work),
        &names(),
        &policy,
        now,
    )
}

fn retry(stored: Record, now: Timestamp) -> Decision {
    arrive(stored, request(), HOLD, now)
}

fn copy(stored: Record, now: Timestamp) -> Decision {
    arrive(stored, direct(), HOLD, now)
}

fn deliver(stored: Record, now: Timestamp) -> Decision {
    deliver_over(Some(&stored), now)
}

fn deliver_over(stored: Option<&Record>, now: Timestamp) -> Decision {
    let arrival = Arrival::FromQueue(waiting(), QUEUE);
    decide(record_id(1), stored, &arrival, &names(), &HOLD, now)
}

#[test]
fn a_free_key_is_claimed() {
    for stored in [None, Some(&Record::Released)] {
        let first = |work| {
            decide(
                record_id(1),
                stored,
                &Arrival::FromSender(work),
                &names(),
                &HOLD,
                NOW,
            )
        };
        check([
            ("a request", first(request()), Send(fresh(request()))),
            ("a direct event", first(direct()), Send(fresh(direct()))),
            ("an event to queue", first(delivery()), Enqueue(waiting())),
        ]);
    }
}

#[test]
fn a_barrier_stops_only_an_instance_that_lacks_its_rules() {
    check([
        (
            "of earlier rules",
            retry(barrier(EARLIER_RULES), NOW),
            Send(over(barrier(EARLIER_RULES), request())),
        ),
        (
            "of the newest known rules",
            retry(barrier(RULES), NOW),
            Send(over(barrier(RULES), request())),
        ),
        (
            "of newer rules",
            retry(barrier(NEWER_RULES), NOW),
            LearnRules,
        ),
    ]);
}

#[test]
fn a_retry_is_sent_only_if_the_first_request_certainly_was_not() {
    check([
        (
            "reserved",
            retry(reserved(request()), BEFORE_DEADLINE),
            waits(Code::InProgress),
        ),
        (
            "running",
            retry(running(request()), BEFORE_DEADLINE),
            waits(Code::InProgress),
        ),
        (
            "unknown",
            retry(unknown(request()), NOW),
            LookUp(doubt(request(), Cause::CutOff)),
        ),
        (
            "done",
            retry(done(Some(201)), NOW),
            Replay(Some(answer(201))),
        ),
        (
            "done with an error",
            retry(done(Some(500)), NOW),
            Replay(Some(answer(500))),
        ),
        ("done with no answer", retry(done(None), NOW), Replay(None)),
        (
            "a lookup comes before a resend",
            arrive(unknown(request()), request(), RETRY, NOW),
            LookUp(doubt(request(), Cause::CutOff)),
        ),
    ]);
    for now in [DEADLINE, AFTER_DEADLINE] {
        check([
            (
                "lapsed reservation",
                retry(reserved(request()), now),
                Send(fresh(request())),
            ),
            (
                "lapsed claim",
                retry(running(request()), now),
                LookUp(doubt(request(), Cause::OwnerLost)),
            ),
            (
                "unknown",
                retry(unknown(request()), now),
                LookUp(doubt(request(), Cause::CutOff)),
            ),
        ]);
    }
}

#[test]
fn a_copy_of_an_event_is_acknowledged_only_if_the_event_is_stored_or_done() {
    // The endpoint's way of delivering may have changed since the first copy.
    for work in [direct(), delivery()] {
        let at = |stored, now| arrive(stored, work.clone(), HOLD, now);
        check([
            (
                "reserved",
                at(reserved(direct()), BEFORE_DEADLINE),
                waits(Code::InProgress),
            ),
            (
                "running",
                at(running(direct()), BEFORE_DEADLINE),
                waits(Code::InProgress),
            ),
            (
                "reserved by a worker",
                at(reserved(delivery()), BEFORE_DEADLINE),
                ConfirmQueued(waiting()),
            ),
            (
                "being delivered",
                at(running(delivery()), BEFORE_DEADLINE),
                ConfirmQueued(waiting()),
            ),
            ("queued", at(queued(), NOW), ConfirmQueued(waiting())),
            ("parked", at(unknown(direct()), NOW), ConfirmParked),
            (
                "parked from the queue",
                at(unknown(delivery()), NOW),
                ConfirmParked,
            ),
            ("skipped", at(skipped(false), NOW), ConfirmSkipped),
            ("done", at(done(Some(200)), NOW), Replay(Some(answer(200)))),
            ("discarded", at(done(None), NOW), Replay(None)),
        ]);
    }
    for now in [DEADLINE, AFTER_DEADLINE] {
        check([
            (
                "lapsed reservation",
                copy(reserved(direct()), now),
                Send(fresh(direct())),
            ),
            (
                "a worker's lapsed reservation",
                copy(reserved(delivery()), now),
                ConfirmQueued(waiting()),
            ),
            (
                "lapsed claim",
                copy(running(direct()), now),
                Park(doubt(direct(), Cause::OwnerLost)),
            ),
            (
                "lapsed delivery",
                copy(running(delivery()), now),
                Park(doubt(delivery(), Cause::OwnerLost)),
            ),
        ]);
    }
}

#[test]
fn a_copy_of_a_parked_event_is_sent_if_the_policy_says_so() {
    assert_eq!(
        arrive(unknown(direct()), direct(), RETRY, NOW),
        Send(resending(direct()))
    );
}

#[test]
fn an_event_is_delivered_only_as_its_worker_saw_it() {
    check([
        ("queued", deliver(queued(), NOW), Send(delivering())),
        (
            "reservation at its deadline",
            deliver(reserved(delivery()), DEADLINE),
            Send(delivering()),
        ),
        (
            "reservation past its deadline",
            deliver(reserved(delivery()), AFTER_DEADLINE),
            Send(delivering()),
        ),
    ]);
    let refusals = [
        ("gone", deliver_over(None, NOW)),
        ("released", deliver(Record::Released, NOW)),
        (
            "has failed since",
            deliver(Record::Queued(failed(1, 0)), NOW),
        ),
        ("reserved", deliver(reserved(delivery()), BEFORE_DEADLINE)),
        ("running", deliver(running(delivery()), BEFORE_DEADLINE)),
        ("lapsed claim", deliver(running(delivery()), DEADLINE)),
        ("parked", deliver(unknown(delivery()), AFTER_DEADLINE)),
        ("done", deliver(done(Some(200)), NOW)),
    ];
    check(refusals.map(|(name, decision)| (name, decision, Refuse(Code::InProgress.into()))));
}

#[test]
fn a_resend_keeps_the_first_claims_time_and_ends_with_the_shorter_ttl() {
    let first = doubt(request(), Cause::CutOff);
    let later = request_of(Summary {
        claimed: NOW,
        ..summary()
    });
    let at = |policy, now| resend(&first, &later, &policy, Timestamp(now));
    let shorter = Policy {
        ttl: Duration::from_secs(100),
        ..RETRY
    };
    let longer = Policy {
        ttl: 2 * TTL,
        ..RETRY
    };
    check([
        (
            "forward, after ttl",
            at(FORWARD, 87_400_001),
            Some(resending(request())),
        ),
        ("hold", at(HOLD, 1_010_000), None),
        (
            "before ttl",
            at(RETRY, 87_399_999),
            Some(resending(request())),
        ),
        ("at ttl", at(RETRY, 87_400_000), None),
        ("after ttl", at(RETRY, 87_400_001), None),
        (
            "before a shortened ttl",
            at(shorter, 1_099_999),
            Some(resending(request())),
        ),
        ("at a shortened ttl", at(shorter, 1_100_000), None),
        (
            "a lengthened ttl does not count",
            at(longer, 87_400_000),
            None,
        ),
    ]);
}

#[test]
fn a_resend_keeps_the_first_claims_digest_guards_and_span() {
    let first = request_of(Summary {
        digest: RequestDigest {
            rules: EARLIER_RULES,
            ..DIGEST
        },
        guards: vec![guard_id(1)],
        first_hop: Some(crate::rules::id::Id::HEADER),
        first_span: Some(crate::rules::trace::SpanContext {
            trace_id: [1; 16],
            span_id: [2; 8],
        }),
        ..summary()
    });
    let unknown = doubt(first.clone(), Cause::CutOff);
    assert_eq!(
        resend(&unknown, &request(), &RETRY, NOW),
        Some(resending(first))
    );
}

#[test]
fn a_resend_adds_its_own_guards() {
    let guarded_by = |numbers: &[u8]| {
        request_of(Summary {
            guards: numbers.iter().map(|number| guard_id(*number)).collect(),
            ..summary()
        })
    };
    let unknown = doubt(guarded_by(&[1, 2]), Cause::CutOff);
    let claim = resend(&unknown, &guarded_by(&[2, 3]), &RETRY, NOW).unwrap();
    assert_eq!(claim.work.summary().guards.len(), 3);
}

#[test]
fn an_arrival_gives_its_work() {
    check([
        (
            "from a sender",
            Arrival::FromSender(request()).work(),
            request(),
        ),
        (
            "from the queue",
            Arrival::FromQueue(waiting(), QUEUE).work(),
            delivery(),
        ),
    ]);
}

#[test]
fn a_decision_is_logged_as_one_word() {
    let parked = doubt(direct(), Cause::OwnerLost);
    for (decision, name) in [
        (Send(fresh(request())), "send"),
        (Enqueue(waiting()), "enqueue"),
        (Replay(Some(answer(201))), "replay"),
        (waits(Code::InProgress), "wait"),
        (LookUp(parked.clone()), "look_up"),
        (ConfirmQueued(waiting()), "confirm_queued"),
        (Park(parked), "park"),
        (LearnRules, "learn_rules"),
        (ConfirmParked, "confirm_parked"),
        (Refuse(Code::KeyReused.into()), "key_reused"),
    ] {
        assert_eq!(decision.name(), name);
    }
}

#[test]
fn an_arrival_has_an_event_unless_it_is_a_request() {
    let event = event_of(summary());
    check([
        ("a request", Arrival::FromSender(request()).event(), None),
        (
            "from its sender",
            Arrival::FromSender(direct()).event(),
            Some(&*event),
        ),
        (
            "from its queue",
            Arrival::FromQueue(waiting(), QUEUE).event(),
            Some(&*event),
        ),
    ]);
}
