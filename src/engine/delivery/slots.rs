//! Bounds a worker's visits to orders, and the deliveries that those make.
//!
//! Most of a visit is spent on the store, in finding an event and in taking it off its queue. So there
//! are more visits than deliveries, and the backend need not stand idle during those round trips.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::Notify;

use crate::limiter::{Limiter, Permit, Tenant};
use crate::rules::id::Id;

/// A visit makes about four round trips beside the two of its delivery.
const VISITS_AHEAD_PER_DELIVERY: usize = 2;
/// Each of these holds an event in memory, and is woken whenever a delivery ends.
const MAX_VISITS_AHEAD: usize = 128;

/// Further orders of an endpoint are found again by a later look.
const MAX_WAITING_PER_ENDPOINT: usize = 512;

#[derive(Default)]
pub(super) struct Slots {
    pub visits: Arc<Limiter>,
    deliveries: Arc<Limiter>,
    delivery_ended: Notify,
    /// The orders that are being visited. They may be listed as due all the while.
    visited: Mutex<HashSet<Id>>,
    /// The orders that the look-ahead has found waiting for a visit.
    waiting: Mutex<BTreeMap<Tenant, VecDeque<Id>>>,
    pub has_found: Notify,
    /// Told whenever an order has to wait for a visit.
    pub ran_out: Notify,
}

/// The place of one visit, which is the worker's only one to that order.
pub(super) struct VisitSlot {
    slots: Arc<Slots>,
    pub order: Id,
    permit: Permit,
}

/// One of `queue.concurrency`.
pub(super) struct DeliverySlot<'a> {
    slots: &'a Slots,
    permit: Permit,
}

impl Slots {
    pub fn set_concurrency(&self, concurrency: usize) {
        let ahead = MAX_VISITS_AHEAD.min(concurrency * VISITS_AHEAD_PER_DELIVERY);
        self.visits.set_limit(concurrency + ahead);
        self.deliveries.set_limit(concurrency);
    }

    /// `None` if the order is being visited already.
    pub fn enter(self: &Arc<Self>, order: Id, permit: Permit) -> Option<VisitSlot> {
        if !lock(&self.visited).insert(order) {
            return None;
        }
        Some(VisitSlot {
            slots: self.clone(),
            order,
            permit,
        })
    }

    /// An order whose endpoint has less than its share, and a permit for its visit.
    pub fn next_overtaker(&self) -> Option<(Id, Permit)> {
        for (endpoint, orders) in lock(&self.waiting).iter_mut() {
            if !orders.is_empty()
                && self.visits.is_below_share(*endpoint)
                && let Some(permit) = self.visits.try_acquire_for(*endpoint, 1)
            {
                return Some((orders.pop_front()?, permit));
            }
        }
        None
    }

    pub fn add_waiting(&self, endpoint: Tenant, order: Id) {
        let mut waiting = lock(&self.waiting);
        let orders = waiting.entry(endpoint).or_default();
        if orders.len() < MAX_WAITING_PER_ENDPOINT && !orders.contains(&order) {
            orders.push_back(order);
        }
        if self.visits.is_below_share(endpoint) {
            self.has_found.notify_one();
        }
    }
}

impl VisitSlot {
    /// Waits until `endpoint` may be sent an event. The visit counts against its share from now on.
    pub async fn wait_to_deliver(&mut self, endpoint: Tenant) -> DeliverySlot<'_> {
        self.permit.assign(endpoint);
        let slots = &*self.slots;
        loop {
            let ended = slots.delivery_ended.notified();
            if let Some(permit) = slots.deliveries.try_acquire_for(endpoint, 1) {
                return DeliverySlot { slots, permit };
            }
            ended.await;
        }
    }
}

impl Drop for VisitSlot {
    fn drop(&mut self) {
        lock(&self.slots.visited).remove(&self.order);
    }
}

impl Drop for DeliverySlot<'_> {
    /// All who wait are woken, since the endpoints' shares decide which of them is next.
    fn drop(&mut self) {
        self.permit.shrink_to(0);
        self.slots.delivery_ended.notify_waiters();
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
