//! The promise about an order's payments: none is fulfilled twice, and each further one is reported.

use std::collections::BTreeSet;

use onceward::operator::Filter;
use onceward::rules::id::Kind;
use onceward::rules::order::Order;
use onceward::rules::record::{Record, State};
use onceward::rules::turn::IfReached;

use crate::jobs::{Job, ORDERS};
use crate::operators::SimOperator;
use crate::world::World;

/// Notes that the backend has finished `order` for `job`.
///
/// An order must remember its move for all of its retention, even where `ttl` is shorter.
pub fn fulfil(world: &World, job: Job, order: usize) {
    world.truth().orders[order].paid = true;
    if job.observed {
        return;
    }
    let now = world.now();
    let before = world.truth().orders[order].fulfilled.replace(now);
    let is_double = if job.is_event() {
        repeats_its_checkout(world, job, order)
    } else {
        world.truth().orders[order].checkout = Some((job, now));
        before.is_some_and(|before| now.since(before) < world.lifetimes.retention)
    };
    if is_double {
        world.violation(format!("the order of {job:?} was fulfilled twice"));
    }
}

/// Under "deliver" the backend checks for itself. Under "skip" it finishes the order for any event.
fn repeats_its_checkout(world: &World, event: Job, order: usize) -> bool {
    let Some((checkout, at)) = world.truth().orders[order].checkout else {
        return false;
    };
    if checkout.payment != event.payment || world.now().since(at) >= world.lifetimes.retention {
        return false;
    }
    if world.if_reached == IfReached::Deliver {
        world.note("twin delivered", format_args!("job {}", event.number));
        return false;
    }
    // With no proof the proxy may be wrong about a twin, but it must then have told somebody.
    // After a wrong guess, the report may name the event that was skipped in place of this one.
    let is_unproven = named_checkout(world, order).is_none();
    let truth = world.truth();
    let mut of_order = world.jobs.iter().filter(|job| job.order == event.order);
    let is_reported = of_order.any(|job| truth.jobs[job.number].is_reported);
    let is_excused = truth.jobs[event.number].is_forced || (is_unproven && is_reported);
    !is_excused
}

/// The checkout that paid `order`, if the proxy has heard from it which payment that was.
fn named_checkout(world: &World, order: usize) -> Option<Job> {
    let (job, _) = world.truth().orders[order].checkout?;
    let checkout = world.rows().order(job.order_id()?)?.payments.checkout?;
    let is_named = checkout.payment.is_some() && checkout.guessed_twin.is_none();
    is_named.then_some(job)
}

/// Only "skip" skips, and only for a checkout that has run.
pub fn skip_has_a_reason(world: &World, event: Job, is_guess: bool) {
    let truth = world.truth();
    let mut checkouts = world.jobs.iter().filter(|job| !job.is_event());
    let has_checkout = checkouts.any(|job| {
        let may_be_its_own = is_guess || job.payment == event.payment;
        job.pays && job.order == event.order && truth.ever_ran(*job) && may_be_its_own
    });
    if world.if_reached != IfReached::Skip || !event.pays || !has_checkout {
        world.violation(format!("{event:?} was skipped for no reason"));
    }
    let name = if is_guess {
        "twin guessed"
    } else {
        "twin skipped"
    };
    world.note(name, format_args!("job {}", event.number));
}

pub fn is_skipped(world: &World, job: Job) -> bool {
    job.is_event()
        && matches!(
            world.rows().record(job.event_id(world)),
            Some(Record::Skipped(_))
        )
}

pub async fn skipped_events_are_listed(world: &World, operator: &SimOperator) {
    let mut skipped = world.jobs.clone();
    skipped.retain(|job| is_skipped(world, *job));
    let filter = Filter {
        state: Some(State::Skipped),
        ..Filter::default()
    };
    let listed = operator
        .operator()
        .list(Kind::Event, &filter)
        .await
        .unwrap();
    for job in skipped {
        let id = job.event_id(world);
        // It may have expired meanwhile.
        if !listed.iter().any(|view| view.id == id) && is_skipped(world, job) {
            world.violation(format!("{job:?} is skipped, but not listed"));
        }
    }
}

/// Under "deliver" nothing is guessed, so a report always has another payment behind it.
pub fn note_report(world: &World, event: Job) {
    world.note("second payment", format_args!("job {}", event.number));
    world.truth().job(event).is_reported = true;
    let mut others = world
        .jobs
        .iter()
        .filter(|job| job.pays && job.order == event.order);
    if world.if_reached == IfReached::Deliver && !others.any(|job| job.payment != event.payment) {
        world.violation(format!("{event:?} was reported for no reason"));
    }
}

/// Notes an event that has its turn while nobody knows whether a checkout has paid, or by which payment.
pub fn order_is_written(world: &World, order: &Order) {
    let Some(holder) = &order.holder else {
        return;
    };
    if order.checkout_in_doubt("paid").is_none() {
        return;
    }
    for &job in &world.jobs {
        if job.is_event() && job.event_id(world) == holder.record {
            world.truth().job(job).passed_unknown_checkout = true;
        }
    }
}

/// Holds in the end: all of an order's payments but one have been reported, and are listed.
pub async fn second_payments_are_reported(world: &World, operator: &SimOperator) {
    // An order that has expired knows nothing of earlier payments.
    if world.has_gap {
        return;
    }
    let filter = Filter {
        second_payments: true,
        ..Filter::default()
    };
    let views = operator
        .operator()
        .list(Kind::Event, &filter)
        .await
        .unwrap();
    for order in 0..ORDERS {
        let mut jobs = world.jobs.clone();
        jobs.retain(|job| job.order == Some(order) && job.pays);
        if jobs.iter().any(|job| job.observed) {
            continue;
        }
        jobs.retain(Job::is_event);
        // Only events are reported. If a checkout names its payment after another's event has gone by,
        // the report comes with its own event, and so that payment counts only if it has one.
        let is_named_late = jobs
            .iter()
            .any(|job| world.truth().job(*job).passed_unknown_checkout);
        let checkout = if is_named_late {
            None
        } else {
            named_checkout(world, order)
        };
        let payments: BTreeSet<_> = jobs
            .iter()
            .chain(&checkout)
            .map(|job| job.payment)
            .collect();
        jobs.retain(|job| world.truth().job(*job).is_reported);
        jobs.retain(|job| {
            let id = job.event_id(world);
            views.iter().any(|view| view.id == id)
        });
        let reported: BTreeSet<_> = jobs.iter().map(|job| job.payment).collect();
        if reported.len() + 1 < payments.len() {
            world.violation(format!(
                "order {order} has {payments:?} as payments, but only {reported:?} are reported"
            ));
        }
        if payments.len() > 1 {
            world.note("second payment checked", format_args!("order {order}"));
        }
    }
}
