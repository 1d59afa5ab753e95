//! The admin listener: health checks, metrics, and the console with its API.

mod api;
mod files;
mod guard;
mod listener;

use std::sync::Arc;

pub use self::listener::listen;
use crate::config::Settings;
use crate::history::Recorder;
use crate::operator::Operator;
use crate::rules::timeline::{Author, Via};
use crate::store::{AnyStore, Measured, Repository};
use crate::telemetry::{Audit, Metrics};
use crate::upstream::UpstreamHealth;

/// What the admin listener needs of the proxy that it belongs to.
pub trait Instance: Send + Sync + 'static {
    /// The settings in force, which a reload replaces.
    fn settings(&self) -> Arc<Settings>;

    fn repository(&self) -> &Repository<AnyStore>;

    fn audit(&self) -> &Audit;

    fn metrics(&self) -> &Metrics;

    fn recorder(&self) -> &Recorder;

    fn upstreams(&self) -> Vec<UpstreamHealth>;

    fn status(&self) -> Status;

    fn operator<'a>(&'a self, settings: &'a Settings) -> Operator<'a, AnyStore> {
        self.operator_for(settings, unnamed_author())
    }

    fn operator_for<'a>(&'a self, settings: &'a Settings, who: Author) -> Operator<'a, AnyStore> {
        Operator::new(self.repository(), self.audit(), &settings.order_states, who)
    }
}

/// Stands for whoever holds the admin token, and gives no name.
fn unnamed_author() -> Author {
    Author {
        name: "admin".into(),
        via: Via::Api,
    }
}

/// How one instance is doing right now.
pub struct Status {
    pub draining: bool,
    /// Whether the store has passed its check since the start.
    pub has_reached_store: bool,
    /// Whether the store answered its last probe.
    pub store_up: bool,
    /// Whether the store has lost data, and no operator has accepted that yet.
    pub store_lost: bool,
    pub store_room: Measured,
    pub in_flight: usize,
    pub requests: usize,
    pub connections: usize,
    /// Upstreams that get requests, and have no server in service.
    pub open_breakers: usize,
    pub audit_lines_dropped: u64,
}
