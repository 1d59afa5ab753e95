//! The store on PostgreSQL.
//!
//! A process has one [`Database`]. Each worker wraps it in a [`Postgres`] of its own, and uses that
//! as a `Backend`. In a call:
//!
//! 1. `Postgres::call` queues it, and retries after transient errors.
//! 2. `pool` gives the queued calls to an idle connection, or opens another with `connector`.
//! 3. `exchange` sends reads and writes of single rows as one call of a function, which is one
//!    round trip and one transaction. Anything else is a `statement`, in a transaction of its own.
//!
//! Nothing is kept in a session, so a pooler may give each transaction another server connection.

mod bulk;
mod call;
mod check;
mod connection;
mod connector;
mod counts;
mod database;
mod exchange;
mod expiry;
mod failure;
mod inspection;
mod listing;
mod marker;
mod pace;
mod pool;
mod schema;
mod statement;

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

pub use self::bulk::Export;
use self::call::{Op, Queued, Reply};
pub(super) use self::check::run_trial;
pub use self::database::Database;
use self::failure::{Failure, Remedy};
use self::statement::Statement;
use super::backend::{Write, Wrote};
use super::batch::Batcher;
use super::{Fault, Result, Row, StoreError};
use crate::rules::id::Id;

/// The delay before each retry of a call that met a broken connection.
const RETRY_DELAYS: [Duration; 3] = [
    Duration::ZERO,
    Duration::from_millis(25),
    Duration::from_millis(100),
];

/// One worker's handle on the database.
#[derive(Clone)]
pub struct Postgres {
    database: Arc<Database>,
    batcher: Arc<Batcher<Queued, std::result::Result<Reply, Failure>>>,
}

impl Postgres {
    /// Returns at once. Connections are opened by tasks on the calling thread's runtime.
    pub fn new(database: Arc<Database>) -> Self {
        let batcher = Arc::new(pool::start(database.clone()));
        let store = Self { database, batcher };
        expiry::start(&store);
        store
    }

    pub async fn get(&self, id: Id) -> Result<Option<Row>> {
        match self.call(Op::Get(id)).await? {
            Reply::Row(row) => Ok(row),
            _ => Err(wrong_reply()),
        }
    }

    pub async fn write(&self, write: Arc<Write>) -> Result<Wrote> {
        match self.call(Op::Write(write)).await? {
            Reply::Wrote(wrote) => Ok(wrote),
            _ => Err(wrong_reply()),
        }
    }

    async fn query(&self, statement: Statement) -> Result<Vec<tokio_postgres::Row>> {
        match self.call(Op::Statement(Arc::new(statement))).await? {
            Reply::Rows(rows) => Ok(rows),
            _ => Err(wrong_reply()),
        }
    }

    /// Runs `op`, and retries after transient errors. Repeating a write is safe, because a write
    /// that finds its own version succeeds.
    async fn call(&self, op: Op) -> Result<Reply> {
        let since = Instant::now();
        let mut delays = RETRY_DELAYS.iter();
        let mut may_have_written = false;
        loop {
            let queued = Queued {
                op: op.clone(),
                since,
            };
            let failure = match self.batcher.call(queued).await? {
                // The pool ends this loop, since it refuses a call that has waited too long.
                Ok(Reply::SendAgain) => continue,
                // Unlike a conflict, this does not show whether an earlier try was applied.
                Ok(Reply::Wrote(Wrote::OtherMarker)) if may_have_written => {
                    return Err(Fault::Uncertain.because("the store's marker changed in mid-write"));
                }
                Ok(reply) => return Ok(reply),
                Err(failure) => failure,
            };
            if failure.error.fault == Fault::Uncertain {
                may_have_written = true;
            }
            if failure.remedy == Remedy::ReconnectAndRetry
                && op.may_be_retried()
                && let Some(delay) = delays.next()
            {
                tracing::debug!(?delay, error = %failure.error, "retrying a call to PostgreSQL");
                // This is boxed, so that every request's future stays small.
                Box::pin(tokio::time::sleep(*delay)).await;
                continue;
            }
            // The last try may have written nothing, but that does not undo an earlier one.
            if may_have_written {
                return Err(Fault::Uncertain.because(failure.error));
            }
            return Err(failure.error);
        }
    }
}

fn wrong_reply() -> StoreError {
    Fault::Uncertain.because("the store replied to another operation")
}

/// For a result whose columns or values are not what the store's own statements give.
fn foreign_data<E>(_: E) -> StoreError {
    Fault::Unreadable.because(
        "the schema that `store.prefix` names holds something that onceward did not write; \
         use another prefix",
    )
}
