//! One visit to an order: a round through its queue, in which each event that is due gets a try.

use std::sync::Arc;

use super::slots::{DeliverySlot, VisitSlot};
use super::{DeliveryWorker, Endpoints};
use crate::engine::orders::{Checked, check_lock};
use crate::engine::{Attempt, Outcome, OutcomeSink};
use crate::limiter::Tenant;
use crate::rules::arrival::Arrival;
use crate::rules::id::Id;
use crate::rules::order::Order;
use crate::rules::policy::QueuePolicy;
use crate::rules::problem::Code;
use crate::rules::queue::{self, LEASE, SOON};
use crate::rules::record::Record;
use crate::rules::round::{Entry, Next, Round};
use crate::rules::version::Found;
use crate::rules::work::QueuedEvent;
use crate::store::{Result, Store, Written};
use crate::telemetry::trace;
use crate::upstream::Upstream;

/// What a look at an order leads to.
struct Plan {
    /// The order with its finished events taken off. With nothing to deliver, its next visit is set.
    order: Order,
    deliver: Option<DueEvent>,
}

struct DueEvent {
    id: Id,
    found: Found<Record>,
    queued: QueuedEvent,
}

#[derive(PartialEq, Eq)]
enum Delivered {
    Tried,
    /// Another worker came first, and it reports the delivery.
    ByAnother,
}

impl Plan {
    fn without_delivery(order: Order) -> Self {
        Self {
            order,
            deliver: None,
        }
    }
}

impl<S: Store, U: Upstream, E: Endpoints> DeliveryWorker<S, U, E> {
    pub(super) async fn visit(&self, mut slot: VisitSlot, policy: QueuePolicy) -> Result<()> {
        let repository = &self.engine.repository;
        let id = slot.order;
        let mut found = repository.read::<Order>(id).await?;
        let mut round = Round::default();
        // An order that is written often would never get its turn, if each conflict meant a new wait.
        let mut kept_slot = None;
        while let Some(order) = found.value() {
            // After a delivery, the order is not due only because of this visit's own lease.
            if !round.has_tried_any() && !order.is_due(repository.now()) {
                break;
            }
            let Plan { order, deliver } = self.plan(id, order.clone(), &mut round).await?;
            let Some(event) = deliver else {
                match repository.write(id, found.version(), &order).await? {
                    Written::As(_) => break,
                    Written::Conflict(current) => found = current,
                }
                round.start_again();
                continue;
            };

            let endpoint = Tenant::of(&event.queued.event.endpoint);
            let delivery_slot = match kept_slot.take() {
                Some(kept) => kept,
                None => {
                    let waiting = slot.wait_to_deliver(endpoint);
                    let Some(freed) = self.stop.run_until_cancelled(waiting).await else {
                        break;
                    };
                    freed
                }
            };
            // An event that names no order has nothing to keep its place among, and its claim keeps
            // other workers away. For any other, this write shows that the plan still holds.
            let has_order = event.queued.event.summary.order.is_some();
            if has_order {
                let leased = order.with_visit(repository.now() + LEASE);
                if let Written::Conflict(current) =
                    repository.write(id, found.version(), &leased).await?
                {
                    found = current;
                    kept_slot = Some(delivery_slot);
                    round.start_again();
                    continue;
                }
            }
            round.note_try(event.id);
            let delivered = self.deliver(event, policy, delivery_slot).await?;
            if has_order {
                found = repository.read(id).await?;
            } else if delivered == Delivered::ByAnother {
                break;
            }
        }
        Ok(())
    }

    async fn plan(&self, queue_id: Id, stored: Order, round: &mut Round) -> Result<Plan> {
        let repository = &self.engine.repository;
        let states = self.endpoints.order_states();
        let mut order = match check_lock(repository, queue_id, stored.clone(), &states).await? {
            Checked::Free(order) => order,
            Checked::Held { until } => {
                let order = stored.revisited_while_held(until, repository.now());
                return Ok(Plan::without_delivery(order));
            }
        };
        let mut blocked_until = None;
        while blocked_until.is_none()
            && let Some(id) = round.next_event(&order)
        {
            let found = repository.read::<Record>(id).await?;
            let now = repository.now();
            let record = found.value();
            let entry = Entry {
                queue_id,
                id,
                record,
            };
            match round.look(&order, &entry, &states, now) {
                Next::Deliver(_) if self.stop.is_cancelled() => blocked_until = Some(now + SOON),
                Next::Deliver(queued) => {
                    return Ok(Plan {
                        order,
                        deliver: Some(DueEvent { id, found, queued }),
                    });
                }
                Next::ComeBack(at) => blocked_until = Some(at),
                Next::Pass => {}
                Next::Remove => order = order.without_event(id),
                // After a conflict in either write, the event is simply read again.
                Next::RemoveAfter(proof) => {
                    if let Written::As(_) = repository.write(id, found.version(), &proof).await? {
                        order = order.without_event(id);
                    }
                }
                Next::Resume(queued) => {
                    repository.write(id, found.version(), &queued).await?;
                }
            }
        }
        let order = round.finish(order, blocked_until, repository.now());
        Ok(Plan::without_delivery(order))
    }

    async fn deliver(
        &self,
        due: DueEvent,
        policy: QueuePolicy,
        slot: DeliverySlot,
    ) -> Result<Delivered> {
        let repository = &self.engine.repository;
        let now = repository.now();
        let Some(mut delivery) = self.endpoints.prepare(due.id, &due.queued.event, now) else {
            // During a rollout another instance may know the endpoint, so this is one failure and no more.
            tracing::warn!(
                event = %due.id,
                "a queued event's endpoint is not in this config; restore its [[webhook]]"
            );
            let record = queue::after_failure(&due.queued, now, &policy, now);
            repository
                .write(due.id, due.found.version(), &record)
                .await?;
            return Ok(Delivered::Tried);
        };
        let credentials = &self.engine.shared.intake.credentials;
        if let Some((_, lent)) = credentials.remove(&due.id) {
            delivery.request.headers_mut().extend(lent);
        }
        let mut attempt = Attempt::new(
            due.id,
            Arrival::FromQueue(due.queued, policy),
            delivery.request,
            delivery.policy,
            delivery.handling,
            delivery.target,
        );
        attempt.found = due.found;
        attempt.delivery_slot = Some(Arc::new(slot));
        let span = delivery.sink.span();
        match trace::within(span, self.engine.run(attempt, &mut delivery.sink)).await {
            Outcome::Refused(problem) if problem.code == Code::InProgress => {
                Ok(Delivered::ByAnother)
            }
            outcome => {
                delivery.sink.report(&outcome);
                Ok(Delivered::Tried)
            }
        }
    }
}
