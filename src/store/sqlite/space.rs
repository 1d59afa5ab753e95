//! Measures the room on the store's disk, and keeps some back for when the disk is full.
//!
//! SQLite appends each commit to a journal, and now and then folds that into the database. Both steps
//! need room, so on a full disk it could not even delete a row. A reserve file therefore holds what
//! the next fold will need. It is given up when a write fails, and the journal is then reused.

use std::fs::{self, OpenOptions};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use rusqlite::Connection;
use rustix::fs::{FallocateFlags, fallocate, statvfs};

use super::files::{DATABASE_FILE, JOURNAL_FILE, file_size};
use crate::rules::capacity::Usage;

const RESERVE_FILE: &str = "onceward.reserve";

/// The reserve's size in an idle store, and the step by which it grows.
const RESERVE_STEP_BYTES: u64 = 1 << 20;

/// A long journal makes writes cheaper, since a page that is written often is folded in only once. But
/// payments wait during a fold, and in a large store nearly every page of the journal is another.
const MAX_JOURNAL_BYTES: u64 = 16 << 20;
const MIN_JOURNAL_BYTES: u64 = 64 << 10;

const USUAL_PAGE_BYTES: u64 = 4096;

/// On a small disk, the journal gets one part in this many.
const JOURNAL_SHARE: u64 = 16;

#[derive(Debug, thiserror::Error)]
pub enum MeasureError {
    #[error(transparent)]
    Database(#[from] rusqlite::Error),
    #[error(transparent)]
    Disk(#[from] io::Error),
}

pub struct Space {
    folder: PathBuf,
    /// `None` until the store has been measured.
    ceilings: Option<Ceilings>,
    journal_pages: u64,
}

/// How many pages the database may grow to.
#[derive(Clone, Copy)]
struct Ceilings {
    for_new_work: u64,
    with_headroom: u64,
}

/// The sizes of a store, in bytes.
struct Sizes {
    page: u64,
    /// The database as it will be once the journal is folded in.
    database: u64,
    /// The pages of the database that hold nothing.
    reusable: u64,
    /// How much the database's file will grow by at that fold.
    unfolded: u64,
    journal: u64,
    reserve: u64,
    free_on_disk: u64,
    /// The process's limit on the size of a file.
    largest_file: u64,
}

impl Space {
    pub fn new(folder: &Path) -> Self {
        Self {
            folder: folder.to_owned(),
            ceilings: None,
            journal_pages: MAX_JOURNAL_BYTES / USUAL_PAGE_BYTES,
        }
    }

    /// Returns how full the store is, and fits the journal and the reserve to the room that there is.
    pub fn measure(
        &mut self,
        connection: &Connection,
        keeps_reserve: bool,
    ) -> Result<Usage, MeasureError> {
        let mut sizes = self.sizes(connection)?;
        self.journal_pages = sizes.journal_limit() / sizes.page;

        if keeps_reserve && let Some(bytes) = sizes.larger_reserve() {
            match self.reserve(bytes) {
                Ok(()) => sizes = self.sizes(connection)?,
                Err(error) => tracing::debug!(%error, "cannot keep room back on the store's disk"),
            }
        }
        self.ceilings = Some(sizes.ceilings());
        Ok(sizes.usage())
    }

    /// How long the journal may grow before it is folded in.
    pub fn journal_pages(&self) -> u64 {
        self.journal_pages
    }

    /// How many pages the database may have after the next transaction.
    ///
    /// A small disk can fill between two measurements. A database that had outgrown it could never
    /// fold its journal in again, so SQLite itself must refuse such a transaction.
    pub fn max_pages(&self, uses_headroom: bool) -> Option<u64> {
        let ceilings = self.ceilings?;
        if uses_headroom {
            return Some(ceilings.with_headroom);
        }
        Some(ceilings.for_new_work)
    }

    /// Call this after a write has found the disk full. Later writes can then reuse the journal.
    pub fn make_room(&self, connection: &Connection) -> rusqlite::Result<()> {
        self.release_reserve();
        connection.execute_batch("PRAGMA wal_checkpoint(RESTART)")
    }

    /// Gives the reserve up if there is too little room to open the database.
    pub fn make_room_to_open(&self) {
        if free_bytes(&self.folder).is_ok_and(|free| free < RESERVE_STEP_BYTES) {
            self.release_reserve();
        }
    }

    fn release_reserve(&self) {
        if let Err(error) = fs::remove_file(self.folder.join(RESERVE_FILE)) {
            tracing::debug!(%error, "the store has no reserve to give up");
        }
    }

    fn reserve(&self, bytes: u64) -> io::Result<()> {
        let file = OpenOptions::new()
            .create(true)
            .append(true)
            .mode(0o600)
            .open(self.folder.join(RESERVE_FILE))?;
        Ok(fallocate(&file, FallocateFlags::empty(), 0, bytes)?)
    }

    fn sizes(&self, connection: &Connection) -> Result<Sizes, MeasureError> {
        let pragma = |name| {
            let value = connection.pragma_query_value(None, name, |row| row.get::<_, i64>(0));
            value.map(i64::cast_unsigned)
        };
        let page = pragma("page_size")?.max(1);
        let database = page * pragma("page_count")?;
        let (largest_file, _) = rlimit::Resource::FSIZE.get()?;
        Ok(Sizes {
            page,
            database,
            reusable: page * pragma("freelist_count")?,
            unfolded: database.saturating_sub(file_size(&self.folder, DATABASE_FILE)),
            journal: file_size(&self.folder, JOURNAL_FILE),
            reserve: file_size(&self.folder, RESERVE_FILE),
            free_on_disk: free_bytes(&self.folder)?,
            largest_file,
        })
    }
}

impl Sizes {
    fn journal_limit(&self) -> u64 {
        let all = self.database + self.journal + self.free_on_disk;
        (all.min(self.largest_file) / JOURNAL_SHARE).clamp(MIN_JOURNAL_BYTES, MAX_JOURNAL_BYTES)
    }

    fn wanted_reserve(&self) -> u64 {
        self.unfolded.next_multiple_of(RESERVE_STEP_BYTES) + RESERVE_STEP_BYTES
    }

    /// The size that the reserve should grow to, if it should and there is room to spare.
    fn larger_reserve(&self) -> Option<u64> {
        let wanted = self.wanted_reserve();
        let growth = wanted.saturating_sub(self.reserve);
        let fits = wanted <= self.largest_file && 2 * growth + self.unfolded <= self.free_on_disk;
        (growth > 0 && fits).then_some(wanted)
    }

    fn ceilings(&self) -> Ceilings {
        let usage = self.usage();
        let for_new_work = usage.limit_bytes - usage.headroom_bytes();
        let with_reserve = usage.limit_bytes + RESERVE_STEP_BYTES;
        // SQLite takes 0 to mean that the ceiling stays as it is.
        Ceilings {
            for_new_work: (for_new_work / self.page).max(1),
            with_headroom: (with_reserve.min(self.largest_file) / self.page).max(1),
        }
    }

    /// The limit is the size that the database can reach, once the journal and the reserve have theirs.
    fn usage(&self) -> Usage {
        let journal_growth = self.journal_limit().saturating_sub(self.journal);
        let reserve_growth = self.wanted_reserve().saturating_sub(self.reserve);
        let growth = self
            .free_on_disk
            .saturating_sub(self.unfolded + journal_growth + reserve_growth);
        Usage {
            used_bytes: self.database.saturating_sub(self.reusable),
            limit_bytes: (self.database + growth).min(self.largest_file),
        }
    }
}

fn free_bytes(folder: &Path) -> io::Result<u64> {
    let disk = statvfs(folder)?;
    Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
}
