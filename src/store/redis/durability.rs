//! Checks that a server will keep what it is given.
//!
//! A Redis that forgets a key causes a double charge. [`inspect`] therefore runs on every new
//! connection, and again each second while that connection lasts.

use std::collections::HashMap;
use std::sync::Once;
use std::time::Duration;

use super::info::Info;
use super::link::Link;
use crate::config::{Durability, RedisSettings, Topology};
use crate::net::Origin;
use crate::rules::switchover::Sighting;
use crate::store::{Fault, StoreError};

/// A replica reports once a second.
const FIRST_REPORT_WITHIN: Duration = Duration::from_millis(1200);

const OLDEST_MAJOR_VERSION: u32 = 7;

/// Why a server cannot be the store. Each text follows the words "Redis at HOST:PORT".
#[derive(Debug, thiserror::Error)]
enum ServerProblem {
    #[error("is older than version {OLDEST_MAJOR_VERSION}; upgrade it")]
    TooOld,
    #[error("is a Sentinel; list it in `store.sentinels`")]
    IsSentinel,
    #[error("is part of a Cluster; list it in `store.cluster`")]
    IsCluster,
    #[error("is still loading its data")]
    Loading,
    #[error(
        "does not say whether it is a primary (INFO has no `role`), so a write to it may be lost; \
         use a service that does, or for development set `durability = \"relaxed\"` in [store]"
    )]
    HidesRole,
    #[error(
        "refuses WAIT ({answer}), so nothing shows that a write has reached a replica; grant \
         `+wait` to the store's ACL user, or use a service or plan that has WAIT"
    )]
    NoWait { answer: String },
    #[error("is a read-only replica; the store must be the primary")]
    IsReplica,
    #[error(
        "may evict keys (maxmemory-policy {policy}), and a forgotten key is charged again; \
         set `maxmemory-policy noeviction`"
    )]
    MayEvict { policy: String },
    #[error(
        "would lose keys in a crash; set {fix}. For a managed Redis with a replica, set \
         `durability = \"replicated\"` in [store]; for development, `\"relaxed\"`"
    )]
    NotSynced { fix: &'static str },
    #[error(
        "has {in_step} replicas in step, and `store.replicas` needs {needed}; \
         add a replica or lower that"
    )]
    TooFewReplicas { in_step: usize, needed: usize },
}

impl ServerProblem {
    fn at(self, origin: &Origin) -> StoreError {
        let fault = match self {
            // These may pass by themselves, as during a restart or a failover.
            Self::Loading | Self::IsReplica | Self::TooFewReplicas { .. } => Fault::Unavailable,
            Self::TooOld
            | Self::IsSentinel
            | Self::IsCluster
            | Self::HidesRole
            | Self::NoWait { .. }
            | Self::MayEvict { .. }
            | Self::NotSynced { .. } => Fault::Unfit,
        };
        fault.because(format!("Redis at {origin} {self}"))
    }
}

/// Gives a replica that has just reconnected the time to report. Until it has, it looks like one that
/// is loading and would not be waited for, although it has all the data and could be promoted.
pub async fn let_replicas_report(link: &Link, settings: &RedisSettings) -> Result<(), StoreError> {
    if !waits_for_replicas(settings) {
        return Ok(());
    }
    let reply: String = link.query(&redis::cmd("INFO")).await?;
    let replicas = Info::parse(&reply).replicas();
    if replicas.in_step(settings.replicas) < replicas.online {
        tokio::time::sleep(FIRST_REPORT_WITHIN).await;
    }
    Ok(())
}

/// Checks the server, and returns who it is and how many replicas a write must reach.
///
/// `expected` is how many replicas are already known to have their data.
pub async fn inspect(
    link: &Link,
    settings: &RedisSettings,
    expected: usize,
) -> Result<Sighting, StoreError> {
    let reply: String = link.query(&redis::cmd("INFO")).await?;
    let info = Info::parse(&reply);

    check_server(&info, settings).map_err(|problem| problem.at(&link.origin))?;
    if settings.durability == Durability::Synced {
        let config = read_sync_config(link).await?;
        check_sync(&info, config).map_err(|problem| problem.at(&link.origin))?;
    }
    let replicas = replicas_to_wait_for(&info, settings, expected)
        .map_err(|problem| problem.at(&link.origin))?;
    Ok(info.sighting(replicas))
}

/// What shows that a write is on the primary's disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SyncProof {
    /// The write's own reply, since the server syncs before it replies or need not sync.
    Reply,
    /// The reply to a `WAITAOF` that follows the write.
    WaitAof,
    /// Nothing: the server hides its setting, and has no `WAITAOF`.
    Missing,
}

pub async fn find_sync_proof(
    link: &Link,
    settings: &RedisSettings,
) -> Result<SyncProof, StoreError> {
    if settings.durability != Durability::Synced || read_sync_config(link).await?.is_some() {
        return Ok(SyncProof::Reply);
    }
    // Waiting for no sync returns at once.
    let mut pipeline = redis::pipe();
    pipeline.cmd("WAITAOF").arg(0).arg(0).arg(1);
    match link.query_all(&pipeline).await?.pop() {
        Some(redis::Value::Array(_)) => Ok(SyncProof::WaitAof),
        _ => Ok(SyncProof::Missing),
    }
}

/// If such a server does lose writes, its marker stops every proxy that was running.
pub fn warn_once_of_hidden_sync() {
    static WARNING: Once = Once::new();
    WARNING.call_once(|| {
        tracing::warn!(
            "Redis denies CONFIG GET and WAITAOF; make sure yourself that it has `appendfsync always`"
        );
    });
}

/// Checks that the server has `WAIT`, which some managed services lack.
pub async fn check_wait(link: &Link) -> Result<(), StoreError> {
    // Waiting for no replica returns at once.
    let mut pipeline = redis::pipe();
    pipeline.cmd("WAIT").arg(0).arg(1);
    if let Some(redis::Value::ServerError(error)) = link.query_all(&pipeline).await?.pop()
        && matches!(error.code(), "ERR" | "NOPERM")
    {
        let answer = error.details().unwrap_or_default().trim().to_owned();
        // A primary that has just been demoted refuses it too, and that passes.
        if answer.contains("replica instances") {
            return Err(ServerProblem::IsReplica.at(&link.origin));
        }
        return Err(ServerProblem::NoWait { answer }.at(&link.origin));
    }
    Ok(())
}

fn check_server(info: &Info, settings: &RedisSettings) -> Result<(), ServerProblem> {
    if let Some(major) = info.major_version()
        && major < OLDEST_MAJOR_VERSION
    {
        return Err(ServerProblem::TooOld);
    }
    if info.mode() == Some("sentinel") {
        return Err(ServerProblem::IsSentinel);
    }
    if info.mode() == Some("cluster") && matches!(settings.topology, Topology::Single) {
        return Err(ServerProblem::IsCluster);
    }
    if info.is_loading() {
        return Err(ServerProblem::Loading);
    }
    match info.get("role") {
        Some("master") => {}
        Some(_) => return Err(ServerProblem::IsReplica),
        None if settings.durability == Durability::Relaxed => {}
        None => return Err(ServerProblem::HidesRole),
    }
    if settings.durability != Durability::Relaxed {
        check_eviction(info)?;
    }
    Ok(())
}

fn check_eviction(info: &Info) -> Result<(), ServerProblem> {
    let policy = info.get("maxmemory_policy").unwrap_or("unknown");
    let has_no_memory_limit = info.get("maxmemory") == Some("0");
    if policy == "noeviction" || has_no_memory_limit {
        return Ok(());
    }
    let policy = policy.to_owned();
    Err(ServerProblem::MayEvict { policy })
}

/// The server's settings for syncing its append-only file, by name.
type SyncConfig = HashMap<String, String>;

/// Returns `None` if `CONFIG` is denied, as it is on most managed services.
async fn read_sync_config(link: &Link) -> Result<Option<SyncConfig>, StoreError> {
    // In a pipeline, a denial comes as a reply, and so can be told from a broken connection.
    let mut pipeline = redis::pipe();
    pipeline.cmd("CONFIG").arg("GET");
    pipeline.arg("appendfsync").arg("no-appendfsync-on-rewrite");
    let Some(reply) = link.query_all(&pipeline).await?.pop() else {
        return Ok(None);
    };
    match redis::from_redis_value::<SyncConfig>(reply) {
        // Some services answer with only the settings that their users may change.
        Ok(config) => Ok(config.contains_key("appendfsync").then_some(config)),
        Err(error) => {
            tracing::debug!(server = %link.origin, %error, "cannot read Redis's sync settings");
            Ok(None)
        }
    }
}

/// Checks that every write is on disk before Redis replies.
fn check_sync(info: &Info, config: Option<SyncConfig>) -> Result<(), ServerProblem> {
    if info.get("aof_enabled") != Some("1") {
        let fix = "`appendonly yes` and `appendfsync always`";
        return Err(ServerProblem::NotSynced { fix });
    }
    let Some(config) = config else {
        return Ok(());
    };
    if let Some(value) = config.get("appendfsync")
        && value != "always"
    {
        let fix = "`appendfsync always`";
        return Err(ServerProblem::NotSynced { fix });
    }
    if let Some(value) = config.get("no-appendfsync-on-rewrite")
        && value != "no"
    {
        let fix = "`no-appendfsync-on-rewrite no`";
        return Err(ServerProblem::NotSynced { fix });
    }
    Ok(())
}

/// A write must reach every replica that is in step, and not only the configured minimum. A
/// failover promotes one of them while the others still follow the old primary, and a write that
/// only those others took would be lost.
fn replicas_to_wait_for(
    info: &Info,
    settings: &RedisSettings,
    expected: usize,
) -> Result<usize, ServerProblem> {
    let needed = settings.replicas;
    let in_step = info.replicas().in_step(expected.max(needed));
    if in_step < needed {
        return Err(ServerProblem::TooFewReplicas { in_step, needed });
    }
    if !waits_for_replicas(settings) {
        return Ok(0);
    }
    Ok(in_step)
}

pub fn waits_for_replicas(settings: &RedisSettings) -> bool {
    settings.durability != Durability::Relaxed || settings.replicas > 0
}
