//! What a process knows of each upstream. It outlasts a reload that leaves the upstream as it is.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::future::join_all;
use http::HeaderValue;
use tokio::sync::{Notify, Semaphore};
use tokio::time::{Instant, timeout};

use super::Upstream;
use super::rate::Rate;
use crate::clock::Throttle;
use crate::config::Target;
use crate::net::Origin;
use crate::request::text::join;
use crate::rules::breaker::{Breaker, Health, ServerId};
use crate::rules::id::Digest;

/// A closed connection holds its port for a minute, and Linux has about 28,000 ports.
const FRESH_CONNECTIONS_PER_SECOND: u64 = 400;
/// How many connections may be opened beside claims that then turn out to be retries.
const WASTED_CONNECTIONS_PER_SECOND: u64 = 40;

/// Names are resolved anew after this long, by one request, while the others go on.
const RESOLVE_EVERY: Duration = Duration::from_secs(1);
/// Older addresses are not used at all, since they may have passed to another service.
const ADDRESSES_LAST: Duration = Duration::from_secs(5);
const MAX_ADDRESSES_PER_NAME: usize = 256;

const UNUSED_SERVICE_LASTS: Duration = Duration::from_hours(1);

/// What all of a process's workers share.
pub struct Services {
    by_target: Mutex<BTreeMap<Digest, Arc<Service>>>,
    pub(super) fresh_connections: Rate,
    pub(super) wasted_connections: Rate,
}

/// How an upstream is doing, as this process has seen it.
pub struct UpstreamHealth {
    pub name: String,
    pub health: Health,
}

pub(super) struct Service {
    /// Its URLs' origins.
    name: String,
    state: Mutex<State>,
    /// Told when a request that was held back may get through.
    pub changed: Notify,
    /// `None` without `upstream.concurrency`.
    pub slots: Option<Arc<Semaphore>>,
    pub warnings: Throttle,
    /// Held by the request that is resolving the upstream's names.
    resolving: tokio::sync::Mutex<()>,
}

pub(super) struct State {
    pub breaker: Breaker,
    /// The `Host` of the last request that was answered, and of the last one that failed or waited.
    answered_host: Option<HeaderValue>,
    pub asked_host: Option<HeaderValue>,
    addresses: Addresses,
}

enum Addresses {
    Unresolved,
    Resolved {
        at: Instant,
        /// When they were last resolved, or failed to be.
        tried: Instant,
    },
    /// Every URL holds an IP address.
    Fixed,
}

impl Default for Services {
    fn default() -> Self {
        Self {
            by_target: Mutex::default(),
            fresh_connections: Rate::per_second(FRESH_CONNECTIONS_PER_SECOND),
            wasted_connections: Rate::per_second(WASTED_CONNECTIONS_PER_SECOND),
        }
    }
}

impl Services {
    /// The upstreams that have been used lately.
    pub fn health(&self) -> Vec<UpstreamHealth> {
        let services = self.lock();
        let now = Instant::now().into_std();
        let used = services.values().filter(|service| is_in_use(service));
        used.map(|service| UpstreamHealth {
            name: service.name.clone(),
            health: service.lock().breaker.health(now),
        })
        .collect()
    }

    pub(super) fn of(&self, target: &Target) -> Arc<Service> {
        let mut services = self.lock();
        if let Some(service) = services.get(&target.id) {
            return service.clone();
        }
        services.retain(|_, service| is_in_use(service));
        let service = Arc::new(Service::new(target));
        services.insert(target.id, service.clone());
        service
    }

    pub(super) fn open_breakers(&self, targets: &BTreeSet<Digest>) -> usize {
        let now = Instant::now().into_std();
        let services = self.lock();
        let used = targets.iter().filter_map(|id| services.get(id));
        used.filter(|service| service.lock().breaker.is_open(now))
            .count()
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<Digest, Arc<Service>>> {
        self.by_target
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

fn is_in_use(service: &Arc<Service>) -> bool {
    let last_asked = Instant::from_std(service.lock().breaker.last_asked());
    Arc::strong_count(service) > 1 || last_asked.elapsed() < UNUSED_SERVICE_LASTS
}

impl Service {
    fn new(target: &Target) -> Self {
        let now = Instant::now().into_std();
        let mut state = State {
            breaker: Breaker::new(now),
            answered_host: None,
            asked_host: None,
            addresses: Addresses::Unresolved,
        };
        if let Some(servers) = fixed_servers(target) {
            state.breaker.set_servers(&servers, now);
            state.addresses = Addresses::Fixed;
        }
        Self {
            name: join(target.urls.iter().map(|url| &url.origin), ", "),
            state: Mutex::new(state),
            changed: Notify::new(),
            slots: target.concurrency.map(Semaphore::new).map(Arc::new),
            warnings: Throttle::default(),
            resolving: tokio::sync::Mutex::default(),
        }
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Resolves the upstream's names if that is due. One that goes on failing to resolve has no servers.
    pub async fn refresh_addresses(&self, upstream: &impl Upstream, target: &Target) {
        let (are_current, are_usable) = {
            let state = self.lock();
            (state.has_current_addresses(), state.has_usable_addresses())
        };
        if are_current {
            return;
        }
        let _resolving = match self.resolving.try_lock() {
            Ok(guard) => guard,
            Err(_) if are_usable => return,
            Err(_) => self.resolving.lock().await,
        };
        if self.lock().has_current_addresses() {
            return;
        }
        let origins = target.urls.iter().map(|url| &url.origin);
        let resolved = join_all(origins.map(|origin| self.resolve(upstream, origin, target))).await;
        self.lock().set_addresses(resolved);
    }

    async fn resolve(
        &self,
        upstream: &impl Upstream,
        origin: &Origin,
        target: &Target,
    ) -> Option<Vec<SocketAddr>> {
        let error = match timeout(target.connect_timeout, upstream.resolve(origin)).await {
            Ok(Ok(addresses)) => return Some(addresses),
            Ok(Err(error)) => error,
            Err(elapsed) => elapsed.into(),
        };
        if self.warnings.allows() {
            tracing::warn!("cannot connect to {origin}: {error}");
        }
        None
    }
}

impl State {
    /// A balancer must take a probe where it takes payments. A host that has worked comes first, since
    /// any client can name one that never will.
    pub fn probe_host(&self) -> Option<HeaderValue> {
        self.answered_host
            .clone()
            .or_else(|| self.asked_host.clone())
    }

    pub fn note_answered_host(&mut self, host: Option<&HeaderValue>) {
        if self.answered_host.as_ref() != host {
            // This copies the bytes, since a header shares the buffer of its whole request.
            let copy = host.map(|host| HeaderValue::from_bytes(host.as_bytes()));
            self.answered_host = copy.and_then(Result::ok);
        }
    }

    pub fn has_current_addresses(&self) -> bool {
        match self.addresses {
            Addresses::Unresolved => false,
            Addresses::Resolved { tried, .. } => tried.elapsed() < RESOLVE_EVERY,
            Addresses::Fixed => true,
        }
    }

    fn has_usable_addresses(&self) -> bool {
        matches!(self.addresses, Addresses::Resolved { at, .. } if at.elapsed() < ADDRESSES_LAST)
    }

    /// `resolved` has an entry for each URL, which is `None` if its name failed to resolve.
    fn set_addresses(&mut self, resolved: Vec<Option<Vec<SocketAddr>>>) {
        let now = Instant::now();
        // One lost query must not take a healthy upstream away.
        if resolved.contains(&None)
            && self.has_usable_addresses()
            && self.breaker.has_servers()
            && let Addresses::Resolved { tried, .. } = &mut self.addresses
        {
            *tried = now;
            return;
        }
        let mut servers = Vec::new();
        for (url, addresses) in resolved.into_iter().enumerate() {
            let addresses = addresses.into_iter().flatten().take(MAX_ADDRESSES_PER_NAME);
            servers.extend(addresses.map(|address| ServerId { url, address }));
        }
        self.breaker.set_servers(&servers, now.into_std());
        self.addresses = Addresses::Resolved {
            at: now,
            tried: now,
        };
    }
}

fn fixed_servers(target: &Target) -> Option<Vec<ServerId>> {
    let mut servers = Vec::new();
    for (place, url) in target.urls.iter().enumerate() {
        let ip: IpAddr = url.origin.host.parse().ok()?;
        servers.push(ServerId {
            url: place,
            address: SocketAddr::new(ip, url.origin.port),
        });
    }
    Some(servers)
}
