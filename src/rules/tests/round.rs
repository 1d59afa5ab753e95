use super::build::*;
use super::check;
use crate::rules::order::Order;
use crate::rules::record::{Cause, Record};
use crate::rules::round::Next::{self, ComeBack, Deliver, Pass, Remove, RemoveAfter, Resume};
use crate::rules::round::{Entry, Round};
use crate::rules::time::Timestamp;
use crate::rules::work::{QueuedEvent, Work};

const IN_A_SECOND: Timestamp = Timestamp(1_011_000);
const IN_A_MINUTE: Timestamp = Timestamp(1_070_000);

fn event(to: Option<&str>) -> QueuedEvent {
    waiting_of(for_order(to))
}

fn due(to: Option<&str>) -> Record {
    Record::Queued(event(to))
}

fn parked(to: Option<&str>, cause: Cause) -> Record {
    unknown_by(Work::QueuedEvent(event(to)), cause)
}

/// An event that has failed ten times, and is due at the deadline.
fn backing_off(to: Option<&str>, refusals: u32) -> Record {
    Record::Queued(QueuedEvent {
        failures: 10,
        refusals,
        next_attempt: DEADLINE,
        ..event(to)
    })
}

fn look_in(round: &mut Round, order: &Order, number: u8, record: &Record, now: Timestamp) -> Next {
    let entry = Entry {
        queue_id: order_id(7),
        id: event_id(number),
        record: Some(record),
    };
    round.look(order, &entry, &states(), now)
}

fn look(record: Record, now: Timestamp) -> Next {
    look_in(&mut Round::default(), &free(None), 1, &record, now)
}

#[test]
fn an_event_is_delivered_waited_for_or_removed() {
    let work = Work::QueuedEvent(event(None));
    let gone = Entry {
        queue_id: order_id(7),
        id: event_id(1),
        record: None,
    };
    check([
        (
            "gone",
            Round::default().look(&free(None), &gone, &states(), NOW),
            RemoveAfter(Record::Released),
        ),
        (
            "released",
            look(Record::Released, NOW),
            RemoveAfter(Record::Released),
        ),
        ("done", look(done(None), NOW), Remove),
        ("skipped", look(skipped(false), NOW), Remove),
        (
            "back as a direct event",
            look(running(Work::DirectEvent(event(None).event)), NOW),
            Remove,
        ),
        ("back for another queue", look(queued(), NOW), Remove),
        (
            "before it is due",
            look(due(None), Timestamp(999_999)),
            ComeBack(CLAIMED),
        ),
        (
            "when it is due",
            look(due(None), CLAIMED),
            Deliver(event(None)),
        ),
        (
            "reserved",
            look(reserved(work.clone()), NOW),
            ComeBack(IN_A_SECOND),
        ),
        (
            "reserved, at the deadline",
            look(reserved(work.clone()), DEADLINE),
            Deliver(event(None)),
        ),
        (
            "running",
            look(running(work.clone()), NOW),
            ComeBack(IN_A_SECOND),
        ),
        (
            "running, at the deadline",
            look(running(work), DEADLINE),
            Pass,
        ),
    ]);
}

#[test]
fn an_event_steps_aside_once_it_is_parked_or_has_been_refused_three_times() {
    check([
        (
            "unreachable",
            look(backing_off(None, 0), NOW),
            ComeBack(DEADLINE),
        ),
        (
            "refused twice",
            look(backing_off(None, 2), NOW),
            ComeBack(DEADLINE),
        ),
        ("refused three times", look(backing_off(None, 3), NOW), Pass),
        ("parked", look(parked(None, Cause::KeptFailing), NOW), Pass),
        (
            "its order has passed it",
            look(parked(PAID, Cause::OrderPassed), NOW),
            Remove,
        ),
    ]);
}

#[test]
fn an_event_beside_an_unknown_checkout_resumes_once_that_is_settled() {
    let record = parked(PAID, Cause::CheckoutUnknown);
    let on = |order| look_in(&mut Round::default(), &order, 1, &record, NOW);
    check([
        (
            "unknown",
            on(doubting(free(None), record_id(1), PAID)),
            Pass,
        ),
        ("settled", on(free(PAID)), Resume(due(PAID))),
    ]);
}

#[test]
fn no_event_passes_one_for_an_earlier_state() {
    let behind = |first: Record, to| {
        let mut round = Round::default();
        assert_eq!(look_in(&mut round, &free(None), 1, &first, NOW), Pass);
        look_in(&mut round, &free(None), 2, &due(to), NOW)
    };
    let on = |order, to| look_in(&mut Round::default(), &order, 2, &due(to), NOW);
    check([
        (
            "a refused one",
            behind(backing_off(AUTHORIZED, 3), PAID),
            Pass,
        ),
        (
            "a parked one",
            behind(parked(AUTHORIZED, Cause::CutOff), PAID),
            Pass,
        ),
        (
            "the same state",
            behind(backing_off(PAID, 3), PAID),
            Deliver(event(PAID)),
        ),
        (
            "a later state",
            behind(backing_off(SHIPPED, 3), PAID),
            Deliver(event(PAID)),
        ),
        (
            "no `to`",
            behind(backing_off(PAID, 3), None),
            Deliver(event(None)),
        ),
        (
            "a direct one in doubt",
            on(doubting(free(None), event_id(1), AUTHORIZED), PAID),
            Pass,
        ),
        (
            "one that is queued again",
            on(awaiting(free(None), 1, AUTHORIZED), PAID),
            Pass,
        ),
        (
            "that one itself",
            on(awaiting(free(None), 2, PAID), PAID),
            Deliver(event(PAID)),
        ),
        (
            "a checkout in doubt",
            on(doubting(free(None), record_id(1), AUTHORIZED), PAID),
            Deliver(event(PAID)),
        ),
    ]);
}

#[test]
fn an_event_gets_one_try_in_a_round() {
    let mut round = Round::default();
    assert!(!round.has_tried_any());
    round.note_try(event_id(1));
    assert!(round.has_tried_any());
    check([
        (
            "again",
            look_in(&mut round, &free(None), 1, &due(None), NOW),
            ComeBack(IN_A_SECOND),
        ),
        (
            "the next",
            look_in(&mut round, &free(None), 2, &due(None), NOW),
            Deliver(event(None)),
        ),
    ]);
}

#[test]
fn a_round_goes_from_the_oldest_event_and_can_start_again() {
    let order = with_queue(free(None), &[1, 2], NOW);
    let mut round = Round::default();
    assert_eq!(round.next_event(&order), Some(event_id(1)));
    look_in(&mut round, &order, 1, &backing_off(AUTHORIZED, 3), NOW);
    assert_eq!(round.next_event(&order), Some(event_id(2)));
    round.start_again();
    assert_eq!(round.next_event(&order), Some(event_id(1)));
    assert_eq!(
        look_in(&mut round, &order, 2, &due(PAID), NOW),
        Deliver(event(PAID))
    );
}

#[test]
fn a_round_sets_the_next_visit() {
    let past = |record: Record| {
        let mut round = Round::default();
        look_in(&mut round, &free(None), 1, &record, NOW);
        round
    };
    let mut after_a_try = past(backing_off(None, 3));
    after_a_try.note_try(event_id(2));
    let mut with_none_passed = Round::default();
    with_none_passed.note_try(event_id(2));
    let mut held_back = Round::default();
    let behind_a_doubt = doubting(free(None), event_id(2), AUTHORIZED);
    look_in(&mut held_back, &behind_a_doubt, 1, &due(PAID), NOW);
    let visit = |round: Round, until| {
        round
            .finish(with_queue(free(None), &[], NOW), until, NOW)
            .visit
    };
    let in_doubt = doubting(free(None), record_id(1), PAID);
    check([
        ("nothing to do", visit(with_none_passed, None), None),
        (
            "blocked",
            visit(Round::default(), Some(DEADLINE)),
            Some(DEADLINE),
        ),
        (
            "one backs off",
            visit(past(backing_off(None, 3)), None),
            Some(DEADLINE),
        ),
        (
            "one is parked",
            visit(past(parked(None, Cause::CutOff)), None),
            Some(IN_A_MINUTE),
        ),
        (
            "one is held back",
            visit(held_back, None),
            Some(IN_A_MINUTE),
        ),
        ("after a try", visit(after_a_try, None), Some(IN_A_SECOND)),
        (
            "a pause for each that was passed",
            visit(past(backing_off(None, 3)), Some(NOW)),
            Some(Timestamp(1_010_010)),
        ),
        (
            "a doubt",
            Round::default().finish(in_doubt, None, NOW).visit,
            Some(IN_A_MINUTE),
        ),
    ]);
}
