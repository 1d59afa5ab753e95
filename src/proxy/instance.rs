//! What the admin listener sees of the proxy.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::state::Worker;
use crate::admin::{Instance, Status};
use crate::config::Settings;
use crate::history::Recorder;
use crate::store::{AnyStore, Repository};
use crate::telemetry::{Audit, Metrics, Output};
use crate::upstream::UpstreamHealth;

pub struct RunningInstance {
    pub worker: Arc<Worker>,
    pub metrics: Arc<Metrics>,
}

impl Instance for RunningInstance {
    fn settings(&self) -> Arc<Settings> {
        self.worker.process.settings()
    }

    fn repository(&self) -> &Repository<AnyStore> {
        &self.worker.engine.repository
    }

    fn audit(&self) -> &Audit {
        &self.worker.process.audit
    }

    fn metrics(&self) -> &Metrics {
        &self.metrics
    }

    fn recorder(&self) -> &Recorder {
        &self.worker.process.recorder
    }

    fn upstreams(&self) -> Vec<UpstreamHealth> {
        self.worker.process.engines.upstreams()
    }

    fn status(&self) -> Status {
        let process = &self.worker.process;
        let settings = process.settings();
        let upstreams = settings.targets();
        Status {
            open_breakers: self.worker.engine.upstream.open_breakers(upstreams),
            draining: process.draining.load(Relaxed),
            has_reached_store: process.store.has_passed_check(),
            store_up: process.store_up.load(Relaxed) && !process.store.is_stalled(),
            store_lost: process.store.has_lost_data(),
            store_room: process.store.room(),
            in_flight: process.engines.in_flight.used(),
            requests: process.requests.used(),
            connections: process.connections.used(),
            audit_lines_dropped: process.audit_output.as_ref().map_or(0, Output::dropped),
        }
    }
}
