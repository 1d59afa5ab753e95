//! Takes events in. An event is acknowledged only after a write of our own has confirmed that it is stored.

use std::sync::Arc;

use http::HeaderMap;
use http::header::CONTENT_LENGTH;

use super::outlive::Outlive;
use super::run::Step;
use super::{Attempt, Engine, Outcome, OutcomeSink, link};
use crate::limiter::Tenant;
use crate::rules::id::Id;
use crate::rules::order::Order;
use crate::rules::problem::Code;
use crate::rules::queue::{Place, brought_forward};
use crate::rules::record::{Cause, Record, Unknown};
use crate::rules::version::Found;
use crate::rules::work::{QueuedEvent, Work};
use crate::store::{Result, Store, Written};
use crate::upstream::Upstream;

impl<S: Store, U: Upstream> Engine<S, U> {
    /// Stores a new event, and puts it in its order's queue.
    pub(super) async fn enqueue(
        self: &Arc<Self>,
        attempt: Box<Attempt>,
        queued: QueuedEvent,
        sink: &impl OutcomeSink,
    ) -> Step {
        let order = match self.read_order_of(&queued).await {
            Ok(order) => order,
            Err(error) => return self.store_failed("read an event's order", &error),
        };
        let order_has_room = order.value().is_none_or(Order::has_room);
        if !order_has_room || !self.shared.intake.try_accept() {
            return self.refuse_unless_copy(attempt).await;
        }
        let engine = self.clone();
        let tenant = attempt.tenant;
        let work = async move {
            let record = Record::Queued(queued.clone());
            let expect = attempt.found.version();
            match engine.repository.write(attempt.id, expect, &record).await {
                Ok(Written::As(_)) => {
                    engine
                        .acknowledge(attempt.id, &queued, Place::Last, order)
                        .await
                }
                Ok(Written::Conflict(current)) => Step::again(attempt, current),
                Err(error) => engine.store_failed("store an event", &error),
            }
        };
        self.run_to_end(work, tenant, sink).await
    }

    /// Acknowledges the copy of a queued event. The first copy may have got no further than the
    /// primary, or not into its order's queue, so both writes are made again.
    pub(super) async fn confirm_queued(
        self: &Arc<Self>,
        attempt: Box<Attempt>,
        queued: QueuedEvent,
        sink: &impl OutcomeSink,
    ) -> Step {
        let engine = self.clone();
        let tenant = attempt.tenant;
        let work = async move {
            let place = match engine.write_copy(&attempt).await {
                Ok(Ok(place)) => place,
                Ok(Err(current)) => return Step::again(attempt, current),
                Err(error) => return engine.store_failed("confirm a queued event", &error),
            };
            engine
                .acknowledge(attempt.id, &queued, place, Found::Absent)
                .await
        };
        self.run_to_end(work, tenant, sink).await
    }

    /// Writes a queued event's record again, and brings its delivery forward if it is backing off.
    ///
    /// Returns how to link it, or else what has taken the record's place.
    async fn write_copy(
        &self,
        copy: &Attempt,
    ) -> Result<std::result::Result<Place, Found<Record>>> {
        let repository = &self.repository;
        let record = copy.found.value();
        let Some(sooner) = record.and_then(|record| brought_forward(record, repository.now()))
        else {
            let changed = repository.confirm(copy.id, &copy.found).await?;
            return Ok(changed.map_or(Ok(Place::Last), Err));
        };
        self.shared
            .intake
            .lend_credentials(copy.id, credentials_of(copy));
        match repository
            .write(copy.id, copy.found.version(), &sooner)
            .await?
        {
            Written::As(_) => Ok(Ok(Place::Due)),
            Written::Conflict(current) => Ok(Err(current)),
        }
    }

    pub(super) async fn park(&self, attempt: Box<Attempt>, unknown: Unknown) -> Step {
        let record = Record::Unknown(unknown);
        let expect = attempt.found.version();
        match self.repository.write(attempt.id, expect, &record).await {
            Ok(Written::As(_)) => Step::Finished(Outcome::Parked),
            Ok(Written::Conflict(current)) => Step::again(attempt, current),
            Err(error) => self.store_failed("park an event", &error),
        }
    }

    /// Acknowledges the copy of an event that is parked or skipped, with that `outcome`.
    pub(super) async fn confirm_kept(&self, attempt: Box<Attempt>, outcome: Outcome) -> Step {
        match self.repository.confirm(attempt.id, &attempt.found).await {
            Ok(None) => match attempt.found.value() {
                // The first copy may not have got as far as its order's queue.
                Some(Record::Unknown(parked)) => {
                    Step::Finished(self.line_up_parked(attempt.id, parked).await)
                }
                _ => Step::Finished(outcome),
            },
            Ok(Some(current)) => Step::again(attempt, current),
            Err(error) => self.store_failed("confirm a kept event", &error),
        }
    }

    /// The outcome for a parked event that is stored. One that waits for a checkout first joins its
    /// order's queue, which takes it up again once that checkout is settled.
    pub(super) async fn line_up_parked(&self, id: Id, parked: &Unknown) -> Outcome {
        if let (Cause::CheckoutUnknown, Work::QueuedEvent(queued)) = (parked.cause, &parked.work)
            && let Err(error) = link(&self.repository, id, queued, Place::Last, Found::Absent).await
        {
            self.repository
                .log_error("put a parked event in its queue", &error);
            return Outcome::refused(Code::StoreUnavailable);
        }
        Outcome::Parked
    }

    /// An event that names no order has a queue to itself, which is all but certain not to exist yet.
    async fn read_order_of(&self, queued: &QueuedEvent) -> Result<Found<Order>> {
        match &queued.event.summary.order {
            Some(order) => self.repository.read(order.id).await,
            None => Ok(Found::Absent),
        }
    }

    /// Answers when the queue is full. The copy of an event that is already stored takes no room.
    async fn refuse_unless_copy(&self, attempt: Box<Attempt>) -> Step {
        match self.repository.read(attempt.id).await {
            Ok(current) if current.version() != attempt.found.version() => {
                Step::again(attempt, current)
            }
            Ok(_) => {
                let detail = "The queue of events is full. Send this one again later.";
                Step::Finished(Outcome::Refused(Code::Overloaded.because(detail)))
            }
            Err(error) => self.store_failed("read an event", &error),
        }
    }

    /// Links an event whose record is durable, and tells the delivery worker.
    async fn acknowledge(
        self: &Arc<Self>,
        id: Id,
        queued: &QueuedEvent,
        place: Place,
        order: Found<Order>,
    ) -> Step {
        if let Err(error) = self.link_together(id, queued, place, order).await {
            return self.store_failed("put an event in its queue", &error);
        }
        self.shared.intake.hint(queued.queue_id(id));
        Step::Finished(Outcome::Queued)
    }

    /// Runs `work` even if its sender hangs up, so that no stored event is left out of its queue.
    async fn run_to_end(
        &self,
        work: impl Future<Output = Step> + Send + 'static,
        tenant: Tenant,
        sink: &impl OutcomeSink,
    ) -> Step {
        match self.shared.in_flight.try_acquire_for(tenant, 1) {
            Some(permit) => Outlive::new(Box::pin(work), permit, sink).await,
            None => Step::refused(Code::Overloaded),
        }
    }
}

/// The headers of a copy that would not be stored with it.
fn credentials_of(copy: &Attempt) -> HeaderMap {
    let mut headers = copy.request.headers().clone();
    headers.remove(CONTENT_LENGTH);
    if let Some(event) = copy.arrival.event() {
        for name in event.headers.unpack().keys() {
            headers.remove(name);
        }
    }
    headers
}
