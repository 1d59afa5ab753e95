//! The one thread that writes the embedded store.
//!
//! Workers hand it batches through [`Writer::commit`]. It commits all that are waiting in one
//! transaction, and deletes expired rows in between. Dropping the [`Writer`] ends the thread.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rusqlite::Connection;

use super::connections::Connections;
use super::space::Space;
use super::stall::StallWatch;
use super::sync::{Commit, Syncs};
use super::transaction::{self, Op, Reply};
use super::{files, marker, rows};
use crate::clock::{Clock, SystemClock};
use crate::rules::capacity::Usage;
use crate::store::batch::Caller;
use crate::store::{Access, Fault, Result, StoreError};

/// Far more than are ever queued, because each worker has at most one batch under way.
const MAX_QUEUED_BATCHES: usize = 2048;

const SWEEP_INTERVAL: Duration = Duration::from_millis(100);

/// How many more rows a sweep may delete than were written since the last one. That way, expiry
/// keeps up with any load.
const EXTRA_ROWS_PER_SWEEP: usize = 500;

pub struct Writer {
    jobs: SyncSender<Job>,
    stall: Arc<StallWatch>,
    /// This must be dropped after `jobs`, because closing that queue is what ends the thread.
    _thread: JoinOnDrop,
}

enum Job {
    Commit(Batch),
    Measure(Caller<Result<Usage>>),
}

struct Batch {
    ops: Vec<Op>,
    caller: Caller<Result<Vec<Reply>>>,
}

impl Writer {
    pub fn start(connections: Connections, access: Access) -> Result<Self> {
        let (jobs, queue) = mpsc::sync_channel(MAX_QUEUED_BATCHES);
        let stall = Arc::new(StallWatch::default());
        let writer_thread = WriterThread {
            stall: stall.clone(),
            space: Space::new(connections.folder()),
            connections,
            access,
            syncs: Syncs::default(),
            rows_written_since_sweep: 0,
            last_failure: None,
        };
        let thread = std::thread::Builder::new()
            .name("store".into())
            .spawn(move || writer_thread.run(&queue))
            .map_err(|error| Fault::Unfit.because(error))?;
        Ok(Self {
            jobs,
            stall,
            _thread: JoinOnDrop(Some(thread)),
        })
    }

    pub fn is_stalled(&self) -> bool {
        self.stall.is_stalled()
    }

    /// Returns the reply to each operation, once the writes among them that need it are on disk.
    pub async fn commit(&self, ops: Vec<Op>) -> Result<Vec<Reply>> {
        self.call(|caller| Job::Commit(Batch { ops, caller })).await
    }

    pub async fn measure(&self) -> Result<Usage> {
        self.call(Job::Measure).await
    }

    async fn call<T>(&self, job: impl FnOnce(Caller<Result<T>>) -> Job) -> Result<T> {
        let (caller, reply) = Caller::new();
        if let Err(error) = self.jobs.try_send(job(caller)) {
            return Err(Fault::Unavailable.because(error));
        }
        match reply.await {
            Ok(result) => result,
            Err(_) => Err(Fault::Uncertain.because("the store's writer has stopped")),
        }
    }
}

/// Waits for the thread, which folds the journal into the database as it closes its connection.
struct JoinOnDrop(Option<JoinHandle<()>>);

impl Drop for JoinOnDrop {
    fn drop(&mut self) {
        if let Some(thread) = self.0.take()
            && thread.join().is_err()
        {
            tracing::error!("the store's writer ended with a panic");
        }
    }
}

struct WriterThread {
    stall: Arc<StallWatch>,
    connections: Connections,
    space: Space,
    syncs: Syncs,
    access: Access,
    rows_written_since_sweep: usize,
    /// The latest error since a row was last written.
    last_failure: Option<StoreError>,
}

impl WriterThread {
    fn run(mut self, queue: &Receiver<Job>) {
        let mut last_sweep = Instant::now();
        loop {
            match queue.recv_timeout(SWEEP_INTERVAL) {
                Ok(first) => self.work(std::iter::once(first).chain(queue.try_iter())),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            if self.syncs.is_overdue() {
                self.sync();
            }
            // Only a proxy sweeps. A command changes nothing that it was not asked to change.
            if self.access == Access::Serve && last_sweep.elapsed() >= SWEEP_INTERVAL {
                self.sweep();
                last_sweep = Instant::now();
            }
        }
    }

    fn work(&mut self, jobs: impl Iterator<Item = Job>) {
        // Damage was that of the earlier file.
        if self.connections.close_if_replaced() {
            self.last_failure = None;
        }
        let mut batches = Vec::new();
        for job in jobs {
            match job {
                Job::Commit(batch) => batches.push(batch),
                Job::Measure(caller) => caller.answer(self.measure()),
            }
        }
        if !batches.is_empty() {
            self.commit(batches);
        }
    }

    fn measure(&mut self) -> Result<Usage> {
        let keeps_reserve = self.access == Access::Serve;
        let usage = self
            .space
            .measure(self.connections.writer()?, keeps_reserve);
        usage.map_err(|error| Fault::Unavailable.because(error))
    }

    fn commit(&mut self, batches: Vec<Batch>) {
        let ops = batches.iter().map(|batch| batch.ops.as_slice());
        let uses_headroom = ops.clone().flatten().any(Op::uses_headroom);
        let max_pages = self.space.max_pages(uses_headroom);
        let commit = if ops.clone().flatten().any(Op::needs_sync) {
            Commit::Synced
        } else {
            Commit::Unsynced
        };
        let committed = self.with_connection(commit, |connection| {
            if let Some(pages) = max_pages {
                connection.pragma_update(None, "max_page_count", pages.cast_signed())?;
            }
            transaction::run(connection, ops)
        });
        match committed {
            Ok(replies) => {
                self.count_writes(&replies, commit);
                for (batch, own_replies) in batches.into_iter().zip(replies) {
                    batch.caller.answer(Ok(own_replies));
                }
            }
            Err(error) => {
                for batch in batches {
                    batch.caller.answer(Err(error.clone()));
                }
            }
        }
    }

    fn count_writes(&mut self, replies: &[Vec<Reply>], commit: Commit) {
        let replies = replies.iter().flatten();
        let written = replies.filter(|reply| reply.has_written_row()).count();
        self.rows_written_since_sweep += written;
        if written > 0 {
            self.syncs.note_commit(commit);
        }
        // Reads prove no recovery, because they succeed on a full disk too.
        if written > 0 && self.last_failure.is_some() {
            self.last_failure = None;
            tracing::info!("the store can be written again");
        }
    }

    /// Covers the unsynced commits with a synced one, which has to change something.
    fn sync(&mut self) {
        match self.with_connection(Commit::Synced, |connection| marker::count_write(connection)) {
            Ok(()) => self.syncs.note_commit(Commit::Synced),
            Err(error) => tracing::debug!(%error, "the latest saves are left for the next sync"),
        }
    }

    /// Deletes some of the expired rows.
    fn sweep(&mut self) {
        let limit = self.rows_written_since_sweep + EXTRA_ROWS_PER_SWEEP;
        self.rows_written_since_sweep = 0;
        let now = SystemClock.bounds().earliest;
        let failure = self.last_failure.as_ref();
        let is_disk_full = failure.is_some_and(|failure| failure.fault == Fault::Full);
        let swept = self.with_connection(Commit::Synced, |connection| {
            if is_disk_full {
                return rows::delete_expired_without_zeroing(connection, now, limit);
            }
            rows::delete_expired(connection, now, limit)
        });
        match swept {
            Ok(0) => {}
            Ok(rows) => tracing::debug!(rows, "deleted expired rows"),
            Err(error) => tracing::debug!(%error, "expired rows are left for the next sweep"),
        }
    }

    /// Runs `statements`, unless the database has been seen to be damaged. Nothing in it is trusted
    /// from then on, because a lost row would read as a new key.
    fn with_connection<T>(
        &mut self,
        commit: Commit,
        statements: impl FnOnce(&mut Connection) -> rusqlite::Result<T>,
    ) -> Result<T> {
        if let Some(failure) = &self.last_failure
            && failure.fault == Fault::Unfit
        {
            return Err(failure.clone());
        }
        let connection = self.connections.writer()?;
        let result = self.stall.watch(|| {
            self.syncs
                .prepare(connection, commit, self.space.journal_pages())?;
            statements(connection)
        });
        let error = match result {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        self.syncs.note_failure(&error);
        let error = self.record_failure(&error);
        if error.fault == Fault::Full
            && let Err(error) = self.space.make_room(self.connections.writer()?)
        {
            tracing::debug!(%error, "cannot fold the store's journal in");
            self.syncs.note_failure(&error);
        }
        Err(error)
    }

    /// Logs the first of a run of similar failures, so that a full disk does not flood the log.
    fn record_failure(&mut self, error: &rusqlite::Error) -> StoreError {
        let error = files::explain(self.connections.folder(), error);
        let last_fault = self.last_failure.as_ref().map(|failure| failure.fault);
        if last_fault != Some(error.fault) {
            tracing::error!("{error}");
        }
        self.last_failure = Some(error.clone());
        error
    }
}
