use std::time::Duration;

use super::build::*;
use crate::rules::details::indexed_values;
use crate::rules::id::{Digest, Kind};
use crate::rules::index::{Index, IndexEntry, MAX_ENTRIES, MAX_OWNERS, Owners, RowNames};
use crate::rules::time::DAY;
use crate::rules::time::Timestamp;
use crate::rules::totals::{Counts, Totals, start_of_minute};

fn entry(record: u8, lasts: Duration) -> IndexEntry {
    IndexEntry {
        record: record_id(record),
        until: NOW + lasts,
    }
}

fn index_of(entries: &[IndexEntry]) -> Index {
    Index::default().with(entries, NOW).unwrap()
}

#[test]
fn a_rows_name_cannot_be_worked_out_without_the_salt() {
    let [ours, guessed] = [[1; 16], [0; 16]].map(|salt| RowNames { salt });
    let names = |names: RowNames| {
        [
            names.index("7"),
            names.order_timeline(order_id(7)),
            names.key_timeline(event_id(7).key_prefix()),
            names.archive(event_id(7)),
        ]
    };
    for (own, guess) in names(ours).into_iter().zip(names(guessed)) {
        assert_eq!(own.kind(), Kind::History);
        assert_ne!(own.key_prefix(), guess.key_prefix());
        assert_ne!(own.digest(), guess.digest());
    }
}

#[test]
fn a_retry_does_not_rewrite_the_index_but_an_unknown_outcome_does() {
    let index = index_of(&[entry(1, TTL)]);
    let retry = entry(1, TTL + Duration::from_secs(5));
    assert_eq!(index.with(&[retry], NOW), None);
    let longer = index.with(&[entry(1, 2 * TTL)], NOW);
    assert_eq!(longer, Some(index_of(&[entry(1, 2 * TTL)])));
}

#[test]
fn an_index_lasts_as_long_as_its_entries() {
    let index = index_of(&[entry(1, 2 * TTL), entry(2, TTL)]);
    assert_eq!(index.lifetime, 2 * TTL);
    assert_eq!(index.without(record_id(3), NOW), None);
    let erased = index.without(record_id(1), NOW);
    assert_eq!(erased, Some(index_of(&[entry(2, TTL)])));
    let later = index.with(&[entry(3, 2 * TTL)], NOW + TTL).unwrap();
    assert_eq!(later.entries, [entry(1, 2 * TTL), entry(3, 2 * TTL)]);
}

#[test]
fn a_full_index_says_that_it_has_dropped_records() {
    let entries: Vec<_> = (0..=MAX_ENTRIES).map(|n| entry(n as u8, TTL)).collect();
    assert!(!index_of(&entries[1..]).is_cut(NOW));
    let full = index_of(&entries);
    assert_eq!(full.entries, entries[1..]);
    assert!(full.is_cut(NOW));
    assert!(!full.is_cut(NOW + TTL));
}

#[test]
fn kept_values_and_the_parts_of_a_composed_order_are_indexed() {
    let keep = [("a".into(), "x".into()), ("b".into(), String::new())];
    assert_eq!(indexed_values(&keep, Some("7")), ["x"]);
    assert_eq!(indexed_values(&[], Some("acme 7")), ["acme", "7"]);
}

#[test]
fn a_client_is_written_when_it_is_new_or_close_to_being_dropped() {
    let owner = |number: usize| -> Digest { (number as u128).to_le_bytes() };
    let digests = (0..MAX_OWNERS).map(owner).collect();
    let owners = Owners { digests };
    assert_eq!(owners.with(&[owner(1)]), None);
    for seen in [MAX_OWNERS - 1, MAX_OWNERS] {
        let digests = owners.with(&[owner(seen)]).unwrap().digests;
        assert_eq!(digests[0], owner(seen));
        assert_eq!(digests[1..], owners.digests[..MAX_OWNERS - 1]);
    }
}

#[test]
fn totals_add_up_and_keep_a_day_of_minutes() {
    let counts = |executed| Counts {
        executed,
        ..Counts::default()
    };
    let totals = |minute, executed| Totals {
        since: Some(minute),
        outcomes: [("executed".into(), executed)].into(),
        minutes: [(minute, counts(executed))].into(),
    };
    let mut sum = Totals::default();
    sum.add(&totals(NOW, 1), NOW);
    sum.add(&totals(NOW, 2), NOW);
    assert_eq!(sum, totals(NOW, 3));
    sum.add(&totals(NOW + DAY, 4), NOW + DAY);
    assert_eq!(sum.since, Some(NOW));
    assert_eq!(sum.outcomes["executed"], 7);
    assert_eq!(sum.minutes, [(NOW + DAY, counts(4))].into());
}

#[test]
fn totals_are_counted_by_the_minute() {
    for (time, start) in [(119_999, 60_000), (120_000, 120_000)] {
        assert_eq!(start_of_minute(Timestamp(time)), Timestamp(start));
    }
}

#[test]
fn totals_are_empty_until_an_outcome_is_counted() {
    let mut totals = Totals::default();
    assert!(totals.is_empty());
    totals.outcomes.insert("executed".into(), 1);
    assert!(!totals.is_empty());
}
