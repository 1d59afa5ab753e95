//! What each kind of store implements. [`super::AnyStore`] makes a [`super::Store`] of it.

use std::sync::Arc;

use super::bulk;
use super::postgres::{self, Postgres};
use super::redis::{self, Redis};
use super::sqlite::{self, Sqlite};
use super::{Cursor, Entry, HandOver, List, Page, Put, Result, Row, Version};
use crate::rules::capacity::Usage;
use crate::rules::id::Id;
use crate::rules::marker::{ShardMarker, Standing};
use crate::rules::time::Timestamp;

/// A write that is applied only if both its row and its shard's marker are as expected.
///
/// It is passed on in an `Arc`, since every layer on its way keeps it for a retry.
#[derive(Clone)]
pub struct Write {
    pub id: Id,
    pub expect: Option<Version>,
    pub put: Put,
    /// The marker must meet this: see [`ShardMarker::meets`].
    pub marker: ShardMarker,
    /// Whether it may take a store past its limit. Such a write finishes work that was accepted.
    pub uses_headroom: bool,
    /// See [`super::Store::swap_with_hand_over`].
    pub hand_over: Option<HandOver>,
}

/// The result of a [`Write`].
#[derive(Debug, PartialEq, Eq)]
pub enum Wrote {
    /// The write is durable, and so is this count of writes in the shard's marker.
    Applied { writes: u64 },
    /// Nothing was written. This is the row that is there.
    Conflict(Option<Row>),
    /// Nothing was written, because the marker is not as expected.
    OtherMarker,
}

/// One thread's handle on a store. Methods with no comment are as in [`super::Store`].
pub(super) enum Backend {
    Sqlite(Sqlite),
    Redis(Redis),
    Postgres(Postgres),
}

impl Backend {
    /// Which marker covers this row.
    pub fn shard(&self, id: Id) -> usize {
        match self {
            Self::Sqlite(_) | Self::Postgres(_) => 0,
            Self::Redis(store) => store.shard(id),
        }
    }

    pub async fn read_marker(&self, shard: usize) -> Result<ShardMarker> {
        match self {
            Self::Sqlite(store) => store.read_marker().await,
            Self::Redis(store) => store.read_marker(shard).await,
            Self::Postgres(store) => store.read_marker().await,
        }
    }

    /// Replaces a marker's standing if it is `expect`, or is `new` already. Returns whether it did,
    /// once that is durable.
    pub async fn swap_marker(
        &self,
        shard: usize,
        expect: &Standing,
        new: &Standing,
    ) -> Result<bool> {
        match self {
            Self::Sqlite(store) => store.swap_marker(expect, new).await,
            Self::Redis(store) => store.swap_marker(shard, expect, new).await,
            Self::Postgres(store) => store.swap_marker(expect, new).await,
        }
    }

    /// How full the store is, or its fullest node. `None` if it cannot tell.
    pub async fn usage(&self) -> Result<Option<Usage>> {
        match self {
            Self::Sqlite(store) => store.usage().await.map(Some),
            Self::Redis(store) => store.usage().await,
            // SQL cannot show how much of the server's disk is free.
            Self::Postgres(_) => Ok(None),
        }
    }

    pub async fn get(&self, id: Id) -> Result<Option<Row>> {
        match self {
            Self::Sqlite(store) => store.get(id).await,
            Self::Redis(store) => store.get(id).await,
            Self::Postgres(store) => store.get(id).await,
        }
    }

    pub async fn write(&self, write: Arc<Write>) -> Result<Wrote> {
        match self {
            Self::Sqlite(store) => store.write(write).await,
            Self::Redis(store) => store.write(write).await,
            Self::Postgres(store) => store.write(write).await,
        }
    }

    pub async fn due(&self, list: List, until: Timestamp, after: Option<Entry>) -> Result<Page> {
        match self {
            Self::Sqlite(store) => store.due(list, until, after).await,
            Self::Redis(store) => store.due(list, until, after).await,
            Self::Postgres(store) => store.due(list, until, after).await,
        }
    }

    pub async fn count(&self, list: List, until: Timestamp) -> Result<u64> {
        match self {
            Self::Sqlite(store) => store.count(list, until).await,
            Self::Redis(store) => store.count(list, until).await,
            Self::Postgres(store) => store.count(list, until).await,
        }
    }

    pub async fn scan(&self, prefix: &[u8], from: Cursor) -> Result<(Vec<Id>, Option<Cursor>)> {
        match self {
            Self::Sqlite(store) => store.scan(prefix, from).await,
            Self::Redis(store) => store.scan(prefix, from).await,
            Self::Postgres(store) => store.scan(prefix, from).await,
        }
    }
}

/// What `onceward store copy` needs besides.
impl Backend {
    /// Starts to read every row.
    pub async fn export(&self) -> Result<Export<'_>> {
        let reader = match self {
            Self::Sqlite(store) => Reader::Sqlite(store.export().await?),
            Self::Redis(store) => Reader::Redis(store.export().await?),
            Self::Postgres(store) => Reader::Postgres(store.export().await?),
        };
        Ok(Export(reader))
    }

    /// Writes these rows durably, over whatever is there, and raises the counts in `markers`. Returns
    /// false if a shard's marker does not meet its entry. [`bulk::import_by_writes`] suits any store.
    pub async fn import(&self, rows: Vec<(Id, Put)>, markers: &mut [ShardMarker]) -> Result<bool> {
        match self {
            Self::Sqlite(store) => store.import(rows, &mut markers[0]).await,
            Self::Redis(_) | Self::Postgres(_) => bulk::import_by_writes(self, rows, markers).await,
        }
    }

    /// Deletes every row and list entry, and keeps the markers. Each deletion is conditional on
    /// `standing`. Returns false if a shard has another.
    pub async fn clear(&self, standing: &Standing) -> Result<bool> {
        match self {
            Self::Sqlite(store) => store.clear(standing).await,
            Self::Redis(store) => store.clear(standing).await,
            Self::Postgres(store) => store.clear(standing).await,
        }
    }
}

/// A page of an [`Export`] ends with the row that brings it to this size.
pub(super) const EXPORT_PAGE_BYTES: usize = 2 << 20;

/// A reading of every row of a store. Rows that are written meanwhile may be missed.
pub struct Export<'a>(Reader<'a>);

enum Reader<'a> {
    Sqlite(sqlite::Export<'a>),
    Redis(redis::Export<'a>),
    Postgres(postgres::Export<'a>),
}

impl Export<'_> {
    /// About how many rows there are, for a progress bar.
    pub fn estimated_rows(&self) -> u64 {
        match &self.0 {
            Reader::Sqlite(export) => export.estimated_rows(),
            Reader::Redis(export) => export.estimated_rows(),
            Reader::Postgres(export) => export.estimated_rows(),
        }
    }

    /// Returns some live rows, each with its remaining lifetime and its list entry. A page may be
    /// empty, and a row may come twice. `None` promises that no row was missed.
    pub async fn next_page(&mut self) -> Result<Option<Vec<(Id, Put)>>> {
        match &mut self.0 {
            Reader::Sqlite(export) => export.next_page().await,
            Reader::Redis(export) => export.next_page().await,
            Reader::Postgres(export) => export.next_page().await,
        }
    }
}
