//! Runs the real engine, delivery worker and operator on virtual time, under seeded faults.
//! One seed gives one trace. `history` is the place to start reading.
//!
//! `ONCEWARD_SEEDS=0..1000000 cargo test --release --test simulator no_history` runs more, and
//! `ONCEWARD_SEEDS=7..8 ONCEWARD_TRACE=1` with `-- --nocapture` prints one.

mod backend;
mod breaker;
mod checks;
mod clients;
mod configs;
mod early_answers;
mod expiry;
mod fleet;
mod history;
mod jobs;
mod naming;
mod network;
mod observe;
mod operators;
mod payments;
mod rows;
mod scenarios;
mod senders;
mod settler;
mod situations;
mod store;
mod truth;
mod world;

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use history::{Report, simulate};
use world::Bug;

const QUICK: Range<u64> = 0..4000;

/// What must happen in some history, since a run in which nothing goes wrong would prove nothing.
const EXPECTED_EVENTS: &[&str] = &[
    "crash",
    "pause",
    "late",
    "unreplicated",
    "replayed",
    "unknown",
    "looked_up",
    "parked",
    "order_state",
    "redeliver",
    "handed over, then confirmed",
    "handed over, then failed",
    "retries after its answer",
    "observed and sent",
    "observed and resent",
    "observed and forwarded",
    "done record expires",
    "tombstone expires",
    "reservation expires",
    "unknown record expires",
    "moved order expires",
    "runs afresh",
    "old verdict applied",
    "old verdict refused",
    "`per_path` changes",
    "`ignore` changes",
    "`scope` changes",
    "`key` changes",
    "meets newer rules",
    "two clients run under one key",
    "two tenants run under one key",
    "two paths run under one key",
    "replayed under another `per_path`",
    "replayed under another `ignore`",
    "refused for another client's record",
    "refused under other credentials",
    "refused under other credentials and rules",
    "refused under another `key`",
    "refused under another `scope`",
    "runs after a decline",
    "guard expires",
    "barrier expires",
    "outage",
    "probe",
    "refuses a connection",
    "proves not sent",
    "upstream_unreachable",
    "overloaded",
    "answers late",
    "settler finds a payment",
    "settler finds an event",
    "settler frees a key",
    "settler requeues an event",
    "twin delivered",
    "twin skipped",
    "twin guessed",
    "skipped, then redelivered",
    "skipped event expires",
    "record erased",
    "event erased",
    "second payment",
    "second payment checked",
];

fn seeds() -> Range<u64> {
    let Ok(range) = std::env::var("ONCEWARD_SEEDS") else {
        return QUICK;
    };
    let (start, end) = range
        .split_once("..")
        .expect("write ONCEWARD_SEEDS as START..END");
    start.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn no_history_breaks_the_promise() {
    let seeds = seeds();
    let next = AtomicU64::new(seeds.start);
    let mut total = Report::default();
    std::thread::scope(|scope| {
        let mut threads = Vec::new();
        for _ in 0..std::thread::available_parallelism().unwrap().get() {
            threads.push(scope.spawn(|| simulate_until(&next, seeds.end)));
        }
        for thread in threads {
            total.add(&thread.join().unwrap());
        }
    });
    let count = seeds.end - seeds.start;
    println!("{count} histories, no violation: {:#?}", total.seen);

    if count >= QUICK.end {
        for event in EXPECTED_EVENTS {
            assert!(total.seen.contains_key(event), "no history had {event}");
        }
    }
}

/// Takes seeds from `next`, which all threads share. A violation stops the other threads too.
fn simulate_until(next: &AtomicU64, end: u64) -> Report {
    let mut total = Report::default();
    loop {
        let seed = next.fetch_add(1, Relaxed);
        if seed >= end {
            return total;
        }
        let report = simulate(seed, None);
        if !report.violations.is_empty() {
            next.store(end, Relaxed);
            panic!("seed {seed}: {:#?}", report.violations);
        }
        total.add(&report);
    }
}

#[test]
fn one_seed_gives_one_trace() {
    for seed in 0..50 {
        let first = simulate(seed, None);
        let second = simulate(seed, None);
        assert_eq!(first.trace, second.trace, "seed {seed}");
    }
    assert_ne!(simulate(1, None).trace, simulate(2, None).trace);
}

fn assert_caught(bug: Bug, symptom: &str) {
    for seed in QUICK {
        let violations = simulate(seed, Some(bug)).violations;
        if violations.iter().any(|found| found.contains(symptom)) {
            println!("{bug:?} is caught by seed {seed}");
            return;
        }
    }
    panic!("{bug:?} goes unnoticed");
}

#[test]
fn taking_over_a_lapsed_claim_is_caught() {
    assert_caught(Bug::LeaseTakeover, "ran twice");
}

#[test]
fn an_unconditional_release_is_caught() {
    assert_caught(Bug::UnconditionalRelease, "ran twice");
}

#[test]
fn resending_a_written_request_is_caught() {
    assert_caught(Bug::ResendWritten, "ran twice");
}

#[test]
fn a_release_that_leaves_no_tombstone_is_caught() {
    assert_caught(Bug::NoTombstone, "stranded");
}

#[test]
fn keys_that_clients_share_are_caught() {
    assert_caught(Bug::UnscopedKeys, "not its own");
}

#[test]
fn an_order_lock_that_two_can_take_is_caught() {
    assert_caught(Bug::SharedOrderLock, "overlap");
}

#[test]
fn acknowledging_an_unconfirmed_write_is_caught() {
    assert_caught(Bug::TrustUnconfirmedWrite, "neither processed nor stored");
}

#[test]
fn forwarding_an_observed_request_that_was_sent_is_caught() {
    assert_caught(Bug::ForwardAfterSending, "reached the backend twice");
}

#[test]
fn an_unknown_record_that_expires_with_its_ttl_is_caught() {
    assert_caught(Bug::UnknownExpiresWithTtl, "ran twice");
}

#[test]
fn a_move_that_expires_before_its_order_learns_of_it_is_caught() {
    assert_caught(Bug::MoveExpiresWithTtl, "fulfilled twice");
}

#[test]
fn a_parked_event_that_expires_is_caught() {
    assert_caught(Bug::ParkedEventExpires, "neither processed nor stored");
}

#[test]
fn a_forced_verdict_that_names_no_version_is_caught() {
    assert_caught(Bug::VerdictWithoutVersion, "ran twice");
}

#[test]
fn an_ignored_guard_is_caught() {
    assert_caught(Bug::GuardIgnored, "ran twice");
}

#[test]
fn a_guard_that_expires_before_its_record_is_caught() {
    assert_caught(Bug::GuardExpiresWithTtl, "ran twice");
}

#[test]
fn ignoring_earlier_rules_is_caught() {
    assert_caught(Bug::EarlierRulesIgnored, "ran twice");
}

#[test]
fn leaving_no_barrier_for_older_instances_is_caught() {
    assert_caught(Bug::NoBarrier, "ran twice");
}

#[test]
fn ignoring_a_header_that_names_a_tenant_is_caught() {
    assert_caught(Bug::TenantIgnored, "not its own");
}

#[test]
fn a_false_proof_that_nothing_was_sent_is_caught() {
    assert_caught(Bug::FalseProof, "ran twice");
}

#[test]
fn a_lookup_that_misses_a_payment_is_caught() {
    assert_caught(Bug::LaggingLookup, "ran twice");
}

#[test]
fn delivering_a_twin_that_should_be_skipped_is_caught() {
    assert_caught(Bug::SkipIgnored, "fulfilled twice");
}

#[test]
fn dropping_a_skipped_event_is_caught() {
    assert_caught(Bug::SkippedEventDropped, "neither processed nor stored");
}

#[test]
fn an_unreported_second_payment_is_caught() {
    assert_caught(Bug::PaymentIgnored, "payments, but");
}

#[test]
fn an_answer_that_leaves_before_its_save_is_handed_over_is_caught() {
    assert_caught(Bug::HandOverTooSoon, "after its answer");
}

#[test]
fn a_save_that_a_retry_does_not_wait_for_is_caught() {
    assert_caught(Bug::SlowSave, "after its answer");
}
