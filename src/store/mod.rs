//! Where rows are kept. A store does conditional writes and decides nothing, so the rules for
//! records, orders and the queue are written once, above every kind of store.
//!
//! [`Store`] is the contract, on rows of bytes. [`Repository`] reads and writes typed values through
//! it, in the [`format`] that they are stored in. [`StoreFactory`] opens the store that the config names.

mod any;
mod backend;
mod batch;
mod bulk;
mod factory;
pub mod format;
mod hand_over;
pub mod history;
mod markers;
mod membership;
mod postgres;
pub mod redis;
mod repository;
mod room;
pub mod sqlite;
mod trial;

use std::fmt;
use std::num::ParseIntError;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

pub use self::any::AnyStore;
pub use self::backend::Export;
pub use self::bulk::Import;
pub use self::factory::{Access, StoreFactory};
pub use self::hand_over::HandOver;
pub use self::repository::{Repository, Written};
pub use self::room::Measured;
use crate::rules::id::Id;
pub use crate::rules::retention::List;
use crate::rules::time::Timestamp;
pub use crate::rules::version::Version;

/// What every kind of store promises.
pub trait Store: Send + Sync + 'static {
    fn get(&self, id: Id) -> impl Future<Output = Result<Option<Row>>> + Send;

    /// Writes `put` if the row's version is `expect`, and returns once the write is durable.
    ///
    /// A row that already has the version of `put` is written too, so repeating a write is a success.
    /// An error must say truthfully whether the write may have been applied: see [`Fault`].
    fn swap(
        &self,
        id: Id,
        expect: Option<Version>,
        put: Put,
    ) -> impl Future<Output = Result<Swap>> + Send;

    /// Makes the same write as [`Store::swap`], and tells `hand_over` as soon as the write has left
    /// this process, so that its crash can no longer hold the write back.
    ///
    /// This is for a write that nobody acts on as if it were durable. A store that dies together with
    /// the process may therefore also return before it has synced.
    fn swap_with_hand_over(
        &self,
        id: Id,
        expect: Option<Version>,
        put: Put,
        hand_over: &HandOver,
    ) -> impl Future<Output = Result<Swap>> + Send;

    /// Whether the store was at least half full when it was last measured.
    fn is_crowded(&self) -> bool {
        false
    }

    /// Whether writes are refused until someone acts, as after a loss. Reads still work.
    fn is_stopped(&self) -> bool {
        false
    }

    /// One page of the rows of `list` that are due by `until`, earliest first. `after` is the `next`
    /// of the page before.
    fn due(
        &self,
        list: List,
        until: Timestamp,
        after: Option<Entry>,
    ) -> impl Future<Output = Result<Page>> + Send;

    /// How many rows of `list` are due by `until`. Rows that have just expired may be among them.
    fn count(&self, list: List, until: Timestamp) -> impl Future<Output = Result<u64>> + Send;

    /// Some of the ids that start with `prefix`, and where to go on from. An id may come twice.
    fn scan(
        &self,
        prefix: &[u8],
        from: Cursor,
    ) -> impl Future<Output = Result<(Vec<Id>, Option<Cursor>)>> + Send;

    /// Clears the store's own files of what has been overwritten, if this kind of store can.
    fn purge(&self) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    pub version: Version,
    pub bytes: Bytes,
}

/// A row to write, and how to keep it.
#[derive(Clone, Debug)]
pub struct Put {
    pub row: Row,
    /// `None` keeps it for ever.
    pub lifetime: Option<Duration>,
    /// The index that lists it, and the time by which it is sorted there.
    pub due: Option<(List, Timestamp)>,
}

/// The result of a conditional write.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Swap {
    Applied,
    /// Nothing was written. This is the row that is there.
    Conflict(Option<Row>),
}

/// A row's place in a list.
pub type Entry = (Timestamp, Id);

#[derive(Debug, Default)]
pub struct Page {
    pub entries: Vec<Entry>,
    /// Where the next page starts. `None` on the last page.
    pub next: Option<Entry>,
}

/// How many rows one call of `due` or `scan` aims to return.
const PAGE: usize = 512;

/// Where a scan goes on from. The default is its start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cursor {
    /// Which of the store's nodes is being scanned.
    part: usize,
    position: u64,
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.part, self.position)
    }
}

impl FromStr for Cursor {
    type Err = ParseIntError;

    fn from_str(text: &str) -> std::result::Result<Self, ParseIntError> {
        let (part, position) = text.split_once('-').unwrap_or_default();
        Ok(Self {
            part: part.parse()?,
            position: position.parse()?,
        })
    }
}

pub type Result<T> = std::result::Result<T, StoreError>;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct StoreError {
    pub fault: Fault,
    message: Arc<str>,
}

/// What a failed call means for its caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Nothing was written, and waiting will not help: the store or its settings need a fix.
    Unfit,
    /// Nothing was written.
    Unavailable,
    /// Nothing was written, since there is no room for it.
    Full,
    /// Nothing was written, and nothing will be until an operator accepts that the store lost data.
    Lost,
    /// The write may have been applied, or may yet be.
    Uncertain,
    /// A row cannot be decoded. Such a row never counts as absent.
    Unreadable,
}

impl Fault {
    pub fn because(self, message: impl ToString) -> StoreError {
        StoreError {
            fault: self,
            message: message.to_string().into(),
        }
    }
}
