//! The store on Redis or Valkey: a single server, one behind Sentinel, or a Cluster.
//!
//! Each worker has its own [`Redis`], and uses it as a `Backend`. In a call:
//!
//! 1. `Redis::call` picks the node (through `cluster`, if there is one), and retries.
//! 2. `node` queues the call for a task that stays connected to that node's primary.
//! 3. `primary` puts a batch of calls on one of its `links`, without waiting for earlier batches.
//! 4. `round_trip` sends that batch, which `pipeline` encodes, and waits for the replicas.
//!
//! `connector` opens each connection, with `sentinel` to find the primary and `durability` to check
//! it. redis-rs only speaks the protocol. Its own routing is not used, because a write and its
//! `WAIT` must share a connection, and a new connection must be checked before it is trusted.

mod address;
mod bulk;
mod call;
mod check;
mod cluster;
mod connector;
mod durability;
mod full_scan;
mod info;
mod layout;
mod link;
mod links;
mod listing;
mod load;
mod marker;
mod node;
mod pipeline;
mod primary;
mod round_trip;
mod scripts;
mod sentinel;

use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes};
use futures_util::future::try_join_all;
use redis::{FromRedisValue, Value};
use tokio::sync::Semaphore;

pub(super) use self::bulk::Export;
use self::call::{CallError, Op, Reply};
pub(super) use self::check::run_trial;
use self::cluster::Cluster;
use self::info::Info;
use self::layout::Layout;
use self::node::Node;
use super::backend::{Write, Wrote};
use super::{Cursor, Entry, Fault, List, Page, Result, Row, StoreError, Version};
use crate::config::{RedisSettings, Topology};
use crate::rules::capacity::Usage;
use crate::rules::id::Id;
use crate::rules::time::Timestamp;

/// The delay before each retry of a call that met a reconnect or a moving slot.
const RETRY_DELAYS: [Duration; 4] = [
    Duration::ZERO,
    Duration::from_millis(25),
    Duration::from_millis(100),
    Duration::from_millis(400),
];

/// How many rows that are known to be large are read at once, so that payments need not queue behind them.
const MAX_LARGE_READS: usize = 4;

pub struct Redis {
    layout: Layout,
    nodes: Nodes,
    large_reads: Semaphore,
}

enum Nodes {
    One(Arc<Node>),
    Cluster(Cluster),
}

impl Redis {
    /// Returns at once. Connections are opened by tasks on the calling thread's runtime.
    pub fn new(settings: Arc<RedisSettings>) -> Self {
        let layout = Layout::new(&settings);
        let nodes = match &settings.topology {
            Topology::Single | Topology::Sentinel { .. } => Nodes::One(Node::start(settings, None)),
            Topology::Cluster(_) => Nodes::Cluster(Cluster::new(settings)),
        };
        Self {
            layout,
            nodes,
            large_reads: Semaphore::new(MAX_LARGE_READS),
        }
    }

    /// Runs `op` on the node that holds `shard`, and retries after transient errors. Repeating a
    /// write is safe, because a write that finds its own version succeeds.
    ///
    /// The futures for a Cluster and for a delay are boxed, so that every request's stays small.
    async fn call(&self, shard: usize, op: Op) -> Result<Value> {
        let mut delays = RETRY_DELAYS.iter();
        let mut may_have_written = false;
        loop {
            let failure = match self.call_once(shard, op.clone()).await {
                Ok(value) if may_have_written && is_refusal_by_marker(&op, &value) => {
                    return Err(Fault::Uncertain.because("the store's marker changed in mid-write"));
                }
                Ok(value) => return Ok(value),
                Err(failure) => failure,
            };
            if failure.cause().fault == Fault::Uncertain {
                may_have_written = true;
            }
            if let CallError::Transient(error) = &failure
                && let Some(delay) = delays.next()
            {
                tracing::debug!(shard, ?delay, %error, "retrying a call to Redis");
                Box::pin(tokio::time::sleep(*delay)).await;
                continue;
            }
            // The last try may have written nothing, but that does not undo an earlier one.
            if may_have_written {
                return Err(Fault::Uncertain.because(failure.cause()));
            }
            return Err(failure.into_cause());
        }
    }

    async fn one_shard_per_node(&self) -> Result<Vec<usize>> {
        match &self.nodes {
            Nodes::One(_) => Ok(vec![0]),
            Nodes::Cluster(cluster) => cluster.one_shard_per_node().await,
        }
    }

    async fn call_once(&self, shard: usize, op: Op) -> Reply {
        match &self.nodes {
            Nodes::One(node) => node.call(op).await,
            Nodes::Cluster(cluster) => Box::pin(cluster.call(shard, op)).await,
        }
    }
}

impl Redis {
    pub fn shard(&self, id: Id) -> usize {
        self.layout.shard(id)
    }

    pub async fn usage(&self) -> Result<Option<Usage>> {
        let mut command = redis::cmd("INFO");
        command.arg("memory");
        let op = Op::Command(Arc::new(command));
        let shards = self.one_shard_per_node().await?;
        let replies =
            try_join_all(shards.iter().map(|shard| self.call(*shard, op.clone()))).await?;

        let mut usages = Vec::new();
        for reply in replies {
            let text = String::from_redis_value(reply).map_err(|_| foreign_data())?;
            usages.extend(Info::parse(&text).usage());
        }
        let fullest = usages
            .into_iter()
            .max_by_key(|usage| (usage.level(), usage.percent()));
        Ok(fullest)
    }

    pub async fn get(&self, id: Id) -> Result<Option<Row>> {
        let reply = self.call(self.layout.shard(id), Op::Get(id)).await?;
        decode_row(reply)
    }

    pub async fn write(&self, write: Arc<Write>) -> Result<Wrote> {
        let id = write.id;
        loop {
            let reply = self.call(self.shard(id), Op::Swap(write.clone())).await?;
            if let Some(writes) = scripts::writes_if_applied(&reply) {
                return Ok(Wrote::Applied { writes });
            }
            if scripts::met_other_marker(&reply) {
                return Ok(Wrote::OtherMarker);
            }
            if !scripts::met_large_row(&reply) {
                return Ok(Wrote::Conflict(decode_row(reply)?));
            }
            // The row may have changed since, into one that the write would not conflict with.
            let row = Box::pin(self.get_large(id)).await?;
            let version = row.as_ref().map(|row| row.version);
            if version != write.expect && version != Some(write.put.row.version) {
                return Ok(Wrote::Conflict(row));
            }
        }
    }

    async fn get_large(&self, id: Id) -> Result<Option<Row>> {
        // This cannot fail, since the semaphore is never closed.
        let _turn = self.large_reads.acquire().await;
        self.get(id).await
    }

    pub async fn due(&self, list: List, until: Timestamp, after: Option<Entry>) -> Result<Page> {
        listing::due(self, list, until, after).await
    }

    pub async fn count(&self, list: List, until: Timestamp) -> Result<u64> {
        listing::count(self, list, until).await
    }

    pub async fn scan(&self, prefix: &[u8], from: Cursor) -> Result<(Vec<Id>, Option<Cursor>)> {
        listing::scan(self, prefix, from).await
    }
}

/// How many markers a store with these settings has.
pub(super) fn shard_count(settings: &RedisSettings) -> usize {
    Layout::new(settings).shard_count()
}

/// Unlike a conflict, such a reply does not show whether an earlier try was applied.
fn is_refusal_by_marker(op: &Op, reply: &Value) -> bool {
    op.as_write().is_some() && scripts::met_other_marker(reply)
}

/// Decodes a key's value, which is the row's version as eight big-endian bytes and then its bytes.
fn decode_row(value: Value) -> Result<Option<Row>> {
    let mut bytes = match value {
        Value::Nil => return Ok(None),
        Value::BulkString(bytes) => Bytes::from(bytes),
        _ => return Err(foreign_data()),
    };
    let Ok(version) = bytes.try_get_u64() else {
        return Err(foreign_data());
    };
    let version = Version(version);
    Ok(Some(Row { version, bytes }))
}

fn foreign_data() -> StoreError {
    Fault::Unreadable.because(
        "Redis holds something under `store.prefix` that onceward did not write; \
         use another prefix",
    )
}
