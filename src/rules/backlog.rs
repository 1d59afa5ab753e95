//! Which unknown outcome an instance tries to settle next, and when it tries again.
//!
//! The store's lists are the truth. A [`Backlog`] only holds the few records that are worth a try soon,
//! and whatever it forgets is found again by a sweep of those lists: see [`is_swept`].

use std::collections::BTreeMap;
use std::time::Duration;

use super::id::Id;
use super::time::Timestamp;

/// The most records that a backlog holds. Past this, the oldest are left to the sweep.
pub const CAPACITY: usize = 10_000;
/// The most records from the sweep that may wait for their try.
pub const SWEPT_CAPACITY: usize = 512;

/// The pause before the first try, in which a backend that lives can finish. It doubles with each try.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
/// These tries span two minutes. Later ones are left to the sweep.
const MAX_TRIES: u32 = 8;

/// The bounds of the pause between two lookups on a route whose lookups fail.
const SHORTEST_HOLD: Duration = Duration::from_millis(250);
const LONGEST_HOLD: Duration = Duration::from_secs(5);

/// The sweep tries a record each time that its age has doubled, and at least this often.
const LONGEST_SWEEP_PAUSE_SECONDS: u64 = 1024;

/// The records that wait for a try.
///
/// Call [`Backlog::take`] for the next one, [`Backlog::may_ask`] and [`Backlog::note_lookup`] around its
/// lookup, and [`Backlog::put_back`] at the end. The newest record that is due goes first, so that no
/// number of old ones can starve it.
#[derive(Debug, Default)]
pub struct Backlog {
    /// By rank. New records count up from 1, and those from the sweep count down from -1.
    entries: BTreeMap<i64, Entry>,
    ranks: BTreeMap<Id, i64>,
    added: i64,
    /// The routes whose last lookup failed.
    failing: BTreeMap<String, Failing>,
}

#[derive(Debug)]
struct Entry {
    id: Id,
    /// `Timestamp::MAX` during its try.
    due: Timestamp,
    tries: u32,
    /// Known once its record has been read.
    route: Option<String>,
}

#[derive(Debug)]
struct Failing {
    since: Timestamp,
    held_until: Timestamp,
}

/// How a try ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tried {
    /// The record is settled, or this instance has no way to settle it.
    Finished,
    /// No lookup was made, since those of its route are failing.
    Held,
    /// The outcome is still unknown. From `release_at`, a lookup that finds nothing will settle it.
    Unsettled { release_at: Option<Timestamp> },
}

impl Backlog {
    /// Adds a record whose outcome has just become unknown.
    pub fn add(&mut self, id: Id, now: Timestamp) {
        let mut due = now + FIRST_PAUSE;
        if let Some(earlier) = self.remove(id) {
            // A record that is being tried is tried again, since that try may have read an older state.
            due = due.min(earlier.due);
        }
        self.added += 1;
        self.insert(self.added, id, due, 0);
    }

    /// Whether the sweep may add a record.
    pub fn has_room_for_swept(&self) -> bool {
        self.entries.len() < CAPACITY && self.entries.range(..0).count() < SWEPT_CAPACITY
    }

    /// Adds a record that the sweep has found, for one try after all others.
    pub fn add_swept(&mut self, id: Id, now: Timestamp) {
        if !self.ranks.contains_key(&id) {
            self.added += 1;
            self.insert(-self.added, id, now, MAX_TRIES);
        }
    }

    /// The record to try now, if there is one.
    pub fn take(&mut self, now: Timestamp) -> Option<Id> {
        let failing = &self.failing;
        let entry = self.entries.values_mut().rev().find(|entry| {
            let failure = entry.route.as_ref().and_then(|route| failing.get(route));
            entry.due <= now && failure.is_none_or(|failure| failure.held_until <= now)
        })?;
        entry.due = Timestamp::MAX;
        Some(entry.id)
    }

    /// Whether the record `id` may be looked up now. While its route's lookups fail, one goes at a time.
    pub fn may_ask(&mut self, id: Id, route: &str, now: Timestamp) -> bool {
        if let Some(entry) = self.entry(id) {
            entry.route = Some(route.to_owned());
        }
        let Some(failure) = self.failing.get_mut(route) else {
            return true;
        };
        if now < failure.held_until {
            return false;
        }
        failure.held_until = now + now.since(failure.since).clamp(SHORTEST_HOLD, LONGEST_HOLD);
        true
    }

    /// Notes whether a lookup got a usable answer.
    pub fn note_lookup(&mut self, route: &str, worked: bool, now: Timestamp) {
        if worked {
            self.failing.remove(route);
            return;
        }
        self.failing.entry(route.to_owned()).or_insert(Failing {
            since: now,
            held_until: now + SHORTEST_HOLD,
        });
    }

    /// Ends the try of a record that was taken.
    pub fn put_back(&mut self, id: Id, tried: Tried, now: Timestamp) {
        let Some(entry) = self.entry(id) else {
            return;
        };
        // It has been added anew during its try.
        if entry.due != Timestamp::MAX {
            return;
        }
        match tried {
            Tried::Finished => {}
            Tried::Held => entry.due = now,
            Tried::Unsettled { release_at } => entry.back_off(release_at, now),
        }
        if entry.due == Timestamp::MAX {
            self.remove(id);
        }
    }

    fn entry(&mut self, id: Id) -> Option<&mut Entry> {
        self.entries.get_mut(self.ranks.get(&id)?)
    }

    fn insert(&mut self, rank: i64, id: Id, due: Timestamp, tries: u32) {
        let entry = Entry {
            id,
            due,
            tries,
            route: None,
        };
        self.entries.insert(rank, entry);
        self.ranks.insert(id, rank);
        if self.entries.len() > CAPACITY
            && let Some((_, lowest)) = self.entries.pop_first()
        {
            self.ranks.remove(&lowest.id);
        }
    }

    fn remove(&mut self, id: Id) -> Option<Entry> {
        self.entries.remove(&self.ranks.remove(&id)?)
    }
}

impl Entry {
    /// Sets the next try, if there is to be one.
    fn back_off(&mut self, release_at: Option<Timestamp>, now: Timestamp) {
        self.tries += 1;
        if self.tries < MAX_TRIES {
            self.due = now + FIRST_PAUSE * 2u32.pow(self.tries);
        }
        // The first try that can free the key gets repeats of its own, in case it fails.
        if let Some(release_at) = release_at
            && release_at <= self.due
        {
            self.due = release_at;
            self.tries = 0;
        }
    }
}

/// Whether the sweep that began at `now` tries a record that has been `listed` since then.
///
/// This gives each record a backoff that takes no memory. The first sweep has no `previous` one, and
/// tries every record.
pub fn is_swept(listed: Timestamp, previous: Option<Timestamp>, now: Timestamp) -> bool {
    previous.is_none_or(|previous| {
        sweep_period(previous.since(listed)) != sweep_period(now.since(listed))
    })
}

/// The age, in seconds, at which the pause that covers `age` began.
fn sweep_period(age: Duration) -> u64 {
    let seconds = age.as_secs();
    if seconds >= LONGEST_SWEEP_PAUSE_SECONDS {
        return seconds - seconds % LONGEST_SWEEP_PAUSE_SECONDS;
    }
    seconds.checked_ilog2().map_or(0, |power| 1 << power)
}
