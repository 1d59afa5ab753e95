//! Finds the events of other endpoints while one endpoint has every delivery slot.
//!
//! Orders are visited in the order in which they are due, so a slow endpoint's backlog would hold up
//! all that comes behind it. The look-ahead sorts what is due by endpoint, and an endpoint that has
//! less than its share of the slots overtakes the rest.

use std::time::Duration;

use quick_cache::sync::Cache;
use tokio::time::sleep;

use super::slots::Slots;
use super::{DeliveryWorker, Endpoints};
use crate::limiter::Tenant;
use crate::rules::id::Id;
use crate::rules::order::Order;
use crate::rules::record::Record;
use crate::store::{Entry, List, Result, Store};
use crate::upstream::Upstream;

/// One page of the list is read this often, which bounds the load on the store.
const LOOK_EVERY: Duration = Duration::from_millis(250);
const REMEMBERED_ORDERS: usize = 16_384;

impl<S: Store, U: Upstream, E: Endpoints> DeliveryWorker<S, U, E> {
    /// Runs for ever. It reads nothing while a slot is free, or while there is only one endpoint.
    pub(super) async fn look_ahead(&self, slots: &Slots) {
        let known = Cache::new(REMEMBERED_ORDERS);
        let mut after = None;
        // The limit is not set before the first visit.
        slots.ran_out.notified().await;
        loop {
            while !slots.visits.is_full() || !self.endpoints.are_several() {
                slots.ran_out.notified().await;
            }
            let orders = self.next_due(&mut after).await;
            for order in orders {
                match self.endpoint_of(order, &known).await {
                    Ok(Some(endpoint)) => slots.add_waiting(endpoint, order),
                    Ok(None) => {}
                    Err(error) => {
                        let repository = &self.engine.repository;
                        repository.log_error("find the endpoint of a queue", &error);
                    }
                }
            }
            sleep(LOOK_EVERY).await;
        }
    }

    /// The orders that have just got an event, and the next page of those that are due.
    async fn next_due(&self, after: &mut Option<Entry>) -> Vec<Id> {
        let repository = &self.engine.repository;
        let mut orders = self.engine.shared.intake.take_hints();
        let now = repository.now();
        match repository.store.due(List::Visits, now, *after).await {
            Ok(page) => {
                orders.extend(page.entries.iter().map(|(_, order)| *order));
                *after = page.next;
            }
            Err(error) => repository.log_error("list the orders that are due", &error),
        }
        orders
    }

    /// The endpoint of the order's oldest event. `None` if it has no event.
    async fn endpoint_of(&self, id: Id, known: &Cache<Id, Tenant>) -> Result<Option<Tenant>> {
        if let Some(endpoint) = known.get(&id) {
            return Ok(Some(endpoint));
        }
        let repository = &self.engine.repository;
        let order = repository.read::<Order>(id).await?;
        let Some(oldest) = order.value().and_then(|order| order.queue.first()) else {
            return Ok(None);
        };
        let record = repository.read::<Record>(*oldest).await?;
        let Some(queued) = record.value().and_then(Record::queued_event) else {
            return Ok(None);
        };
        let endpoint = Tenant::of(&queued.event.endpoint);
        known.insert(id, endpoint);
        Ok(Some(endpoint))
    }
}
