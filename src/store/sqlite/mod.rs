//! The embedded store: SQLite, with one writer that commits a whole batch for each sync.
//!
//! A process opens one [`Database`]. Each worker wraps it in a [`Sqlite`] of its own, and uses that
//! as a `Backend`. Reads and writes of single rows go in batches to the thread in
//! `writer`. Listings use a second connection, so that they never hold up a payment.

mod bulk;
mod connections;
mod files;
mod listing;
mod marker;
mod rows;
mod schema;
mod space;
mod stall;
mod sync;
mod transaction;
mod writer;

use std::path::Path;
use std::sync::Arc;

use rusqlite::Connection;
use tokio::sync::{RwLock, RwLockReadGuard};

pub(super) use self::bulk::Export;
use self::connections::{Connections, Reader};
pub use self::files::is_locked;
use self::transaction::{Op, Reply};
use self::writer::Writer;
use super::backend::{Write, Wrote};
use super::batch::{self, Batcher, Calls};
use super::{Access, Cursor, Entry, Fault, List, Page, Result, Row, StoreError};
use crate::rules::capacity::Usage;
use crate::rules::id::Id;
use crate::rules::marker::{ShardMarker, Standing};
use crate::rules::time::Timestamp;

/// The open database, which all threads of a process share.
pub struct Database {
    /// `None` once the store has been released.
    writer: RwLock<Option<Writer>>,
    reader: Arc<Reader>,
}

impl Database {
    pub fn open(folder: &Path, access: Access) -> Result<Self> {
        let connections = Connections::open(folder, access)?;
        let reader = connections.reader();
        let writer = Writer::start(connections, access)?;
        Ok(Self {
            writer: RwLock::new(Some(writer)),
            reader,
        })
    }

    /// Whether a transaction has been waiting for the disk for several seconds.
    pub fn is_stalled(&self) -> bool {
        let Ok(writer) = self.writer.try_read() else {
            return false;
        };
        writer.as_ref().is_some_and(Writer::is_stalled)
    }

    /// Ends the writer once its commits are done. That closes the database, and unlocks its folder.
    pub async fn release(&self) {
        self.writer.write().await.take();
    }

    async fn writer(&self) -> Result<RwLockReadGuard<'_, Writer>> {
        RwLockReadGuard::try_map(self.writer.read().await, Option::as_ref)
            .map_err(|_| Fault::Unavailable.because("the store has been released"))
    }

    async fn commit(&self, ops: Vec<Op>) -> Result<Vec<Reply>> {
        self.writer().await?.commit(ops).await
    }
}

/// One worker's handle on the database.
pub struct Sqlite {
    database: Arc<Database>,
    batcher: Batcher<Op, Result<Reply>>,
}

impl Sqlite {
    /// Spawns the task that gathers this handle's calls, on the calling thread's runtime.
    pub fn new(database: Arc<Database>) -> Self {
        let (batcher, calls) = batch::channel();
        tokio::spawn(forward_batches(calls, database.clone()));
        Self { database, batcher }
    }

    async fn read_in_background<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let database = self.database.clone();
        match tokio::task::spawn_blocking(move || database.reader.read(query)).await {
            Ok(result) => result,
            Err(task_failed) => Err(Fault::Unavailable.because(task_failed)),
        }
    }

    pub async fn read_marker(&self) -> Result<ShardMarker> {
        match self.batcher.call(Op::ReadMarker).await?? {
            Reply::ReadMarker(marker) => Ok(marker),
            _ => Err(wrong_reply()),
        }
    }

    pub async fn swap_marker(&self, expect: &Standing, new: &Standing) -> Result<bool> {
        let op = Op::SwapMarker {
            expect: expect.clone(),
            new: new.clone(),
        };
        match self.batcher.call(op).await?? {
            Reply::SwapMarker(is_applied) => Ok(is_applied),
            _ => Err(wrong_reply()),
        }
    }

    pub async fn usage(&self) -> Result<Usage> {
        self.database.writer().await?.measure().await
    }

    pub async fn get(&self, id: Id) -> Result<Option<Row>> {
        match self.batcher.call(Op::Get(id)).await?? {
            Reply::Get(row) => Ok(row),
            _ => Err(wrong_reply()),
        }
    }

    pub async fn write(&self, write: Arc<Write>) -> Result<Wrote> {
        match self.batcher.call(Op::Write(write)).await?? {
            Reply::Write(wrote) => Ok(wrote),
            _ => Err(wrong_reply()),
        }
    }

    pub async fn due(&self, list: List, until: Timestamp, after: Option<Entry>) -> Result<Page> {
        self.read_in_background(move |reader| listing::due(reader, list, until, after))
            .await
    }

    pub async fn count(&self, list: List, until: Timestamp) -> Result<u64> {
        self.read_in_background(move |reader| listing::count(reader, list, until))
            .await
    }

    pub async fn purge(&self) -> Result<()> {
        self.read_in_background(schema::empty_journal).await
    }

    pub async fn scan(&self, prefix: &[u8], from: Cursor) -> Result<(Vec<Id>, Option<Cursor>)> {
        let prefix = prefix.to_vec();
        self.read_in_background(move |reader| listing::scan(reader, &prefix, from))
            .await
    }
}

fn wrong_reply() -> StoreError {
    Fault::Uncertain.because("the store's writer replied to another operation")
}

/// Hands a worker's calls to the writer a batch at a time, because waking another thread costs
/// more than writing a row does.
async fn forward_batches(mut calls: Calls<Op, Result<Reply>>, database: Arc<Database>) {
    let mut batch = Vec::new();
    while calls.receive(&mut batch).await {
        calls.top_up(&mut batch).await;
        // A commit may run only the first of its operations.
        while !batch.is_empty() {
            let ops = batch.iter().map(|call| call.op.clone()).collect();
            match database.commit(ops).await {
                Ok(replies) => {
                    for (call, reply) in batch.drain(..replies.len()).zip(replies) {
                        call.caller.answer(Ok(reply));
                    }
                }
                Err(error) => {
                    for call in batch.drain(..) {
                        call.caller.answer(Err(error.clone()));
                    }
                }
            }
        }
    }
}
