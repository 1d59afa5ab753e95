use super::build::*;
use super::check;
use crate::rules::record::{Cause, Done, Record, SecondPayment};
use crate::rules::work::Summary;

#[test]
fn only_a_reservation_or_a_claim_changes_at_its_deadline() {
    for (name, record, lapsed) in [
        ("released", Record::Released, Record::Released),
        ("reserved request", reserved(request()), Record::Released),
        ("reserved event", reserved(direct()), Record::Released),
        ("reserved delivery", reserved(delivery()), queued()),
        (
            "running request",
            running(request()),
            unknown_by(request(), Cause::OwnerLost),
        ),
        (
            "running event",
            running(direct()),
            unknown_by(direct(), Cause::OwnerLost),
        ),
        (
            "running delivery",
            running(delivery()),
            unknown_by(delivery(), Cause::OwnerLost),
        ),
        ("unknown", unknown(request()), unknown(request())),
        ("barrier", barrier(RULES), barrier(RULES)),
        ("queued", queued(), queued()),
        ("done", done(None), done(None)),
    ] {
        assert_eq!(*record.at(BEFORE_DEADLINE), record, "{name}");
        assert_eq!(*record.at(DEADLINE), lapsed, "{name}");
        assert_eq!(*record.at(AFTER_DEADLINE), lapsed, "{name}");
    }
}

#[test]
fn operators_know_each_state_by_a_name() {
    for (record, before, lapsed) in [
        (Record::Released, "released", "released"),
        (reserved(request()), "reserved", "released"),
        (reserved(delivery()), "reserved", "queued"),
        (running(request()), "running", "unknown"),
        (running(direct()), "running", "parked"),
        (unknown(request()), "unknown", "unknown"),
        (unknown(delivery()), "parked", "parked"),
        (barrier(RULES), "released", "released"),
        (queued(), "queued", "queued"),
        (done(None), "done", "done"),
    ] {
        let names = [BEFORE_DEADLINE, DEADLINE, AFTER_DEADLINE].map(|now| record.state(now).name());
        assert_eq!(names, [before, lapsed, lapsed]);
    }
}

#[test]
fn the_backend_may_be_at_work_until_the_deadline() {
    for (name, record, at_work) in [
        ("released", Record::Released, false),
        ("reserved", reserved(request()), false),
        ("running", running(request()), true),
        ("cut off", unknown(request()), true),
        (
            "kept failing",
            unknown_by(delivery(), Cause::KeptFailing),
            false,
        ),
        ("barrier", barrier(RULES), false),
        ("queued", queued(), false),
        ("done", done(None), false),
    ] {
        let answers =
            [BEFORE_DEADLINE, DEADLINE, AFTER_DEADLINE].map(|now| record.may_still_run(now));
        assert_eq!(answers, [at_work, false, false], "{name}");
    }
}

#[test]
fn a_record_gives_the_parts_that_it_has() {
    for record in [
        reserved(delivery()),
        running(delivery()),
        unknown(delivery()),
    ] {
        assert_eq!(record.attempt(), Some(&delivery()));
        assert_eq!(record.deadline(), Some(DEADLINE));
    }
    for record in [Record::Released, barrier(RULES), queued(), done(None)] {
        assert_eq!(record.attempt(), None);
        assert_eq!(record.deadline(), None);
    }
    for record in [running(request()), queued(), done(None)] {
        assert_eq!(record.digest(), Some(&DIGEST));
        assert_eq!(record.claimed(), Some(CLAIMED));
    }
    for record in [Record::Released, barrier(RULES)] {
        assert_eq!(record.digest(), None);
        assert_eq!(record.claimed(), None);
    }
    check([
        ("queued", queued().queued_event(), Some(&waiting())),
        (
            "being delivered",
            running(delivery()).queued_event(),
            Some(&waiting()),
        ),
        ("direct", running(direct()).queued_event(), None),
        ("done", done(None).queued_event(), None),
    ]);
}

#[test]
fn each_cause_has_a_name() {
    for (cause, name) in [
        (Cause::CutOff, "cut_off"),
        (Cause::GatewayError, "gateway_error"),
        (Cause::TimedOut, "timed_out"),
        (Cause::OwnerLost, "owner_lost"),
        (Cause::KeptFailing, "kept_failing"),
        (Cause::AnswerUnread, "answer_unread"),
    ] {
        assert_eq!(cause.name(), name);
    }
}

#[test]
fn a_4xx_is_a_refusal_unless_the_backend_may_have_acted() {
    let moved_its_order = Done {
        moves: Some(order_id(7)),
        ..finished(Some(402))
    };
    check([
        ("201", finished(Some(201)).was_refused(), false),
        ("307", finished(Some(307)).was_refused(), false),
        ("400", finished(Some(400)).was_refused(), true),
        ("402", finished(Some(402)).was_refused(), true),
        ("408", finished(Some(408)).was_refused(), false),
        ("499", finished(Some(499)).was_refused(), true),
        ("500", finished(Some(500)).was_refused(), false),
        ("no answer", finished(None).was_refused(), false),
        ("it moved its order", moved_its_order.was_refused(), false),
    ]);
}

#[test]
fn only_a_running_record_changes_when_its_owner_is_gone() {
    let lost = |work| Some(unknown_by(work, Cause::OwnerLost));
    check([
        (
            "a request",
            running(request()).without_owner(),
            lost(request()),
        ),
        (
            "an event",
            running(delivery()).without_owner(),
            lost(delivery()),
        ),
        ("reserved", reserved(request()).without_owner(), None),
        ("unknown", unknown(request()).without_owner(), None),
        ("done", done(None).without_owner(), None),
    ]);
}

#[test]
fn only_a_stored_answer_has_a_status() {
    let status = |record: Record| record.status().map(u16::from);
    check([
        ("answered", status(done(Some(402))), Some(402)),
        ("no answer", status(done(None)), None),
        ("running", status(running(request())), None),
    ]);
}

#[test]
fn an_unknown_or_skipped_record_names_its_cause() {
    check([
        ("unknown", unknown(request()).cause_name(), Some("cut_off")),
        ("a guess", skipped(true).cause_name(), Some("guess")),
        ("a twin", skipped(false).cause_name(), Some("same_payment")),
        ("done", done(None).cause_name(), None),
    ]);
}

#[test]
fn a_second_payment_is_known_before_and_after_its_delivery() {
    let second = SecondPayment {
        order: "7".into(),
        payment: "pi_2".into(),
        event: "key".into(),
    };
    let waiting = Record::Queued(waiting_of(for_second_payment()));
    let delivered = for_second_payment().done(None, true);
    check([
        ("queued", waiting.second_payment(), Some(second.clone())),
        ("delivered", delivered.second_payment(), Some(second)),
        ("a first payment", queued().second_payment(), None),
    ]);
}

#[test]
fn a_record_remembers_the_span_of_its_first_attempt() {
    let sampled = Summary {
        first_span: Some(SPAN),
        ..summary()
    };
    check([
        ("done", sampled.done(None, true).first_span(), Some(SPAN)),
        (
            "running",
            running(request_of(sampled)).first_span(),
            Some(SPAN),
        ),
        ("not sampled", done(None).first_span(), None),
    ]);
}
