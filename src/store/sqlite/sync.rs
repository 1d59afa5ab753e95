//! Decides which of the writer's commits wait for the disk.
//!
//! A commit that holds only saves is written to the journal and not synced. A crash of the process
//! cannot undo it, and a power cut ends the process that could have repeated it. The next synced commit
//! covers it, since that syncs the whole journal.

use std::time::{Duration, Instant};

use rusqlite::{Connection, Result, ffi};

use super::schema;

/// How long a commit may stay unsynced when no other follows it.
const MAX_UNSYNCED: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Commit {
    Synced,
    Unsynced,
}

#[derive(Default)]
pub struct Syncs {
    /// When the first commit was made that no sync has covered yet.
    unsynced_since: Option<Instant>,
    /// Set when a sync has failed that was to cover earlier commits. The kernel may then never write
    /// those, and a recovery would stop at that gap and lose every commit after it.
    may_have_gap: bool,
}

impl Syncs {
    /// Call this before each transaction that may write.
    ///
    /// Only a synced commit is followed by a checkpoint, once the journal has `journal_pages`. SQLite
    /// does not report a checkpoint's failure, so that must not be the first sync of any commit.
    pub fn prepare(
        &mut self,
        connection: &Connection,
        commit: Commit,
        journal_pages: u64,
    ) -> Result<()> {
        if self.may_have_gap {
            schema::empty_journal(connection)?;
            self.may_have_gap = false;
        }
        let (synchronous, checkpoint_after) = match commit {
            Commit::Synced => ("FULL", journal_pages),
            Commit::Unsynced => ("NORMAL", 0),
        };
        connection.execute_batch(&format!(
            "PRAGMA synchronous = {synchronous}; PRAGMA wal_autocheckpoint = {checkpoint_after}"
        ))
    }

    /// Notes a commit that has changed something.
    pub fn note_commit(&mut self, commit: Commit) {
        match commit {
            Commit::Synced => self.unsynced_since = None,
            Commit::Unsynced => {
                self.unsynced_since.get_or_insert_with(Instant::now);
            }
        }
    }

    pub fn note_failure(&mut self, error: &rusqlite::Error) {
        let is_failed_sync = error.sqlite_extended_error_code() == Some(ffi::SQLITE_IOERR_FSYNC);
        self.may_have_gap |= is_failed_sync && self.unsynced_since.is_some();
    }

    pub fn is_overdue(&self) -> bool {
        self.unsynced_since
            .is_some_and(|since| since.elapsed() >= MAX_UNSYNCED)
    }
}
