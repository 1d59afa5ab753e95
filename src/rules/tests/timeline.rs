use std::time::Duration;

use super::build::*;
use super::check;
use crate::rules::time::Timestamp;
use crate::rules::timeline::{Actor, Author, MAX_STEPS, Step, Timeline, Via};

fn attempt(time: u64, outcome: &str, event: u8) -> Step {
    Step::new(
        Timestamp(time),
        Actor::Queue,
        outcome,
        Some(event_id(event)),
    )
}

fn refusal(time: u64, event: u8) -> Step {
    Step {
        status: Some(500),
        refusal: Some(format!("at {time}")),
        ..attempt(time, "released", event)
    }
}

fn action(time: u64, name: &str, event: u8) -> Step {
    let author = Author {
        name: "ann".into(),
        via: Via::Command,
    };
    Step {
        actor: Actor::Operator(author),
        ..attempt(time, name, event)
    }
}

fn timeline(steps: impl IntoIterator<Item = Step>) -> Timeline {
    let mut timeline = Timeline::default();
    for step in steps {
        timeline.add(step, TTL, NOW);
    }
    timeline
}

/// The time and the count of each step.
fn shape(steps: impl IntoIterator<Item = Step>) -> Vec<(u64, u32)> {
    let steps = timeline(steps).steps;
    steps.iter().map(|step| (step.time.0, step.count)).collect()
}

#[test]
fn steps_are_sorted_by_time_and_equal_neighbours_are_folded() {
    let other_status = Step {
        status: Some(404),
        ..refusal(2, 1)
    };
    let other_actor = Step {
        actor: Actor::Sender,
        ..refusal(2, 1)
    };
    let apart = vec![(1, 1), (2, 1)];
    check([
        ("late", shape([refusal(2, 1), refusal(1, 2)]), apart.clone()),
        ("equal", shape([refusal(1, 1), refusal(2, 1)]), vec![(1, 2)]),
        (
            "status",
            shape([refusal(1, 1), other_status]),
            apart.clone(),
        ),
        ("actor", shape([refusal(1, 1), other_actor]), apart.clone()),
        (
            "outcome",
            shape([attempt(1, "queued", 1), attempt(2, "executed", 1)]),
            apart.clone(),
        ),
        (
            "actions",
            shape([action(1, "redeliver", 1), action(2, "redeliver", 1)]),
            apart,
        ),
    ]);
    let folded = &timeline([refusal(1, 1), refusal(2, 1)]).steps[0];
    assert_eq!(folded.last, Timestamp(2));
    assert_eq!(folded.refusal.as_deref(), Some("at 2"));
}

#[test]
fn a_flood_of_retries_pushes_out_neither_a_payment_nor_an_action() {
    let flood = (10..10 + MAX_STEPS as u64).map(|time| refusal(time, time as u8));
    let first = [attempt(1, "executed", 1), action(2, "release", 1)];
    let full = timeline(first.clone().into_iter().chain(flood));
    assert_eq!(full.steps.len(), MAX_STEPS);
    assert_eq!(full.omitted, 2);
    assert_eq!(full.steps[..2], first);
    assert_eq!(full.steps[2].time, Timestamp(12));
}

#[test]
fn a_timeline_lasts_as_long_as_its_longest_step() {
    let mut timeline = timeline([refusal(1, 1)]);
    let second = Duration::from_secs(1);
    timeline.add(refusal(2, 2), second, NOW + second);
    assert_eq!(timeline.lifetime, TTL - second);
}

#[test]
fn erasing_clears_an_events_refusals_even_those_that_come_late() {
    let stored = timeline([refusal(1, 1), refusal(2, 2), action(5, "erase", 1)]);
    let mut erased = stored.without_content_of(event_id(1), NOW).unwrap();
    assert_eq!(erased.without_content_of(event_id(1), NOW), None);
    for late in [refusal(3, 1), refusal(4, 3), refusal(6, 1)] {
        erased.add(late, TTL, NOW);
    }
    let kept = erased
        .steps
        .iter()
        .filter_map(|step| step.refusal.as_deref());
    assert_eq!(kept.collect::<Vec<_>>(), ["at 2", "at 4", "at 6"]);
}

#[test]
fn a_timeline_gives_its_records_and_the_steps_of_each() {
    let timeline = timeline([attempt(1, "queued", 1), attempt(2, "queued", 2)]);
    let records: Vec<_> = timeline.records().collect();
    assert_eq!(records, [event_id(1), event_id(2)]);
    let steps: Vec<_> = timeline.steps_of(event_id(2)).collect();
    assert_eq!(steps, [&attempt(2, "queued", 2)]);
}

#[test]
fn an_action_says_how_it_was_taken() {
    assert_eq!([Via::Command, Via::Api].map(Via::name), ["cli", "api"]);
}
