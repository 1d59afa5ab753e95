//! What a node can be asked to do, and what it replies.

use std::sync::Arc;

use redis::{Cmd, Value};

use super::address::Address;
use crate::rules::id::Id;
use crate::store::backend::Write;
use crate::store::{StoreError, batch};

pub type Call = batch::Call<Op, Reply>;

pub type Reply = Result<Value, CallError>;

/// One operation. It is cloned for each try, which copies no row.
#[derive(Clone)]
pub enum Op {
    Swap(Arc<Write>),
    Get(Id),
    /// Any command whose effect need not reach the replicas.
    Command(Arc<Cmd>),
    /// A command whose reply counts only once its effect has reached the replicas.
    Durable(Arc<Cmd>),
    /// An operation that another node of a Cluster has sent here with `ASK`.
    Redirected(Arc<Op>),
}

impl Op {
    pub fn as_write(&self) -> Option<&Write> {
        match self {
            Self::Swap(write) => Some(write),
            Self::Get(_) | Self::Command(_) | Self::Durable(_) => None,
            Self::Redirected(op) => op.as_write(),
        }
    }

    pub fn must_reach_replicas(&self) -> bool {
        match self {
            Self::Swap(_) | Self::Durable(_) => true,
            Self::Get(_) | Self::Command(_) => false,
            Self::Redirected(op) => op.must_reach_replicas(),
        }
    }
}

#[derive(Clone, Debug)]
pub enum CallError {
    /// Trying again at once may help, as after a reconnect or a slot's move.
    Transient(StoreError),
    /// Trying again at once would not help, so the caller gets the error.
    Final(StoreError),
    /// The slot is moving, and this call belongs on the node that imports it. Nothing was written.
    Ask(Address, StoreError),
}

impl CallError {
    pub fn cause(&self) -> &StoreError {
        match self {
            Self::Transient(cause) | Self::Final(cause) | Self::Ask(_, cause) => cause,
        }
    }

    pub fn into_cause(self) -> StoreError {
        match self {
            Self::Transient(cause) | Self::Final(cause) | Self::Ask(_, cause) => cause,
        }
    }
}

pub fn fail_all(calls: impl IntoIterator<Item = Call>, error: &CallError) {
    for call in calls {
        call.caller.answer(Err(error.clone()));
    }
}
