//! Short builders for the tables. They call no transition, so no fault hides in an expected value.
//!
//! All of them tell one story: a key is claimed at [`CLAIMED`], and its attempt may last until
//! [`DEADLINE`]. Each type is spelled out once, so a new field needs one new line here.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Method, StatusCode};

use crate::rules::answer::{Answer, PackedHeaders};
use crate::rules::arrival::Decision;
use crate::rules::claim::{Claim, Ending, SendReason};
use crate::rules::details::Details;
use crate::rules::digest::{RequestDigest, RulesNumber};
use crate::rules::id::{Id, Kind};
use crate::rules::order::{Doubt, Holder, Move, Order};
use crate::rules::outcome::Outcome;
use crate::rules::payments::{Checkout, Payments};
use crate::rules::policy::{OnUnknown, Policy, QueuePolicy};
use crate::rules::problem::{Code, Problem, Retry};
use crate::rules::record::{Cause, Done, Record, Skipped, Unknown};
use crate::rules::time::Timestamp;
use crate::rules::trace::SpanContext;
use crate::rules::work::{Event, OrderClaim, QueuedEvent, Summary, Work};

pub const CLAIMED: Timestamp = Timestamp(1_000_000);
pub const NOW: Timestamp = Timestamp(1_010_000);
pub const BEFORE_DEADLINE: Timestamp = Timestamp(1_059_999);
pub const DEADLINE: Timestamp = Timestamp(1_060_000);
pub const AFTER_DEADLINE: Timestamp = Timestamp(1_060_001);

pub const TTL: Duration = Duration::from_hours(24);
pub const ORDER_RETENTION: Duration = Duration::from_hours(90 * 24);

pub const AUTHORIZED: Option<&str> = Some("authorized");
pub const PAID: Option<&str> = Some("paid");
pub const SHIPPED: Option<&str> = Some("shipped");

/// The move of a record that names no payment.
pub const MOVE: Move = Move {
    at: NOW,
    payment: None,
};

pub const EARLIER_RULES: RulesNumber = RulesNumber(10);
/// The rules in force, which are also the newest that the instance knows of.
pub const RULES: RulesNumber = RulesNumber(20);
pub const NEWER_RULES: RulesNumber = RulesNumber(21);

pub const DIGEST: RequestDigest = RequestDigest {
    fingerprint: [1; 16],
    credentials: None,
    rules: RULES,
    context: None,
    variant: None,
};

pub const SPAN: SpanContext = SpanContext {
    trace_id: [1; 16],
    span_id: [2; 8],
};

pub const HOLD: Policy = Policy {
    ttl: TTL,
    wait: Duration::from_secs(10),
    timeout: Duration::from_secs(30),
    give_up: Duration::from_secs(60),
    listen_on: Duration::ZERO,
    on_unknown: OnUnknown::Hold,
    enforces: true,
};

pub const RETRY: Policy = Policy {
    on_unknown: OnUnknown::Retry,
    ..HOLD
};

pub const FORWARD: Policy = Policy {
    on_unknown: OnUnknown::Forward,
    ..HOLD
};

pub const QUEUE: QueuePolicy = QueuePolicy {
    concurrency: 4,
    backoff: Duration::from_secs(2),
    max_backoff: Duration::from_secs(60),
    retry_for: Duration::from_secs(3600),
    max_attempts: 5,
    capacity: 100,
};

fn id(kind: Kind, number: u8) -> Id {
    let mut bytes = [number; Id::LEN];
    bytes[0] = kind as u8;
    Id::from_bytes(&bytes).unwrap()
}

pub fn record_id(number: u8) -> Id {
    id(Kind::Record, number)
}

pub fn event_id(number: u8) -> Id {
    id(Kind::Event, number)
}

pub fn order_id(number: u8) -> Id {
    id(Kind::Order, number)
}

pub fn guard_id(number: u8) -> Id {
    id(Kind::Guard, number)
}

pub fn states() -> Vec<String> {
    vec!["authorized".into(), "paid".into(), "shipped".into()]
}

pub fn answer(status: u16) -> Answer {
    Answer {
        status: StatusCode::from_u16(status).unwrap(),
        headers: PackedHeaders::default(),
        body: Bytes::from_static(b"receipt"),
    }
}

pub fn summary() -> Summary {
    Summary {
        digest: DIGEST,
        claimed: CLAIMED,
        ttl: TTL,
        key: Some("key".into()),
        method: Method::POST,
        path: "/pay".into(),
        client: None,
        event_type: None,
        keep: Vec::new(),
        order: None,
        guards: Vec::new(),
        first_hop: None,
        first_span: None,
        lookup: None,
    }
}

/// A claim on order 7.
pub fn order_claim(to: Option<&str>) -> OrderClaim {
    OrderClaim {
        id: order_id(7),
        name: "7".into(),
        payment: None,
        is_second_payment: false,
        to: to.map(String::from),
        conditional: false,
        retention: ORDER_RETENTION,
    }
}

/// The summary of work on order 7.
pub fn for_order(to: Option<&str>) -> Summary {
    Summary {
        order: Some(order_claim(to)),
        ..summary()
    }
}

pub fn request_of(summary: Summary) -> Work {
    Work::Request(Arc::new(summary))
}

pub fn request() -> Work {
    request_of(summary())
}

/// A request that would move order 7 to `paid`.
pub fn checkout() -> Work {
    request_of(for_order(Some("paid")))
}

/// A request that takes its turn on order 7, and does not move it.
pub fn return_page() -> Work {
    request_of(for_order(None))
}

pub fn event_of(summary: Summary) -> Arc<Event> {
    Arc::new(Event {
        summary,
        endpoint: "stripe".into(),
        query: None,
        headers: PackedHeaders::default(),
        body: Bytes::from_static(b"event"),
    })
}

pub fn direct() -> Work {
    Work::DirectEvent(event_of(summary()))
}

pub fn waiting_of(summary: Summary) -> QueuedEvent {
    QueuedEvent {
        event: event_of(summary),
        queued: CLAIMED,
        next_attempt: CLAIMED,
        failures: 0,
        refusals: 0,
        is_forced: false,
    }
}

pub fn waiting() -> QueuedEvent {
    waiting_of(summary())
}

/// The event after some failed deliveries.
pub fn failed(failures: u32, next_attempt: u64) -> QueuedEvent {
    QueuedEvent {
        failures,
        next_attempt: Timestamp(next_attempt),
        ..waiting()
    }
}

/// The work of delivering a queued event.
pub fn delivery() -> Work {
    Work::QueuedEvent(waiting())
}

pub fn reserved(work: Work) -> Record {
    Record::Reserved {
        work,
        deadline: DEADLINE,
    }
}

pub fn running(work: Work) -> Record {
    Record::Running {
        work,
        deadline: DEADLINE,
    }
}

pub fn doubt(work: Work, cause: Cause) -> Unknown {
    Unknown {
        work,
        deadline: DEADLINE,
        cause,
    }
}

pub fn unknown_by(work: Work, cause: Cause) -> Record {
    Record::Unknown(doubt(work, cause))
}

pub fn unknown(work: Work) -> Record {
    unknown_by(work, Cause::CutOff)
}

pub fn queued() -> Record {
    Record::Queued(waiting())
}

/// An event for `paid` that was taken for its checkout's twin.
pub fn skipped(is_guess: bool) -> Record {
    Record::Skipped(Skipped {
        event: event_of(for_order(PAID)),
        is_guess,
    })
}

/// The summary of an event for `paid`, whose payment came on top of another.
pub fn for_second_payment() -> Summary {
    let claim = OrderClaim {
        payment: Some("pi_2".into()),
        is_second_payment: true,
        ..order_claim(PAID)
    };
    Summary {
        order: Some(claim),
        ..summary()
    }
}

pub fn finished(status: Option<u16>) -> Done {
    Done {
        digest: DIGEST,
        claimed: CLAIMED,
        answer: status.map(answer),
        moves: None,
        payment: None,
        second_payment: None,
        could_move: false,
        first_span: None,
        redirect: None,
        lifetime: TTL,
        details: Some(Box::new(Details::of(&summary()))),
        is_erased: false,
    }
}

/// A record that is done, with an answer of this status if there is one.
pub fn done(status: Option<u16>) -> Record {
    Record::Done(finished(status))
}

/// A record of this work that is done, and had no order to move.
pub fn done_of(work: &Work, status: Option<u16>) -> Record {
    Record::Done(Done {
        details: Some(Box::new(Details::of(work.summary()))),
        ..finished(status)
    })
}

/// A record that is done, and has moved order 7.
pub fn moved(status: Option<u16>) -> Record {
    Record::Done(Done {
        moves: Some(order_id(7)),
        could_move: true,
        lifetime: ORDER_RETENTION,
        details: Some(Box::new(Details::of(&for_order(PAID)))),
        ..finished(status)
    })
}

/// A record that is done, and would have moved order 7 if it had succeeded.
pub fn unmoved(status: Option<u16>) -> Record {
    Record::Done(Done {
        could_move: true,
        details: Some(Box::new(Details::of(&for_order(PAID)))),
        ..finished(status)
    })
}

pub fn barrier(generation: RulesNumber) -> Record {
    Record::Barrier {
        generation,
        lifetime: TTL,
    }
}

/// The decision to wait until the deadline. A request that cannot is refused, and may try again.
pub fn waits(problem: impl Into<Problem>) -> Decision {
    let refusal = Problem {
        retry: Retry::Yes,
        ..problem.into()
    };
    Decision::Wait {
        until: DEADLINE,
        refusal,
    }
}

pub fn fresh(work: Work) -> Claim {
    Claim {
        work,
        reason: SendReason::Fresh,
    }
}

/// A claim over a `record` that does not hold it back.
pub fn over(record: Record, work: Work) -> Claim {
    Claim {
        work,
        reason: SendReason::Over(Box::new(record)),
    }
}

/// A claim over `unknown(work)`.
pub fn resending(work: Work) -> Claim {
    Claim {
        reason: SendReason::Resend(doubt(work.clone(), Cause::CutOff)),
        work,
    }
}

pub fn delivering() -> Claim {
    Claim {
        work: delivery(),
        reason: SendReason::Delivery(QUEUE),
    }
}

/// Stands for the backend's live response, which the rules only pass on.
#[derive(Debug, PartialEq, Eq)]
pub struct Live;

pub fn ending(record: Record, outcome: Outcome<Live>) -> Ending<Live> {
    Ending { record, outcome }
}

pub fn refused(code: Code) -> Outcome<Live> {
    Outcome::Refused(code.into())
}

/// An order that nothing is working on.
pub fn free(state: Option<&str>) -> Order {
    Order {
        state: state.map(String::from),
        holder: None,
        doubts: Vec::new(),
        payments: Payments::default(),
        queue: Vec::new(),
        visit: None,
        retention: ORDER_RETENTION,
    }
}

/// Record 1, as the holder of an order.
pub fn holder(to: Option<&str>) -> Holder {
    Holder {
        record: record_id(1),
        to: to.map(String::from),
    }
}

pub fn held(state: Option<&str>, to: Option<&str>) -> Order {
    Order {
        holder: Some(holder(to)),
        visit: Some(DEADLINE),
        ..free(state)
    }
}

/// The order with these events in its queue, and its next visit.
pub fn with_queue(order: Order, events: &[u8], visit: Timestamp) -> Order {
    Order {
        queue: events.iter().copied().map(event_id).collect(),
        visit: Some(visit),
        ..order
    }
}

/// The order, with its state known to be the work of a checkout that named no payment.
pub fn by_checkout(mut order: Order) -> Order {
    order.payments.checkout = Some(Checkout {
        moved: Some(NOW),
        payment: None,
        guessed_twin: None,
    });
    order
}

pub fn held_by(order: Order, record: Id, to: Option<&str>) -> Order {
    let to = to.map(String::from);
    Order {
        holder: Some(Holder { record, to }),
        visit: Some(DEADLINE),
        ..order
    }
}

/// The order with one more earlier holder whose outcome is unknown.
pub fn doubting(mut order: Order, record: Id, to: Option<&str>) -> Order {
    let to = to.map(String::from);
    order.doubts.push(Doubt {
        holder: Holder { record, to },
        is_confirmed: false,
        is_queued: false,
    });
    order.visit = order.visit.or(Some(DEADLINE));
    order
}

/// The order with one more event that was in doubt, and is queued again.
pub fn awaiting(order: Order, event: u8, to: Option<&str>) -> Order {
    let mut order = doubting(order, event_id(event), to);
    order.doubts.last_mut().unwrap().is_queued = true;
    order
}
