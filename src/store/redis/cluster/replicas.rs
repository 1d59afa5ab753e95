//! Checks that no replica of a Cluster's primary could be promoted without the coming writes.

use futures_util::future::join_all;

use crate::config::RedisSettings;
use crate::store::redis::address::Address;
use crate::store::redis::info::Info;
use crate::store::redis::link::{Link, PROBE_TIMEOUT};
use crate::store::{Fault, Result};

/// Returns how many replicas a write must reach, which is at least `in_step`. Fails if the Cluster
/// counts on more replicas than are online.
///
/// A replica that is out of step, but that no majority has declared failed, may be across a
/// partition and about to be promoted. The only exception is a replica that says itself that it is
/// still fetching its data.
pub async fn check_replicas(
    link: &Link,
    settings: &RedisSettings,
    in_step: usize,
) -> Result<usize> {
    let info: String = link.query(redis::cmd("INFO").arg("replication")).await?;
    let online = Info::parse(&info).replicas().online;
    if online == 0 {
        return Ok(in_step);
    }
    let reply: String = link.query(redis::cmd("CLUSTER").arg("NODES")).await?;
    let replicas = own_live_replicas(&reply);
    if replicas.len() <= in_step {
        return Ok(in_step);
    }

    let probes = replicas.iter().map(|node| may_be_promoted(node, settings));
    let answers = join_all(probes).await;
    let promotable = answers.into_iter().filter(|answer| *answer).count();
    if promotable <= online {
        return Ok(promotable.max(in_step));
    }
    let origin = &link.origin;
    Err(Fault::Unavailable.because(format!(
        "Redis at {origin} has {online} of its {promotable} replicas in step; \
         waiting for the Cluster to decide on the others"
    )))
}

/// Returns the replicas of the node that gave this reply, except those declared failed.
fn own_live_replicas(reply: &str) -> Vec<NodeLine<'_>> {
    let mut nodes = reply.lines().filter_map(NodeLine::parse);
    let Some(myself) = nodes.find(|node| node.has_flag("myself")) else {
        return Vec::new();
    };
    reply
        .lines()
        .filter_map(NodeLine::parse)
        .filter(|node| node.primary_id == myself.id && !node.has_flag("fail"))
        .collect()
}

/// Asks the replica itself. One that cannot be asked must be assumed to be ready.
async fn may_be_promoted(replica: &NodeLine<'_>, settings: &RedisSettings) -> bool {
    let Some(address) = replica.address() else {
        return true;
    };
    match read_info(&address, settings).await {
        Ok(reply) => !Info::parse(&reply).is_catching_up(),
        Err(error) => {
            tracing::debug!(replica = %address, %error, "cannot ask a replica for its state");
            true
        }
    }
}

async fn read_info(address: &Address, settings: &RedisSettings) -> Result<String> {
    let link = Link::open(&address.server(settings), PROBE_TIMEOUT).await?;
    link.query(&redis::cmd("INFO")).await
}

/// The first fields of a line of `CLUSTER NODES`.
struct NodeLine<'a> {
    id: &'a str,
    /// `ip:port@bus_port`, which `,hostname` may follow.
    endpoint: &'a str,
    flags: &'a str,
    primary_id: &'a str,
}

impl<'a> NodeLine<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let mut fields = line.split(' ');
        Some(Self {
            id: fields.next()?,
            endpoint: fields.next()?,
            flags: fields.next()?,
            primary_id: fields.next()?,
        })
    }

    fn has_flag(&self, flag: &str) -> bool {
        self.flags.split(',').any(|own| own == flag)
    }

    fn address(&self) -> Option<Address> {
        let (socket, rest) = self.endpoint.split_once('@')?;
        let (ip, port) = socket.rsplit_once(':')?;
        let host = match rest.split(',').nth(1) {
            Some(hostname) if !hostname.is_empty() => hostname,
            _ => ip,
        };
        Some(Address {
            host: host.to_owned(),
            port: port.parse().ok()?,
        })
    }
}
