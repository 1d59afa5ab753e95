//! What a worker asks of its pool, and how that is answered.

use std::sync::Arc;

use tokio::time::Instant;

use super::connection::Connection;
use super::exchange;
use super::failure::{Failure, Remedy};
use super::statement::{Effect, Statement};
use crate::rules::id::Id;
use crate::rules::marker::ShardMarker;
use crate::store::backend::{Write, Wrote};
use crate::store::{Row, StoreError, batch};

pub type Call = batch::Call<Queued, Result<Reply, Failure>>;

pub struct Queued {
    pub op: Op,
    /// When the first try was made.
    pub since: Instant,
}

#[derive(Clone)]
pub enum Op {
    Get(Id),
    Write(Arc<Write>),
    ReadMarker,
    /// This takes a connection for itself. The others share one in a batch.
    Statement(Arc<Statement>),
}

impl Op {
    /// A change of standing rests on what was just read, and a new connection may lead to another
    /// server. A stale primary's marker must not get its successor marked as lost.
    pub fn may_be_retried(&self) -> bool {
        !matches!(self, Self::Statement(statement) if statement.effect == Effect::WritesAlone)
    }
}

pub enum Reply {
    Row(Option<Row>),
    Wrote(Wrote),
    Marker(ShardMarker),
    Rows(Vec<tokio_postgres::Row>),
    /// Nothing was done: the batch had no room for the row, or it changed to what a write expects.
    SendAgain,
}

/// Runs the calls and answers them. Returns what went wrong, if anything did.
pub async fn serve(connection: &Connection, calls: Vec<Call>) -> Option<Failure> {
    let replies = match &calls[0].op.op {
        Op::Statement(statement) => {
            let rows = statement.run(connection).await;
            rows.map(|rows| vec![Reply::Rows(rows)])
        }
        _ => exchange::run(connection, &calls).await,
    };
    let failure = match replies {
        Ok(replies) => {
            for (call, reply) in calls.into_iter().zip(replies) {
                call.caller.answer(Ok(reply));
            }
            return None;
        }
        Err(failure) => failure,
    };
    // This comes first, so that no retry is given a connection that is as bad.
    if failure.remedy != Remedy::None {
        connection.distrust();
    }
    for call in calls {
        call.caller.answer(Err(match call.op.op {
            Op::Get(_) | Op::ReadMarker => failure.without_writes(),
            Op::Write(_) | Op::Statement(_) => failure.clone(),
        }));
    }
    Some(failure)
}

pub fn refuse(call: Call, error: &StoreError) {
    call.caller.answer(Err(Failure {
        error: error.clone(),
        remedy: Remedy::None,
    }));
}
