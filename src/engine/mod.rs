//! Runs a request: loads its record, asks the rules what follows, writes that, and acts on it.
//!
//! API calls, webhooks and queued deliveries all enter through [`Engine::run`]. The engine decides
//! nothing itself. Its clock, store and upstream are passed in, so the simulator runs it unchanged.

mod admission;
mod binding;
mod claim;
mod crowded;
mod delivery;
mod guards;
mod hops;
mod intake;
mod late;
mod linker;
mod lookup;
mod orders;
mod outlive;
mod queue;
mod run;
mod save;
mod send;
mod settler;
mod variants;
mod waiters;
mod wave;

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderName, HeaderValue, Request, Response};
use tokio::time::Instant;

pub use self::delivery::{Delivery, DeliveryWorker, Endpoints};
use self::intake::Intake;
use self::linker::Linker;
pub use self::linker::link;
pub use self::orders::{settle, tidy_order};
pub use self::outlive::OutcomeSink;
pub use self::settler::{Case, Cases, Settler, Unsettled};
use self::waiters::Waiters;
use self::wave::Wave;
use crate::clock::Throttle;
use crate::config::{Handling, Target};
use crate::limiter::{Limiter, Permit, Tenant};
use crate::request::key;
use crate::request::redirect::Address;
use crate::rules::answer::Answer;
use crate::rules::arrival::Arrival;
use crate::rules::breaker::{Lane, PROBE_PATIENCE};
use crate::rules::id::{Digest, Id, Kind};
use crate::rules::policy::Policy;
use crate::rules::record::{Done, Record};
use crate::rules::retry::Names;
use crate::rules::version::Found;
use crate::rules::work::LookupInput;
use crate::store::{Repository, Store};
use crate::upstream::{Body, Dispatcher, Services, Upstream, UpstreamHealth};

/// What became of a request, with the backend's live response where there is one.
pub type Outcome = crate::rules::outcome::Outcome<Response<Body>>;

/// Each worker thread has one, with its own connections to the store and the upstream.
pub struct Engine<S, U> {
    pub repository: Repository<S>,
    pub upstream: Dispatcher<U>,
    pub shared: Arc<Shared>,
    wave: Wave,
}

/// What the engines of one process share.
#[derive(Default)]
pub struct Shared {
    /// Requests that are being worked on, and writes that are still pending. Shutdown waits for
    /// this to reach zero.
    pub in_flight: Arc<Limiter>,
    /// Saves that no request may be waiting for. Shutdown waits for them, but they keep no request out.
    saving: Arc<Limiter>,
    /// Requests that wait for another attempt, for an order or for their upstream.
    pub waiting: Arc<Limiter>,
    /// Connections that are kept open past `give_up`, for a late answer.
    pub listening: Arc<Limiter>,
    services: Arc<Services>,
    pub unsettled: Unsettled,
    waiters: Waiters,
    intake: Intake,
    linker: Linker,
    unknown_warnings: Throttle,
}

impl Shared {
    /// Whether a request is being worked on, or a write is still to be confirmed.
    pub fn is_busy(&self) -> bool {
        // Work moves from the first count to the second, and back if its save fails.
        self.in_flight.used() > 0 || self.saving.used() > 0 || self.in_flight.used() > 0
    }

    /// How many requests are being worked on, or have a write that is still to be confirmed.
    pub fn unfinished(&self) -> usize {
        self.in_flight.used() + self.saving.used()
    }

    pub fn upstreams(&self) -> Vec<UpstreamHealth> {
        self.services.health()
    }
}

/// One request, ready to be run.
#[derive(Clone)]
pub struct Attempt {
    /// The id of the request's own record, before any redirect.
    pub first_hop: Id,
    /// The id of the record that the engine is looking at. It starts as `first_hop`.
    pub id: Id,
    pub arrival: Arrival,
    pub names: Names,
    /// A guess at what is stored under `id`. It is never trusted: each write is conditional on it, and
    /// returns what is really there. That is why a new key needs no read before its claim.
    pub found: Found<Record>,
    /// The request as the upstream is to get it.
    pub request: Request<Bytes>,
    pub policy: Policy,
    pub handling: Arc<Handling>,
    pub target: Arc<Target>,
    /// Where the breaker counts the request's failures. `None` lets it past the breaker.
    pub lane: Option<Lane>,
    /// Whose share of each limit it uses.
    pub tenant: Tenant,
    /// Its place among the process's requests, which it keeps if its client leaves.
    pub place: Option<Arc<Permit>>,
    /// Whether it has claimed its key before, and given it back unsent.
    has_claimed: bool,
    /// From when its `wait` counts.
    arrived: Instant,
    /// What the route's lookup needs of this request, if it has one.
    pub lookup: Option<Box<LookupInput>>,
    /// The header in which the upstream gets a key that is derived from `id`.
    pub send_key: Option<HeaderName>,
    /// Where the request was sent, for one that can follow a redirect.
    pub address: Option<Address>,
}

impl Attempt {
    /// An attempt that has no name but `id`, and whose record is guessed not to exist.
    pub fn new(
        id: Id,
        arrival: Arrival,
        request: Request<Bytes>,
        policy: Policy,
        handling: Arc<Handling>,
        target: Arc<Target>,
    ) -> Box<Self> {
        let endpoint = arrival.event().map_or("", |event| &event.endpoint);
        let lane = Lane::of_route(endpoint, None);
        Box::new(Self {
            first_hop: id,
            id,
            arrival,
            names: Names::default(),
            found: Found::Absent,
            request,
            policy,
            handling,
            target,
            lane: Some(lane),
            tenant: Tenant::default(),
            place: None,
            has_claimed: false,
            arrived: Instant::now(),
            lookup: None,
            send_key: None,
            address: None,
        })
    }

    /// A delivery does not wait on after a failed connection, since the queue brings it back.
    fn may_wait_for_upstream(&self) -> bool {
        let has_sender = matches!(self.arrival, Arrival::FromSender(_));
        let patience = self.policy.wait.max(PROBE_PATIENCE);
        has_sender && self.lane.is_some() && self.arrived.elapsed() < patience
    }

    /// The route's `already`, for a checkout that is known to have moved its order but left no answer.
    fn stand_in_answer(&self) -> Option<Answer> {
        let Some(Record::Done(Done { moves: Some(_), .. })) = self.found.value() else {
            return None;
        };
        self.handling.order.as_ref()?.already.clone()
    }

    /// Gives the request the derived key of the record that it now runs under.
    fn set_derived_key(&mut self) {
        if let Some(name) = &self.send_key
            && let Ok(key) = HeaderValue::try_from(key::derived(self.id))
        {
            self.request.headers_mut().insert(name, key);
        }
    }
}

impl<S: Store, U: Upstream> Engine<S, U> {
    pub fn new(repository: Repository<S>, upstream: U, shared: Arc<Shared>) -> Arc<Self> {
        Arc::new(Self {
            repository,
            upstream: Dispatcher::new(upstream, shared.services.clone()),
            shared,
            wave: Wave::default(),
        })
    }

    /// A random id, for a request that has no key but needs a record to hold its order with.
    pub fn unique_id(&self, kind: Kind) -> Id {
        let first = self.repository.new_version().0.to_le_bytes();
        let second = self.repository.new_version().0.to_le_bytes();
        Id::new(kind, &Digest::default(), [first, second])
    }
}
