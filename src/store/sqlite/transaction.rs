//! Runs batches of operations in one transaction, so that they share a sync.

use std::sync::Arc;

use rusqlite::{Connection, Result, TransactionBehavior};

use super::{marker, rows};
use crate::clock::{Clock, SystemClock};
use crate::rules::clock_jump::TimeBounds;
use crate::rules::id::Id;
use crate::rules::marker::{ShardMarker, Standing};
use crate::store::Row;
use crate::store::backend::{Write, Wrote};

/// A batch stops once it has read this much, so that many replays of large answers fit in memory.
const MAX_READ_BYTES: usize = 4 << 20;

#[derive(Clone)]
pub enum Op {
    Get(Id),
    Write(Arc<Write>),
    ReadMarker,
    SwapMarker { expect: Standing, new: Standing },
}

/// The reply to the operation of the same name.
pub enum Reply {
    Get(Option<Row>),
    Write(Wrote),
    ReadMarker(ShardMarker),
    SwapMarker(bool),
}

impl Op {
    pub fn uses_headroom(&self) -> bool {
        match self {
            Self::Write(write) => write.uses_headroom,
            Self::SwapMarker { .. } => true,
            Self::Get(_) | Self::ReadMarker => false,
        }
    }

    /// A save that is only to be handed over needs none. The journal has it, which a crash of the
    /// process cannot undo, and the next sync covers it.
    pub fn needs_sync(&self) -> bool {
        match self {
            Self::Write(write) => write.hand_over.is_none(),
            Self::SwapMarker { .. } => true,
            Self::Get(_) | Self::ReadMarker => false,
        }
    }

    fn writes(&self) -> bool {
        matches!(self, Self::Write(_) | Self::SwapMarker { .. })
    }
}

impl Reply {
    fn row_bytes(&self) -> usize {
        match self {
            Self::Get(Some(row)) | Self::Write(Wrote::Conflict(Some(row))) => row.bytes.len(),
            _ => 0,
        }
    }

    pub fn has_written_row(&self) -> bool {
        matches!(self, Self::Write(Wrote::Applied { .. }))
    }
}

/// Returns the reply to each operation of each batch. If any fails, none is applied.
///
/// A batch that gets fewer replies than it has operations must run the rest again.
pub fn run<'a>(
    connection: &mut Connection,
    batches: impl Iterator<Item = &'a [Op]> + Clone,
) -> Result<Vec<Vec<Reply>>> {
    // A transaction that will write takes the lock at its start. SQLite could not wait for the
    // lock later, once the transaction has read.
    let behavior = if batches.clone().flatten().any(Op::writes) {
        TransactionBehavior::Immediate
    } else {
        TransactionBehavior::Deferred
    };
    let transaction = connection.transaction_with_behavior(behavior)?;
    let now = SystemClock.bounds();
    let marker_before = marker::read(&transaction)?;
    let mut marker = marker_before.clone();

    let mut replies = Vec::new();
    for ops in batches {
        let mut own_replies = Vec::with_capacity(ops.len());
        let mut read_bytes = 0;
        for op in ops {
            let reply = apply(&transaction, op, &mut marker, now)?;
            read_bytes += reply.row_bytes();
            own_replies.push(reply);
            if read_bytes > MAX_READ_BYTES {
                break;
            }
        }
        replies.push(own_replies);
    }
    if marker != marker_before {
        marker::write(&transaction, &marker)?;
    }
    transaction.commit()?;
    Ok(replies)
}

fn apply(
    connection: &Connection,
    op: &Op,
    marker: &mut ShardMarker,
    now: TimeBounds,
) -> Result<Reply> {
    match op {
        Op::Get(id) => {
            let stored = rows::find(connection, *id, now.earliest)?;
            Ok(Reply::Get(stored.into_row()))
        }
        Op::Write(write) => Ok(Reply::Write(write_row(connection, write, marker, now)?)),
        Op::ReadMarker => Ok(Reply::ReadMarker(marker.clone())),
        Op::SwapMarker { expect, new } => {
            let is_applied = marker.standing == *expect || marker.standing == *new;
            if is_applied {
                marker.standing = new.clone();
            }
            Ok(Reply::SwapMarker(is_applied))
        }
    }
}

fn write_row(
    connection: &Connection,
    write: &Write,
    marker: &mut ShardMarker,
    now: TimeBounds,
) -> Result<Wrote> {
    if !marker.meets(&write.marker) {
        return Ok(Wrote::OtherMarker);
    }
    let stored = rows::find(connection, write.id, now.earliest)?;
    let is_expected = stored.version() == write.expect;
    let is_repeat = stored.version() == Some(write.put.row.version);
    if !is_expected && !is_repeat {
        return Ok(Wrote::Conflict(stored.into_row()));
    }
    rows::write(connection, write.id, &stored, &write.put, now.latest)?;
    marker.writes += 1;
    Ok(Wrote::Applied {
        writes: marker.writes,
    })
}
