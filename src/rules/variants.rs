//! One event that is sent to several URLs of one path, each in another API version.
//!
//! That is how Stripe upgrades an endpoint. The backend ignores all URLs but one, and may answer the
//! others with 200, so each [`Variant`] has to be delivered. A copy is another variant only if both
//! its version and its query differ from those of every other.
//!
//! The first variant has the event's own record, so an ordinary event writes nothing more. Each
//! further one is listed in the event's [`Roster`], and has a record beside the first. The roster is
//! needed because the first record is freed when the backend refuses it, and a further variant that
//! took it then would be delivered again.

use std::time::Duration;

use super::id::{Hasher, Id, Kind};
use super::problem::{Code, Problem};
use super::record::Record;
use super::retention::longest_life;
use super::time::Timestamp;

/// How many variants an event may have beside its first. An upgrade needs one.
const MAX_FURTHER: usize = 3;

/// Short hashes of a copy's API version, which is signed, and of its query, which is not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Variant {
    pub version: u64,
    pub query: u64,
}

/// The further variants of one event. It only grows, since a variant's place names its record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Roster {
    pub further: Vec<Variant>,
    pub lifetime: Duration,
}

/// Which record a copy belongs to.
#[derive(Debug, PartialEq, Eq)]
pub enum Placement {
    First,
    /// It is the further variant with this number, which counts from 1.
    Further(u8),
    /// It shares only its version or its query with that variant, and is never sent in its place.
    CopyOf(u8),
    /// It is a new variant. Write this roster, and place it again.
    Enlist(Roster),
    TooMany,
}

impl Variant {
    pub fn new(version: &[u8], query: &str) -> Self {
        Self {
            version: short_hash(version),
            query: short_hash(query.as_bytes()),
        }
    }

    fn overlaps(self, other: Self) -> bool {
        self.version == other.version || self.query == other.query
    }

    /// Places a copy, given the event's `first` record and a `roster` that was read after that.
    ///
    /// A reservation counts here even if it has lapsed, so that instances whose clocks differ agree.
    pub fn place(
        self,
        first: Option<&Record>,
        roster: Option<&Roster>,
        ttl: Duration,
    ) -> Placement {
        let first = first.and_then(Record::digest);
        // A record that names no variant, as those of the first release do not, may be of any.
        if let Some(first) = first
            && first.variant.is_none_or(|stored| stored.overlaps(self))
        {
            return Placement::First;
        }
        let further = roster.map_or(&[][..], |roster| &roster.further);
        for (number, listed) in (1..=u8::MAX).zip(further) {
            if *listed == self {
                return Placement::Further(number);
            }
            if listed.overlaps(self) {
                return Placement::CopyOf(number);
            }
        }
        if first.is_none() {
            return Placement::First;
        }
        if further.len() >= MAX_FURTHER {
            return Placement::TooMany;
        }
        Placement::Enlist(Roster {
            further: [further, &[self]].concat(),
            lifetime: longest_life(ttl),
        })
    }
}

impl Roster {
    /// The id of the roster of the event whose first record is `first`.
    pub fn id(first: Id) -> Id {
        Id::new(
            Kind::Guard,
            &first.digest(),
            [b"variants", &first.digest()[..]],
        )
    }
}

/// What to write over a `first` record that is free, before a further variant goes on.
///
/// A copy of that variant may have read the roster before it was listed, and be about to claim the
/// first record. This write makes that claim fail. `None` for a record that nobody can claim.
pub fn fence(first: Option<&Record>) -> Option<Record> {
    let record = first.unwrap_or(&Record::Released);
    if record.digest().is_some() {
        return None;
    }
    Some(record.clone())
}

/// The refusal for a [`Placement::CopyOf`], unless the `stored` record of that variant can answer it.
pub fn refuse_copy(stored: Option<&Record>, now: Timestamp) -> Option<Problem> {
    if stored.is_some_and(|record| record.at(now).digest().is_some()) {
        return None;
    }
    Some(Code::KeyReused.because(
        "This event has come in the same API version at another URL, or at this URL in another \
         version. That copy has yet to be delivered; send it again as it was.",
    ))
}

pub fn too_many() -> Problem {
    Code::KeyReused.because(
        "This event has come in too many API versions. Disable the endpoints that are not in use.",
    )
}

fn short_hash(bytes: &[u8]) -> u64 {
    u128::from_le_bytes(Hasher::of([bytes])) as u64
}
