use std::time::Duration;

use super::build::*;
use super::check;
use crate::rules::backlog::{Backlog, CAPACITY, SWEPT_CAPACITY, Tried, is_swept};
use crate::rules::id::{Id, Kind};
use crate::rules::time::Timestamp;

const START: Timestamp = Timestamp(0);
const LATER: Timestamp = Timestamp(1000);
const UNSETTLED: Tried = Tried::Unsettled { release_at: None };

fn numbered(number: usize) -> Id {
    Id::new(Kind::Record, &[0; 16], [number.to_le_bytes()])
}

fn take_all(backlog: &mut Backlog, now: Timestamp) -> Vec<Id> {
    let taken = std::iter::from_fn(|| backlog.take(now));
    // A backlog that gives one record again and again should fail its test, and not hang it.
    taken.take(CAPACITY).collect()
}

/// The times at which a record is tried that stays unknown, and that may be released at `release_at`.
fn tries(add: fn(&mut Backlog, Id, Timestamp), release_at: u64) -> Vec<u64> {
    let mut backlog = Backlog::default();
    add(&mut backlog, record_id(1), START);
    let mut times = Vec::new();
    for now in (0..1_000_000).step_by(100) {
        if let Some(id) = backlog.take(Timestamp(now)) {
            times.push(now);
            let release_at = (now < release_at).then_some(Timestamp(release_at));
            backlog.put_back(id, Tried::Unsettled { release_at }, Timestamp(now));
        }
    }
    times
}

#[test]
fn tries_back_off_and_one_comes_as_the_key_can_be_freed() {
    let usual = [500, 1500, 3500, 7500, 15_500, 31_500, 63_500, 127_500];
    let from = |start: u64| [0, 2, 6, 14, 30, 62, 126, 254].map(|halves| start + 500 * halves);
    check([
        ("never released", tries(Backlog::add, 0), usual.to_vec()),
        (
            "released between two tries",
            tries(Backlog::add, 2000),
            [&usual[..2], &[2000], &from(2000)[1..]].concat(),
        ),
        (
            "released just as a try is due",
            tries(Backlog::add, 1500),
            [&usual[..1], &from(1500)].concat(),
        ),
        (
            "released after the last",
            tries(Backlog::add, 240_000),
            [usual, from(240_000)].concat(),
        ),
        ("swept", tries(Backlog::add_swept, 0), vec![0]),
        (
            "swept, and released later",
            tries(Backlog::add_swept, 240_000),
            [&[0][..], &from(240_000)].concat(),
        ),
    ]);
}

#[test]
fn the_newest_record_goes_first_and_swept_ones_last() {
    let mut backlog = Backlog::default();
    backlog.add_swept(record_id(1), START);
    backlog.add(record_id(2), START);
    backlog.add(record_id(3), START);
    backlog.add_swept(record_id(4), START);
    backlog.add_swept(record_id(3), START);
    assert_eq!(take_all(&mut backlog, LATER), [3, 2, 1, 4].map(record_id));
}

#[test]
fn a_finished_record_is_forgotten_unless_it_was_added_during_its_try() {
    let mut backlog = Backlog::default();
    backlog.add(record_id(1), START);
    backlog.add(record_id(2), START);
    take_all(&mut backlog, LATER);
    backlog.add(record_id(2), LATER);
    for number in [1, 2] {
        backlog.put_back(record_id(number), Tried::Finished, LATER);
    }
    backlog.add_swept(record_id(1), LATER);
    assert_eq!(take_all(&mut backlog, NOW), [2, 1].map(record_id));
}

#[test]
fn adding_a_record_again_does_not_put_its_try_off() {
    let mut backlog = Backlog::default();
    backlog.add(record_id(1), START);
    backlog.add(record_id(1), Timestamp(400));
    assert_eq!(take_all(&mut backlog, Timestamp(500)), [record_id(1)]);
}

#[test]
fn a_full_backlog_forgets_its_oldest_records() {
    let mut backlog = Backlog::default();
    for number in 0..SWEPT_CAPACITY {
        assert!(backlog.has_room_for_swept());
        backlog.add_swept(numbered(number), START);
    }
    assert!(!backlog.has_room_for_swept());

    for number in 0..2 * CAPACITY {
        backlog.add(numbered(number), START);
    }
    assert!(!backlog.has_room_for_swept());
    for number in (CAPACITY..2 * CAPACITY).rev() {
        assert_eq!(backlog.take(LATER), Some(numbered(number)));
        backlog.put_back(numbered(number), Tried::Finished, LATER);
    }
    assert_eq!(backlog.take(LATER), None);
}

#[test]
fn lookups_that_fail_go_one_at_a_time_with_growing_pauses() {
    let mut backlog = Backlog::default();
    backlog.note_lookup("/pay", false, START);
    let mut times = Vec::new();
    for now in (0..20_000).step_by(50) {
        if backlog.may_ask(record_id(1), "/pay", Timestamp(now)) {
            times.push(now);
            backlog.note_lookup("/pay", false, Timestamp(now));
        }
    }
    assert_eq!(times, [250, 500, 1000, 2000, 4000, 8000, 13_000, 18_000]);
}

#[test]
fn a_route_that_fails_holds_up_only_its_own_records_until_a_lookup_works() {
    let mut backlog = Backlog::default();
    backlog.add(record_id(1), START);
    backlog.add(record_id(2), START);
    take_all(&mut backlog, LATER);
    backlog.note_lookup("/pay", false, LATER);

    assert!(!backlog.may_ask(record_id(1), "/pay", LATER));
    backlog.put_back(record_id(1), Tried::Held, LATER);
    assert!(backlog.may_ask(record_id(2), "/refund", LATER));
    backlog.put_back(record_id(2), UNSETTLED, START);
    assert_eq!(take_all(&mut backlog, LATER), [record_id(2)]);

    backlog.note_lookup("/pay", true, LATER);
    assert_eq!(take_all(&mut backlog, LATER), [record_id(1)]);
    assert!(backlog.may_ask(record_id(1), "/pay", LATER));
}

#[test]
fn the_sweep_tries_a_record_as_its_age_doubles_and_then_at_a_steady_pace() {
    let at = |age| CLAIMED + Duration::from_secs(age);
    let ages: Vec<u64> = (1..5000)
        .filter(|age| is_swept(CLAIMED, Some(at(age - 1)), at(*age)))
        .collect();
    let expected = [
        1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 3072, 4096,
    ];
    assert_eq!(ages, expected);
    assert!(is_swept(CLAIMED, None, at(3000)));
}
