//! Finds the primary, connects to it, and checks it before any call is sent.

use std::sync::Arc;

use super::address::Address;
use super::durability::SyncProof;
use super::link::Link;
use super::primary::Primary;
use super::{cluster, durability, scripts, sentinel};
use crate::config::{RedisSettings, Topology};
use crate::net::Origin;
use crate::rules::switchover::{Decision, Endpoint, SETTLING_TIME};
use crate::store::{Fault, Result, StoreError};

pub struct Connector {
    settings: Arc<RedisSettings>,
    /// The node to connect to, if this is a Cluster.
    cluster_node: Option<Address>,
    /// Where the single server's address has led so far.
    endpoint: Endpoint,
}

impl Connector {
    pub fn new(settings: Arc<RedisSettings>, cluster_node: Option<Address>) -> Self {
        Self {
            settings,
            cluster_node,
            endpoint: Endpoint::default(),
        }
    }

    pub async fn connect(&mut self) -> Result<Primary> {
        let opened = self.open().await;
        // Sentinels and a Cluster say who the primary is. A single endpoint may be out of date.
        if !matches!(self.settings.topology, Topology::Single) {
            return opened;
        }
        let primary = opened.inspect_err(|_| self.endpoint.note_failure())?;
        match self.endpoint.judge(primary.sighting()) {
            Decision::Use => Ok(primary),
            Decision::Wait => Err(may_be_replaced(primary.origin())),
        }
    }

    /// Closes a connection, and remembers its primary for the next one to be compared with.
    pub fn close(&mut self, primary: Primary) {
        self.endpoint.trust(primary.sighting().clone());
    }

    async fn open(&self) -> Result<Primary> {
        let settings = &self.settings;
        let address = self.locate_primary().await?;
        let server = match &address {
            Some(address) => address.server(settings),
            None => settings.server.clone(),
        };
        let link = Link::open(&server, settings.timeout).await?;

        durability::let_replicas_report(&link, settings).await?;
        let mut sighting = durability::inspect(&link, settings, 0).await?;
        if self.cluster_node.is_some() && durability::waits_for_replicas(settings) {
            sighting.replicas = cluster::check_replicas(&link, settings, sighting.replicas).await?;
        }
        let replicas = sighting.replicas;
        if replicas > 0 {
            durability::check_wait(&link).await?;
        }
        let sync_proof = durability::find_sync_proof(&link, settings).await?;
        scripts::load(&link).await?;

        // Ask again now that the replicas are counted. One may have been missing from that count
        // because it had just been promoted.
        if self.locate_primary().await? != address {
            return Err(Fault::Unavailable.because("the primary has just changed"));
        }
        if sync_proof == SyncProof::Missing {
            durability::warn_once_of_hidden_sync();
        }
        tracing::debug!(server = %link.origin, replicas, "connected to Redis");
        Ok(Primary::new(
            link,
            server,
            settings.clone(),
            sighting,
            sync_proof,
        ))
    }

    /// Returns the primary's address, or `None` if it is the single server of the settings.
    async fn locate_primary(&self) -> Result<Option<Address>> {
        match &self.settings.topology {
            Topology::Single => Ok(None),
            Topology::Sentinel { sentinels, primary } => {
                let address = sentinel::find_primary(sentinels, primary).await?;
                Ok(Some(address))
            }
            Topology::Cluster(_) => Ok(self.cluster_node.clone()),
        }
    }
}

fn may_be_replaced(origin: &Origin) -> StoreError {
    let seconds = SETTLING_TIME.as_secs();
    Fault::Unavailable.because(format!(
        "Redis at {origin} may no longer be the primary, since a replica may have been promoted; \
         waiting until that replica is back, or the address leads to it, or {seconds} s have passed"
    ))
}
