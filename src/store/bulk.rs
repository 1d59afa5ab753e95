//! Reads and writes a store's rows in bulk, for `onceward store copy`.

use futures_util::future::try_join_all;

use super::backend::{Backend, Export, Write, Wrote};
use super::{AnyStore, Fault, Put, Result, StoreError};
use crate::rules::capacity::Level;
use crate::rules::id::{Id, Kind};
use crate::rules::marker::{ShardMarker, Standing};

/// Only the copy itself writes to the store, so a row conflicts at most with its own duplicates.
const MAX_CONFLICTS: usize = 16;

impl AnyStore {
    pub async fn export(&self) -> Result<Export<'_>> {
        self.backend.export().await
    }

    /// `standings` are those that this process has given the shards.
    pub fn import_under(&self, standings: &[Standing]) -> Import<'_> {
        let markers = standings.iter().map(|standing| ShardMarker {
            standing: standing.clone(),
            writes: 0,
        });
        Import {
            backend: &self.backend,
            markers: markers.collect(),
        }
    }

    /// Deletes every row, for as long as the store has this standing.
    pub async fn clear(&self, standing: &Standing) -> Result<()> {
        if !self.backend.clear(standing).await? {
            return Err(marker_changed());
        }
        Ok(())
    }
}

/// Writes rows under fixed markers. Unlike a swap, it never goes on under a marker that has changed:
/// it would fill half of an emptied store, which a proxy would then take for a whole one.
pub struct Import<'a> {
    backend: &'a Backend,
    markers: Vec<ShardMarker>,
}

impl Import<'_> {
    /// Writes these rows durably, over whatever is there.
    pub async fn write(&mut self, rows: Vec<(Id, Put)>) -> Result<()> {
        if !self.backend.import(rows, &mut self.markers).await? {
            return Err(marker_changed());
        }
        Ok(())
    }

    /// Fails if the store is so full that a proxy would refuse new keys.
    pub async fn check_room(&self) -> Result<()> {
        match self.backend.usage().await? {
            Some(usage) if usage.level() == Level::Full => {
                Err(Fault::Full.because(format!("{}% of it is used", usage.percent())))
            }
            _ => Ok(()),
        }
    }

    /// Fails if a shard has lost a write that it confirmed.
    pub async fn verify(&self) -> Result<()> {
        let reads = (0..self.markers.len()).map(|shard| self.backend.read_marker(shard));
        for (found, expected) in try_join_all(reads).await?.iter().zip(&self.markers) {
            if !found.meets(expected) {
                return Err(marker_changed());
            }
        }
        Ok(())
    }
}

/// Implements [`Backend::import`] with ordinary writes, which the backend gathers into batches.
pub(super) async fn import_by_writes(
    backend: &Backend,
    mut rows: Vec<(Id, Put)>,
    markers: &mut [ShardMarker],
) -> Result<bool> {
    // Neighbouring writes to one shard share a command.
    rows.sort_by_key(|(id, _)| backend.shard(*id));
    let shards: Vec<usize> = rows.iter().map(|(id, _)| backend.shard(*id)).collect();
    let writes = rows.into_iter().zip(&shards).map(|((id, put), shard)| {
        let write = Write {
            id,
            expect: None,
            put,
            marker: markers[*shard].clone(),
            // A full store must be able to move, which rewrites one of its own rows.
            uses_headroom: id.kind() == Kind::Meta,
            hand_over: None,
        };
        overwrite(backend, write)
    });
    // Under Tokio's budget, every write would be polled for each few that make progress.
    let counts = tokio::task::unconstrained(try_join_all(writes)).await?;

    for (shard, count) in shards.into_iter().zip(counts) {
        let Some(count) = count else {
            return Ok(false);
        };
        markers[shard].writes = markers[shard].writes.max(count);
    }
    Ok(true)
}

/// Returns the marker's new count, or `None` if the marker is not as expected.
async fn overwrite(backend: &Backend, mut write: Write) -> Result<Option<u64>> {
    for _ in 0..MAX_CONFLICTS {
        match backend.write(write.clone().into()).await? {
            Wrote::Applied { writes } => return Ok(Some(writes)),
            Wrote::OtherMarker => return Ok(None),
            Wrote::Conflict(row) => write.expect = row.map(|row| row.version),
        }
    }
    let id = write.id;
    Err(Fault::Unavailable.because(format!("another process keeps writing the row {id}")))
}

fn marker_changed() -> StoreError {
    Fault::Unavailable.because("it has lost data during the copy, or another command has taken it")
}
