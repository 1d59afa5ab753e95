//! Asks a Cluster which of its nodes serves each shard's slot.

use std::ops::RangeInclusive;

use futures_util::future::select_ok;
use redis::Value;

use crate::config::RedisSettings;
use crate::store::redis::address::Address;
use crate::store::redis::layout::{CLUSTER_SHARDS, hash_tag};
use crate::store::redis::link::Link;
use crate::store::{Fault, Result, StoreError};

/// Where the shards are, as one member sees it.
pub struct Placement {
    /// The primary of each shard.
    pub primaries: Vec<Address>,
    /// Every node that holds slots, including replicas.
    pub members: Vec<Address>,
}

/// Asks all members at once, and returns the first complete answer. `members` must not be empty.
pub async fn fetch(members: &[Address], settings: &RedisSettings) -> Result<Placement> {
    let mut attempts = Vec::new();
    for member in members {
        attempts.push(Box::pin(async move {
            let answer = ask(member, settings).await;
            if let Err(error) = &answer {
                tracing::debug!(%member, %error, "a member of the Redis Cluster gave no map");
            }
            answer
        }));
    }
    let (placement, _slower_attempts) = select_ok(attempts).await?;
    Ok(placement)
}

pub fn not_covered() -> StoreError {
    Fault::Unavailable.because("the Redis Cluster does not serve all of its slots")
}

async fn ask(member: &Address, settings: &RedisSettings) -> Result<Placement> {
    let link = Link::open(&member.server(settings), settings.timeout).await?;
    check_is_cluster(&link).await?;
    let entries: Vec<Vec<Value>> = link.query(redis::cmd("CLUSTER").arg("SLOTS")).await?;
    let ranges: Vec<SlotRange> = entries
        .iter()
        .filter_map(|entry| SlotRange::parse(entry, member))
        .collect();

    let mut primaries = Vec::new();
    for slot in slots_of_shards(&link).await? {
        let primary = primary_of(&slot, &ranges).ok_or_else(not_covered)?;
        primaries.push(primary.clone());
    }

    let mut members = Vec::new();
    for range in ranges {
        members.extend(range.primary);
        members.extend(range.replicas);
    }
    members.sort_unstable();
    members.dedup();
    Ok(Placement { primaries, members })
}

async fn check_is_cluster(link: &Link) -> Result<()> {
    let info: String = link.query(redis::cmd("INFO").arg("cluster")).await?;
    if info.contains("cluster_enabled:1") {
        return Ok(());
    }
    let message = format!("Redis at {} is not a Cluster; use `store.url`", link.origin);
    Err(Fault::Unfit.because(message))
}

/// Lets the server compute the slot of each shard's hash tag.
async fn slots_of_shards(link: &Link) -> Result<Vec<Value>> {
    let mut pipeline = redis::pipe();
    for shard in 0..CLUSTER_SHARDS {
        pipeline.cmd("CLUSTER").arg("KEYSLOT").arg(hash_tag(shard));
    }
    link.query_all(&pipeline).await
}

fn primary_of<'a>(slot: &Value, ranges: &'a [SlotRange]) -> Option<&'a Address> {
    let Value::Int(slot) = slot else {
        return None;
    };
    let range = ranges.iter().find(|range| range.slots.contains(slot))?;
    range.primary.as_ref()
}

/// One entry of the reply to `CLUSTER SLOTS`.
struct SlotRange {
    slots: RangeInclusive<i64>,
    /// `None` if the entry gives no usable address.
    primary: Option<Address>,
    replicas: Vec<Address>,
}

impl SlotRange {
    /// `asked` is the member that gave the reply.
    fn parse(entry: &[Value], asked: &Address) -> Option<Self> {
        let [Value::Int(first), Value::Int(last), primary, replicas @ ..] = entry else {
            return None;
        };
        let replicas = replicas.iter().filter_map(|node| parse_node(node, asked));
        Some(Self {
            slots: *first..=*last,
            primary: parse_node(primary, asked),
            replicas: replicas.collect(),
        })
    }
}

fn parse_node(node: &Value, asked: &Address) -> Option<Address> {
    let [host, Value::Int(port), ..] = node.as_sequence()? else {
        return None;
    };
    let host = match host {
        Value::BulkString(host) if !host.is_empty() => String::from_utf8(host.clone()).ok()?,
        // A node that is listed without a host is on the host that was asked.
        _ => asked.host.clone(),
    };
    let port = u16::try_from(*port).ok()?;
    Some(Address { host, port })
}
