//! Syncs the writer's commits, which SQLite has only written to its journal.
//!
//! SQLite's own sync would also wait for the file's times to reach the disk, and could not leave out a
//! commit of saves alone. A crash of the process cannot undo such a commit, and the next sync covers it.

use std::fs::File;
use std::io;
use std::time::{Duration, Instant};

use rusqlite::Connection;

use super::schema;

/// How long a commit may stay unsynced when none follows that needs a sync.
const MAX_UNSYNCED: Duration = Duration::from_millis(100);

pub struct Journal {
    /// SQLite holds no lock on this file, so a second handle does no harm. That handle also hears of
    /// a failed sync in a checkpoint, which SQLite does not report.
    file: File,
    /// When the first commit was made that no sync has covered yet.
    unsynced_since: Option<Instant>,
    /// Set when a sync has failed. The kernel may then never write those commits, and a recovery would
    /// stop at that gap and lose every commit after it.
    may_have_gap: bool,
}

impl Journal {
    /// Takes over the syncing of `connection`. SQLite keeps the file for as long as that is open.
    pub fn take_over(connection: &Connection) -> io::Result<Self> {
        // The journal lies beside the file that SQLite has opened, which may be at the end of a link.
        let database = connection.path().ok_or(io::ErrorKind::InvalidFilename)?;
        let file = File::open(format!("{database}-wal"))?;
        connection
            .execute_batch("PRAGMA synchronous = NORMAL")
            .map_err(io::Error::other)?;
        Ok(Self {
            file,
            unsynced_since: None,
            may_have_gap: false,
        })
    }

    /// Runs `statements`. What they commit is not durable before the next [`Journal::sync`].
    pub fn run<T>(
        &mut self,
        connection: &mut Connection,
        statements: impl FnOnce(&mut Connection) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<T> {
        if self.may_have_gap {
            schema::empty_journal(connection)?;
            self.may_have_gap = false;
        }
        let changes_before = connection.total_changes();
        let result = statements(connection);
        if connection.total_changes() != changes_before {
            self.unsynced_since.get_or_insert_with(Instant::now);
        }
        result
    }

    /// Makes every commit so far durable.
    pub fn sync(&mut self) -> io::Result<()> {
        if self.unsynced_since.take().is_none() {
            return Ok(());
        }
        let synced = self.file.sync_data();
        self.may_have_gap |= synced.is_err();
        synced
    }

    pub fn is_sync_overdue(&self) -> bool {
        self.unsynced_since
            .is_some_and(|since| since.elapsed() >= MAX_UNSYNCED)
    }
}
