use super::build::*;
use super::check;
use crate::rules::order::Order;
use crate::rules::verdict::Refusal::*;
use crate::rules::verdict::{OrderRelease, Risk, StateChange};

const FREE: OrderRelease = OrderRelease {
    state: StateChange::Keep,
    force: false,
};

#[test]
fn an_order_is_freed_from_a_holder_at_work_only_by_force() {
    let on = |release: OrderRelease, record, now| {
        release.apply(order_id(7), held(None, Some("paid")), Some(&record), now)
    };
    let at_work = Err(NeedsForce(Risk::HolderAtWork(record_id(1))));
    for record in [
        reserved(checkout()),
        running(checkout()),
        unknown(checkout()),
    ] {
        check([
            (
                "before the deadline",
                on(FREE, record.clone(), BEFORE_DEADLINE),
                at_work.clone(),
            ),
            (
                "at the deadline",
                on(FREE, record.clone(), DEADLINE),
                Ok(free(None)),
            ),
            (
                "after the deadline",
                on(FREE, record.clone(), AFTER_DEADLINE),
                Ok(free(None)),
            ),
            (
                "forced",
                on(
                    OrderRelease {
                        force: true,
                        ..FREE
                    },
                    record,
                    NOW,
                ),
                Ok(free(None)),
            ),
        ]);
    }
    check([
        (
            "its move is not lost",
            on(FREE, moved(None), NOW),
            Ok(by_checkout(free(PAID))),
        ),
        ("it made no move", on(FREE, done(None), NOW), Ok(free(None))),
        (
            "it works on something else",
            on(FREE, running(request()), NOW),
            Ok(free(None)),
        ),
    ]);
}

#[test]
fn freeing_an_order_sets_its_state_and_wakes_its_queue() {
    let on =
        |state, order: Order| OrderRelease { state, ..FREE }.apply(order_id(7), order, None, NOW);
    let paid = free(Some("paid"));
    check([
        (
            "keep",
            on(StateChange::Keep, paid.clone()),
            Ok(paid.clone()),
        ),
        (
            "clear",
            on(StateChange::Clear, paid.clone()),
            Ok(free(None)),
        ),
        (
            "set back",
            on(StateChange::Set("authorized".into()), paid),
            Ok(by_checkout(free(AUTHORIZED))),
        ),
        (
            "wake",
            on(
                StateChange::Keep,
                with_queue(held(None, None), &[1], DEADLINE),
            ),
            Ok(with_queue(free(None), &[1], NOW)),
        ),
    ]);
}

#[test]
fn freeing_an_order_drops_its_doubts_and_what_it_knew_of_another_state() {
    let on =
        |state, order: Order| OrderRelease { state, ..FREE }.apply(order_id(7), order, None, NOW);
    let paid = by_checkout(free(PAID));
    check([
        (
            "doubts",
            on(StateChange::Keep, doubting(free(None), record_id(1), PAID)),
            Ok(free(None)),
        ),
        (
            "clear",
            on(StateChange::Clear, paid.clone()),
            Ok(free(None)),
        ),
        (
            "the same state",
            on(StateChange::Set("paid".into()), paid.clone()),
            Ok(paid.clone()),
        ),
        (
            "the same state, which an event had reached",
            on(StateChange::Set("paid".into()), free(PAID)),
            Ok(free(PAID)),
        ),
        (
            "another state",
            on(StateChange::Set("shipped".into()), paid),
            Ok(by_checkout(free(SHIPPED))),
        ),
    ]);
}

#[test]
fn freeing_an_order_lets_no_parked_twin_go_unless_it_is_forced() {
    let order = awaiting(doubting(free(None), record_id(1), PAID), 2, PAID);
    let on =
        |state, force| OrderRelease { state, force }.apply(order_id(7), order.clone(), None, NOW);
    let refusal = Err(NeedsForce(Risk::EventBesideCheckout(record_id(1))));
    check([
        ("keep", on(StateChange::Keep, false), refusal.clone()),
        (
            "another state",
            on(StateChange::Set("authorized".into()), false),
            refusal,
        ),
        (
            "the checkout's state",
            on(StateChange::Set("paid".into()), false),
            Ok(by_checkout(free(PAID))),
        ),
        ("forced", on(StateChange::Keep, true), Ok(free(None))),
    ]);
}
