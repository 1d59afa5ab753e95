//! One type for every kind of store, so that the rest of the proxy is compiled once.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::backend::{Backend, Write, Wrote};
use super::markers::Markers;
use super::room::{self, Room};
use super::{Cursor, Entry, Fault, HandOver, List, Page, Put, Result, Row, Store, Swap, Version};
use crate::rules::capacity::{Level, is_created_when_full};
use crate::rules::id::{Id, Kind};
use crate::rules::marker::Standing;
use crate::rules::time::Timestamp;

/// How often one write is tried, if the store fills up or its marker changes in between.
const MAX_TRIES: usize = 4;

/// A store that takes no call before its start-up check, no write once it has lost data, and no new
/// work while it is full.
pub struct AnyStore {
    pub(super) backend: Backend,
    shared: Arc<Shared>,
}

/// What all threads of a process know about its store.
pub(super) struct Shared {
    /// Whether the store has passed its start-up check.
    pub checked: AtomicBool,
    pub markers: Markers,
    pub room: Room,
}

impl Shared {
    pub fn new(markers: Markers) -> Self {
        Self {
            checked: AtomicBool::new(false),
            markers,
            room: Room::default(),
        }
    }
}

impl AnyStore {
    pub(super) fn new(backend: Backend, shared: Arc<Shared>) -> Self {
        Self { backend, shared }
    }

    /// Finds out how full the store is. Writes go by that until the next time.
    pub async fn measure(&self) -> Result<()> {
        self.shared.room.note_usage(self.backend.usage().await?);
        Ok(())
    }

    /// Reads every shard's marker, and fails if the store must not be written to.
    pub async fn review_markers(&self) -> Result<()> {
        self.shared.markers.review(&self.backend).await
    }

    /// Reads the standing of every shard.
    pub async fn standings(&self) -> Result<Vec<Standing>> {
        self.shared.markers.standings(&self.backend).await
    }

    /// Gives every shard the standing `new`, if each still has the one that `standings` returned.
    /// This process can then write to the store, even if `new` keeps all others out.
    pub async fn mark(&self, standings: &[Standing], new: &Standing) -> Result<()> {
        self.shared
            .markers
            .take(&self.backend, standings, new)
            .await
    }

    /// Until the start-up check has passed, only the rows that it reads can be reached.
    fn backend_for(&self, kind: Kind) -> Result<&Backend> {
        if kind != Kind::Meta && !self.shared.checked.load(Ordering::Acquire) {
            let unchecked = Fault::Unavailable.because("the store has not passed its check yet");
            return Err(self.shared.markers.stop().unwrap_or(unchecked));
        }
        Ok(&self.backend)
    }

    /// A write as it would be made now.
    fn draft(
        &self,
        id: Id,
        expect: Option<Version>,
        put: Put,
        hand_over: Option<HandOver>,
    ) -> Arc<Write> {
        Arc::new(Write {
            id,
            expect,
            put,
            marker: self.shared.markers.expected(self.backend.shard(id)),
            uses_headroom: self.shared.room.measured().level == Level::Full,
            hand_over,
        })
    }

    async fn write(&self, mut write: Arc<Write>) -> Result<Swap> {
        let kind = write.id.kind();
        let backend = self.backend_for(kind)?;
        let shard = backend.shard(write.id);
        let Shared { markers, room, .. } = &*self.shared;
        let mut was_refused = false;
        for _ in 0..MAX_TRIES {
            // The check that ends a stop writes the store's own rows.
            if kind != Kind::Meta
                && let Some(stop) = markers.stop()
            {
                return Err(stop);
            }
            if write.uses_headroom
                && write.expect.is_none()
                && !is_created_when_full(kind)
                && let Some(conflict) =
                    Box::pin(self.refuse_new_row(write.id, write.put.row.version)).await?
            {
                return Ok(conflict);
            }

            match backend.write(write.clone()).await {
                Ok(Wrote::Applied { writes }) => {
                    markers.confirm(shard, &write.marker.standing, writes);
                    return Ok(Swap::Applied);
                }
                Ok(Wrote::Conflict(row)) => return Ok(Swap::Conflict(row)),
                Ok(Wrote::OtherMarker) => {
                    Box::pin(markers.review_refusal(backend, shard, &write.marker)).await?;
                }
                Err(error) if error.fault == Fault::Full && !was_refused => {
                    room.note_refusal();
                    was_refused = true;
                }
                Err(error) => return Err(error),
            }
            let next = Arc::make_mut(&mut write);
            next.marker = markers.expected(shard);
            next.uses_headroom = was_refused || room.measured().level == Level::Full;
        }
        Err(Fault::Unavailable.because("the store's marker keeps changing"))
    }

    /// What a full store makes of a write that would add a row. A row that is there is still
    /// returned, so that a retry is replayed. `None` for a repeat, which adds nothing.
    async fn refuse_new_row(&self, id: Id, version: Version) -> Result<Option<Swap>> {
        match self.backend.get(id).await? {
            None => Err(room::full()),
            Some(row) if row.version == version => Ok(None),
            Some(row) => Ok(Some(Swap::Conflict(Some(row)))),
        }
    }
}

impl Store for AnyStore {
    async fn get(&self, id: Id) -> Result<Option<Row>> {
        self.backend_for(id.kind())?.get(id).await
    }

    fn swap(
        &self,
        id: Id,
        expect: Option<Version>,
        put: Put,
    ) -> impl Future<Output = Result<Swap>> + Send {
        self.write(self.draft(id, expect, put, None))
    }

    fn swap_with_hand_over(
        &self,
        id: Id,
        expect: Option<Version>,
        put: Put,
        hand_over: &HandOver,
    ) -> impl Future<Output = Result<Swap>> + Send {
        self.write(self.draft(id, expect, put, Some(hand_over.clone())))
    }

    fn is_crowded(&self) -> bool {
        self.shared.room.measured().level >= Level::Crowded
    }

    fn is_stopped(&self) -> bool {
        self.shared.markers.stop().is_some()
    }

    async fn due(&self, list: List, until: Timestamp, after: Option<Entry>) -> Result<Page> {
        self.backend_for(list.kind())?.due(list, until, after).await
    }

    async fn count(&self, list: List, until: Timestamp) -> Result<u64> {
        self.backend_for(list.kind())?.count(list, until).await
    }

    async fn purge(&self) -> Result<()> {
        if let Backend::Sqlite(store) = &self.backend {
            return store.purge().await;
        }
        Ok(())
    }

    async fn scan(&self, prefix: &[u8], from: Cursor) -> Result<(Vec<Id>, Option<Cursor>)> {
        self.backend.scan(prefix, from).await
    }
}
