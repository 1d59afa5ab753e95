//! What requests share: the process's limits and outputs, the config in force, and each worker's engine.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use arc_swap::{ArcSwap, ArcSwapOption};
use quick_cache::sync::Cache;
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::identity::Identity;
use super::retries::RetryLimiter;
use crate::config::Settings;
use crate::engine::{self, Engine};
use crate::history::Recorder;
use crate::limiter::Limiter;
use crate::providers::signature::Certificate;
use crate::request::naming::KnownRules;
use crate::rules::descriptors::{Capacity, Demand};
use crate::store::history::{self, Occasion};
use crate::store::{AnyStore, StoreFactory};
use crate::telemetry::{Audit, Meter, Metrics, Output};
use crate::upstream::{Closes, Pool, PoolLimits};

/// How long a refresh of the rules waits for its turn. After that, the rules that are known stay.
const REFRESH_WAIT: Duration = Duration::from_secs(2);

/// How many webhook senders' certificates are cached. A sender has one or two in use at a time.
const CACHED_CERTIFICATES: usize = 256;

/// What all of a proxy's workers share.
pub struct Process {
    pub config: ArcSwap<ActiveConfig>,
    pub store: StoreFactory,
    pub engines: Arc<engine::Shared>,
    pub connections: Arc<Limiter>,
    /// Upgraded connections. They count against `limits.connections`, but shutdown does not wait for them.
    pub tunnels: Arc<Limiter>,
    /// Requests of every kind, from their head until the last byte of their answer.
    pub requests: Arc<Limiter>,
    /// Requests that may yet need the store.
    pub store_users: Arc<Limiter>,
    /// The bytes of request bodies that are held whole.
    pub bodies: Arc<Limiter>,
    pub pool_limits: PoolLimits,
    pub retries: RetryLimiter,
    closes: Arc<Closes>,
    /// `None` if there is no admin listener to read them from.
    pub metrics: Option<Arc<Metrics>>,
    pub recorder: Recorder,
    pub audit: Audit,
    pub audit_output: Option<Output>,
    pub store_up: AtomicBool,
    pub draining: AtomicBool,
}

/// What a reload replaces. A request keeps the one that it started with.
pub struct ActiveConfig {
    pub settings: Arc<Settings>,
    pub identity: Identity,
    /// `None` until the store has been reached.
    pub known_rules: ArcSwapOption<KnownRules>,
    /// Held while `known_rules` is refreshed, since refreshes that ran together would fight over one row.
    refreshing: Mutex<()>,
    /// One for each of `settings.webhooks`.
    pub webhook_meters: Vec<Arc<Meter>>,
    /// One for each of `settings.routes.all()`.
    pub route_meters: Vec<Arc<Meter>>,
    /// Webhook senders' certificates, by URL.
    pub certificates: Cache<String, Arc<Certificate>>,
}

/// One thread's part of the proxy. Its connections live on that thread's runtime.
pub struct Worker {
    pub process: Arc<Process>,
    pub engine: Arc<Engine<AnyStore, Pool>>,
}

impl Process {
    pub fn new(
        settings: Settings,
        store: StoreFactory,
        known: Option<Arc<KnownRules>>,
    ) -> Arc<Self> {
        let metrics = settings.admin.listen.is_some().then(Arc::default);
        let audit_output = settings.log.audit.then(|| Output::start(std::io::stdout()));
        let audit = match &audit_output {
            Some(output) => Audit::new(output, settings.log.is_json(&std::io::stdout())),
            None => Audit::default(),
        };
        let process = Self {
            config: ArcSwap::from_pointee(ActiveConfig::new(settings, known, &metrics)),
            store_up: AtomicBool::new(store.has_passed_check()),
            store,
            engines: Arc::default(),
            connections: Arc::default(),
            tunnels: Arc::default(),
            requests: Arc::default(),
            store_users: Arc::default(),
            bodies: Arc::default(),
            pool_limits: PoolLimits::default(),
            retries: RetryLimiter::default(),
            closes: Arc::default(),
            metrics,
            recorder: Recorder::default(),
            audit,
            audit_output,
            draining: AtomicBool::new(false),
        };
        process.set_limits(&process.settings());
        Arc::new(process)
    }

    pub fn settings(&self) -> Arc<Settings> {
        self.config.load().settings.clone()
    }

    pub fn replace_settings(&self, settings: Settings, known: Option<Arc<KnownRules>>) {
        self.set_limits(&settings);
        self.config
            .store(Arc::new(ActiveConfig::new(settings, known, &self.metrics)));
    }

    fn set_limits(&self, settings: &Settings) {
        let limits = &settings.limits;
        let capacity = capacity(settings);
        if capacity.connections < limits.connections {
            tracing::info!(
                "the limit on open files allows {} of the {} `limits.connections`; raise `ulimit -n` for more",
                capacity.connections,
                limits.connections
            );
        }
        self.connections.set_limit(capacity.connections);
        self.requests.set_limit(capacity.requests);
        self.engines.in_flight.set_limit(limits.in_flight);
        self.engines.listening.set_limit(capacity.late_answers);
        self.engines.waiting.set_limit(limits.waiters);
        self.bodies.set_limit(limits.buffered);
        let pools = &self.pool_limits;
        pools.connections.set_limit(capacity.upstream_connections);
        pools.answers.set_limit(limits.buffered_answers());
    }
}

/// What the process's file descriptors allow under these settings.
pub fn capacity(settings: &Settings) -> Capacity {
    // Where the system does not tell, only the config limits connections.
    let open_files = rlimit::Resource::NOFILE.get_soft().unwrap_or(u64::MAX);
    let demand = Demand {
        open_files: usize::try_from(open_files).unwrap_or(usize::MAX),
        workers: settings.server.workers,
        connections: settings.limits.connections,
        in_flight: settings.limits.in_flight,
    };
    demand.capacity()
}

impl ActiveConfig {
    fn new(
        settings: Settings,
        known: Option<Arc<KnownRules>>,
        metrics: &Option<Arc<Metrics>>,
    ) -> Self {
        warn_of_unvouched_ids(&settings);
        let webhooks = settings
            .webhooks
            .iter()
            .map(|endpoint| endpoint.pattern.text());
        let routes = settings.routes.all().map(|rule| rule.label());
        Self {
            identity: Identity::new(settings.client.clone()),
            webhook_meters: meters(webhooks, metrics),
            route_meters: meters(routes, metrics),
            certificates: Cache::new(CACHED_CERTIFICATES),
            known_rules: ArcSwapOption::new(known),
            refreshing: Mutex::new(()),
            settings: Arc::new(settings),
        }
    }

    /// Tells the store that these rules are still in use, and learns which others are.
    pub async fn refresh_rules(&self, worker: &Worker) {
        let repository = &worker.engine.repository;
        let Ok(_turn) = timeout(REFRESH_WAIT, self.refreshing.lock()).await else {
            return;
        };
        let earlier = self.known_rules.load_full();
        let known = earlier.as_ref().map(|earlier| earlier.generation);
        let salt = earlier.map(|earlier| earlier.salt);
        match history::register(
            repository,
            &self.settings,
            Occasion::Refresh { known },
            salt,
        )
        .await
        {
            Ok(known) => self.known_rules.store(Some(Arc::new(known))),
            Err(error) => repository.log_error("read which rules are in use", &error),
        }
    }
}

fn warn_of_unvouched_ids(settings: &Settings) {
    for endpoint in &settings.webhooks {
        if endpoint.has_unvouched_id {
            tracing::warn!(
                webhook = endpoint.name,
                "the signature does not cover `id`, so an event whose body changes between attempts \
                 is delivered again; set `trust_id = true` if that can happen, and `false` if not"
            );
        }
    }
}

fn meters<'a>(
    names: impl Iterator<Item = &'a str>,
    metrics: &Option<Arc<Metrics>>,
) -> Vec<Arc<Meter>> {
    names
        .map(|name| Arc::new(Meter::new(name, metrics.clone())))
        .collect()
}

impl Worker {
    /// Call this on the runtime that the worker is to run on.
    pub fn start(process: &Arc<Process>) -> Arc<Self> {
        let repository = process.store.repository();
        let pool = Pool::start(process.closes.clone(), process.pool_limits.clone());
        Arc::new(Self {
            process: process.clone(),
            engine: Engine::new(repository, pool, process.engines.clone()),
        })
    }
}
