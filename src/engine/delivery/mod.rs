//! Delivers queued events, and clears the locks that lost holders have left.
//!
//! Each instance runs one [`DeliveryWorker`], and any of them may visit any order.

mod housekeeping;
mod lapsed;
mod lookahead;
mod slots;
mod visit;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::Request;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::CancellationToken;

use self::slots::Slots;
use super::{Engine, OutcomeSink};
use crate::config::{Handling, Target};
use crate::limiter::Permit;
use crate::rules::id::Id;
use crate::rules::policy::{Policy, QueuePolicy};
use crate::rules::time::Timestamp;
use crate::rules::work::Event;
use crate::store::{Entry, List, Store};
use crate::upstream::Upstream;

/// How often the store is asked for orders that are due.
const POLL: Duration = Duration::from_millis(500);

/// A stored event, turned back into a request.
pub struct Delivery<K> {
    pub request: Request<Bytes>,
    pub policy: Policy,
    pub handling: Arc<Handling>,
    pub target: Arc<Target>,
    /// Hears how the delivery went.
    pub sink: K,
}

/// What a delivery worker needs to know of the config, which a reload may change.
pub trait Endpoints: Send + Sync + 'static {
    type Sink: OutcomeSink;

    /// `None` if nothing is configured that could need a delivery worker.
    fn queue_policy(&self) -> Option<QueuePolicy>;

    /// Whether more than one endpoint can compete for deliveries.
    fn are_several(&self) -> bool;

    fn order_states(&self) -> Vec<String>;

    /// `None` if this instance does not know the event's endpoint.
    fn prepare(&self, id: Id, event: &Arc<Event>, now: Timestamp) -> Option<Delivery<Self::Sink>>;
}

pub struct DeliveryWorker<S, U, E> {
    pub engine: Arc<Engine<S, U>>,
    pub endpoints: E,
    pub stop: CancellationToken,
}

/// The visits that are under way, each in one of the slots.
struct Visits<'a> {
    tasks: JoinSet<()>,
    slots: &'a Arc<Slots>,
}

impl<S: Store, U: Upstream, E: Endpoints> DeliveryWorker<S, U, E> {
    /// Returns once `stop` is cancelled and the deliveries under way have ended.
    pub async fn run(self) {
        let worker = Arc::new(self);
        let slots = Arc::new(Slots::default());
        let mut visits = Visits {
            tasks: JoinSet::new(),
            slots: &slots,
        };
        tokio::select! {
            biased;
            () = worker.stop.cancelled() => {}
            () = worker.keep_house() => {}
            () = worker.keep_guards() => {}
            () = worker.look_ahead(&slots) => {}
            () = worker.visit_due_orders(&mut visits) => {}
        }
        while visits.tasks.join_next().await.is_some() {}
    }

    /// Pages through the orders that are due, then follows hints until it is time to look again.
    async fn visit_due_orders(self: &Arc<Self>, visits: &mut Visits<'_>) {
        let mut after = None;
        loop {
            let Some(policy) = self.endpoints.queue_policy() else {
                sleep(POLL).await;
                continue;
            };
            visits.slots.set_concurrency(policy.concurrency);
            self.start_overtakers(visits, policy);
            after = self.visit_page(visits, after, policy).await;
            if after.is_none() {
                self.follow_hints(visits, policy).await;
            }
        }
    }

    /// Returns where the next page starts, if there is one.
    async fn visit_page(
        self: &Arc<Self>,
        visits: &mut Visits<'_>,
        after: Option<Entry>,
        policy: QueuePolicy,
    ) -> Option<Entry> {
        let repository = &self.engine.repository;
        let page = match repository
            .store
            .due(List::Visits, repository.now(), after)
            .await
        {
            Ok(page) => page,
            Err(error) => {
                repository.log_error("list the orders that are due", &error);
                return None;
            }
        };
        for (_, order) in page.entries {
            self.start_visit(visits, order, policy).await;
        }
        page.next
    }

    async fn follow_hints(self: &Arc<Self>, visits: &mut Visits<'_>, policy: QueuePolicy) {
        let intake = &self.engine.shared.intake;
        let next_poll = Instant::now() + POLL;
        // A steady stream of hints would never let the timeout fire, so the time is checked too.
        while Instant::now() < next_poll {
            let Ok(order) = timeout_at(next_poll, intake.next_hint()).await else {
                return;
            };
            self.start_visit(visits, order, policy).await;
        }
    }

    /// Starts a visit as soon as there is a slot for it. Meanwhile, it starts those of
    /// endpoints that have less than their share.
    async fn start_visit(
        self: &Arc<Self>,
        visits: &mut Visits<'_>,
        order: Id,
        policy: QueuePolicy,
    ) {
        let slots = visits.slots;
        loop {
            self.start_overtakers(visits, policy);
            if let Some(permit) = slots.visits.try_acquire(1) {
                self.spawn_visit(visits, order, policy, permit);
                return;
            }
            slots.ran_out.notify_one();
            visits.changed().await;
        }
    }

    fn start_overtakers(self: &Arc<Self>, visits: &mut Visits<'_>, policy: QueuePolicy) {
        while let Some((order, permit)) = visits.slots.next_overtaker() {
            self.spawn_visit(visits, order, policy, permit);
        }
    }

    fn spawn_visit(
        self: &Arc<Self>,
        visits: &mut Visits<'_>,
        order: Id,
        policy: QueuePolicy,
        permit: Permit,
    ) {
        while visits.tasks.try_join_next().is_some() {}
        let Some(slot) = visits.slots.enter(order, permit) else {
            return;
        };
        let worker = self.clone();
        visits.tasks.spawn(async move {
            if let Err(error) = worker.visit(slot, policy).await {
                let repository = &worker.engine.repository;
                repository.log_error("work through an order's queue", &error);
            }
        });
    }
}

impl Visits<'_> {
    /// Waits until a visit has ended, or an order has been found that may overtake.
    async fn changed(&mut self) {
        tokio::select! {
            biased;
            Some(_) = self.tasks.join_next() => {}
            () = self.slots.has_found.notified() => {}
        }
    }
}
