use super::build::*;
use super::check;
use crate::rules::id::Id;
use crate::rules::order::{Move, Order};
use crate::rules::payments::{Checkout, digest};
use crate::rules::record::Cause;
use crate::rules::time::DAY;
use crate::rules::turn::IfReached::{self, Deliver, Skip};
use crate::rules::turn::{Applicant, Step, Turn, turn};
use crate::rules::work::{QueuedEvent, Summary, Work};

/// A turn without the order that it writes.
#[derive(Debug, PartialEq, Eq)]
enum Gist {
    First(Step),
    SecondPayment(Step),
    Waits,
}

const SENT: Gist = Gist::First(Step::Send);
const PASSED: Gist = Gist::First(Step::Park(Cause::OrderPassed));

fn ask(order: Order, record: Id, work: &Work, if_reached: IfReached) -> Turn {
    let applicant = Applicant {
        record,
        work,
        claim: work.summary().order.as_ref().unwrap(),
        if_reached,
        deadline: DEADLINE,
        states: &states(),
    };
    turn(order, &applicant)
}

fn sends(order: Order) -> Turn {
    Turn::Go {
        order,
        step: Step::Send,
        is_second_payment: false,
    }
}

fn about(payment: &str) -> Summary {
    let mut summary = for_order(PAID);
    summary.order.as_mut().unwrap().payment = Some(payment.into());
    summary
}

fn gist(order: Order, work: &Work, if_reached: IfReached) -> Gist {
    match ask(order, event_id(1), work, if_reached) {
        Turn::Go {
            order,
            step,
            is_second_payment,
        } => {
            assert_eq!(order.holder.is_some(), step == Step::Send);
            if is_second_payment {
                return Gist::SecondPayment(step);
            }
            Gist::First(step)
        }
        Turn::Wait => Gist::Waits,
        other => panic!("an event got {other:?}"),
    }
}

fn of_event(order: Order, summary: Summary, if_reached: IfReached) -> Gist {
    gist(order, &Work::DirectEvent(event_of(summary)), if_reached)
}

fn paid_by(payment: &str) -> Order {
    let payment = Some(digest(payment));
    held(None, PAID).unlocked(Some(Move { payment, ..MOVE }))
}

#[test]
fn a_checkout_takes_its_order_only_for_a_step_forward() {
    let take = |order, to| ask(order, record_id(1), &request_of(for_order(to)), Deliver);
    check([
        ("new", take(Order::default(), PAID), sends(held(None, PAID))),
        (
            "the next state",
            take(free(AUTHORIZED), PAID),
            sends(held(AUTHORIZED, PAID)),
        ),
        (
            "past a state",
            take(free(AUTHORIZED), SHIPPED),
            sends(held(AUTHORIZED, SHIPPED)),
        ),
        ("reached", take(free(PAID), PAID), Turn::Stop),
        ("passed", take(free(SHIPPED), PAID), Turn::Stop),
        (
            "no `to`",
            take(free(SHIPPED), None),
            sends(held(SHIPPED, None)),
        ),
        (
            "from an unlisted state",
            take(free(Some("old")), PAID),
            Turn::Unlisted,
        ),
        (
            "to an unlisted state",
            take(free(PAID), Some("old")),
            Turn::Unlisted,
        ),
        (
            "unlisted, with no `to`",
            take(free(Some("old")), None),
            sends(held(Some("old"), None)),
        ),
        (
            "its visit stays",
            take(with_queue(free(None), &[1], NOW), PAID),
            sends(with_queue(held(None, PAID), &[1], NOW)),
        ),
    ]);
}

#[test]
fn an_unknown_outcome_holds_back_a_checkout() {
    let take = |order, to| ask(order, record_id(1), &request_of(for_order(to)), Deliver);
    let checkout = |order| doubting(order, record_id(2), PAID);
    check([
        ("a checkout", take(checkout(free(None)), PAID), Turn::Wait),
        (
            "an event",
            take(doubting(free(None), event_id(2), PAID), PAID),
            Turn::Wait,
        ),
        (
            "reached all the same",
            take(checkout(free(PAID)), PAID),
            Turn::Stop,
        ),
        (
            "no `to`",
            take(checkout(free(None)), None),
            sends(checkout(held(None, None))),
        ),
        (
            "an event that is queued again",
            take(awaiting(free(None), 2, PAID), PAID),
            sends(awaiting(held(None, PAID), 2, PAID)),
        ),
    ]);
}

#[test]
fn an_event_moves_its_order_only_if_that_is_a_step_forward() {
    let event = Work::DirectEvent(event_of(for_order(PAID)));
    let take = |order| ask(order, event_id(1), &event, Deliver);
    check([
        (
            "forward",
            take(free(AUTHORIZED)),
            sends(held_by(free(AUTHORIZED), event_id(1), PAID)),
        ),
        (
            "reached",
            take(free(PAID)),
            sends(held_by(free(PAID), event_id(1), None)),
        ),
    ]);
}

#[test]
fn both_choices_agree_where_no_checkout_is_involved() {
    for if_reached in [Deliver, Skip] {
        let pay = |order| of_event(order, for_order(PAID), if_reached);
        let doubted = |to| doubting(free(None), event_id(2), to);
        check([
            ("new", pay(free(None)), SENT),
            ("reached by an event", pay(free(PAID)), SENT),
            ("passed", pay(free(SHIPPED)), PASSED),
            (
                "no `to`",
                of_event(doubted(AUTHORIZED), for_order(None), if_reached),
                SENT,
            ),
            (
                "an earlier state is in doubt",
                pay(doubted(AUTHORIZED)),
                Gist::Waits,
            ),
            (
                "an earlier state is queued again",
                pay(awaiting(free(None), 2, AUTHORIZED)),
                Gist::Waits,
            ),
            ("the same state is in doubt", pay(doubted(PAID)), SENT),
            ("a later state is in doubt", pay(doubted(SHIPPED)), SENT),
            (
                "it never waits for itself",
                pay(doubting(free(None), event_id(1), AUTHORIZED)),
                SENT,
            ),
        ]);
    }
}

#[test]
fn deliver_sends_whatever_a_checkout_has_done() {
    check([
        (
            "its twin",
            of_event(paid_by("pi_1"), about("pi_1"), Deliver),
            SENT,
        ),
        (
            "another payment",
            of_event(paid_by("pi_1"), about("pi_2"), Deliver),
            Gist::SecondPayment(Step::Send),
        ),
        (
            "unknown",
            of_event(
                doubting(free(None), record_id(2), PAID),
                about("pi_1"),
                Deliver,
            ),
            SENT,
        ),
    ]);
}

#[test]
fn skip_holds_back_only_what_a_checkout_may_have_done() {
    let unknown = |to| doubting(free(None), record_id(2), to);
    let late = Summary {
        claimed: CLAIMED + DAY,
        ..about("pi_1")
    };
    let mut of_first_release = free(PAID);
    of_first_release.payments.checkout = Some(Checkout::default());
    check([
        (
            "its twin",
            of_event(paid_by("pi_1"), about("pi_1"), Skip),
            Gist::First(Step::Skip { is_guess: false }),
        ),
        (
            "another payment",
            of_event(paid_by("pi_1"), about("pi_2"), Skip),
            Gist::SecondPayment(Step::Send),
        ),
        (
            "a guess",
            of_event(by_checkout(free(PAID)), about("pi_1"), Skip),
            Gist::First(Step::Skip { is_guess: true }),
        ),
        (
            "a guess about an order of the first release",
            of_event(of_first_release, about("pi_1"), Skip),
            Gist::SecondPayment(Step::Skip { is_guess: true }),
        ),
        (
            "too late for a guess",
            of_event(by_checkout(free(PAID)), late, Skip),
            Gist::SecondPayment(Step::Send),
        ),
        (
            "a checkout for an earlier state",
            of_event(by_checkout(free(AUTHORIZED)), about("pi_1"), Skip),
            SENT,
        ),
        (
            "unknown",
            of_event(unknown(PAID), about("pi_1"), Skip),
            Gist::First(Step::Park(Cause::CheckoutUnknown)),
        ),
        (
            "unknown, for another state",
            of_event(unknown(AUTHORIZED), about("pi_1"), Skip),
            SENT,
        ),
    ]);
}

#[test]
fn an_event_beside_an_unknown_checkout_keeps_its_place() {
    let unknown = doubting(free(None), record_id(2), PAID);
    let event = Work::DirectEvent(event_of(for_order(PAID)));
    let expected = Turn::Go {
        order: awaiting(unknown.clone(), 1, PAID),
        step: Step::Park(Cause::CheckoutUnknown),
        is_second_payment: false,
    };
    assert_eq!(ask(unknown, event_id(1), &event, Skip), expected);
}

#[test]
fn a_forced_event_is_sent_whatever_its_orders_state() {
    let work = Work::QueuedEvent(QueuedEvent {
        is_forced: true,
        ..waiting_of(about("pi_1"))
    });
    let force = |order| gist(order, &work, Skip);
    check([
        ("a twin", force(paid_by("pi_1")), SENT),
        ("passed", force(free(SHIPPED)), SENT),
        (
            "beside an unknown checkout",
            force(doubting(free(None), record_id(2), PAID)),
            SENT,
        ),
        (
            "but not past an earlier event",
            force(doubting(free(None), event_id(2), AUTHORIZED)),
            Gist::Waits,
        ),
    ]);
}
