//! The states of a record. There is one record for each client's key, and one for each event.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;

use super::answer::Answer;
use super::details::Details;
use super::digest::{RequestDigest, RulesNumber};
use super::id::{Digest, Id};
use super::redirect::Redirect;
use super::time::Timestamp;
use super::trace::SpanContext;
use super::work::{Event, QueuedEvent, Summary, Work};

/// What is known about one request.
///
/// A request claims its key by writing `Running`, is sent, and then saves `Done`. One that names an
/// order writes `Reserved` first. A record changes by itself as its deadline passes, so call
/// [`Record::at`] before acting on one that was read from the store.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(
    clippy::large_enum_variant,
    reason = "most records are done, so a box would save nothing"
)]
pub enum Record {
    /// The key is free. Unlike an absent row, this keeps a delayed claim from landing.
    Released,
    /// The key is free under these rules, but may have been used under newer ones. Only an instance
    /// that knows all the rules up to `generation` can find out.
    Barrier {
        generation: RulesNumber,
        lifetime: Duration,
    },
    /// The request waits for its order's lock, and has certainly not been sent.
    Reserved {
        work: Work,
        deadline: Timestamp,
    },
    /// The request may have been sent. Its owner sends nothing past `deadline`, and its outcome is then unknown.
    Running {
        work: Work,
        deadline: Timestamp,
    },
    /// The request will not be sent again until a late answer, a lookup or an operator settles it.
    Unknown(Unknown),
    /// The event has been acknowledged, and awaits delivery.
    Queued(QueuedEvent),
    /// The event has been acknowledged, and is delivered only if an operator asks for that.
    Skipped(Skipped),
    Done(Done),
}

/// The twin of a checkout that has already finished its order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Skipped {
    pub event: Arc<Event>,
    /// Whether no payment id proves that it is the twin.
    pub is_guess: bool,
}

/// What an operator needs to find a payment that came on top of another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SecondPayment {
    pub order: String,
    pub payment: String,
    /// The sender's id of the event.
    pub event: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unknown {
    pub work: Work,
    /// The deadline of the last attempt. The backend may still be at work until then.
    pub deadline: Timestamp,
    pub cause: Cause,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Done {
    pub digest: RequestDigest,
    pub claimed: Timestamp,
    pub first_span: Option<SpanContext>,
    /// `None` if there is no answer to replay, as when it was too large to keep.
    pub answer: Option<Answer>,
    /// The order that the request moved. It is named, since a released key may come back for another.
    pub moves: Option<Id>,
    /// The payment by which a checkout moved its order, if `order.payment` names it.
    pub payment: Option<Digest>,
    pub second_payment: Option<Box<SecondPayment>>,
    /// Whether a success would have moved an order. It is false in format 1, which did not say.
    pub could_move: bool,
    /// Set if the answer is a 307 or 308 to another place.
    pub redirect: Option<Redirect>,
    pub lifetime: Duration,
    /// `None` in format 1, and once the record is erased.
    pub details: Option<Box<Details>>,
    pub is_erased: bool,
}

impl Done {
    /// The record with all of its content dropped. What blocks its key and moves its order stays.
    pub fn erased(&self) -> Self {
        Self {
            answer: None,
            second_payment: None,
            details: None,
            is_erased: true,
            ..self.clone()
        }
    }

    pub fn status(&self) -> Option<StatusCode> {
        Some(self.answer.as_ref()?.status)
    }

    /// Whether its stored answer is a 5xx.
    pub fn is_error(&self) -> bool {
        self.status().is_some_and(|status| status.is_server_error())
    }

    /// Whether the backend turned the request down with a 4xx, and so did nothing.
    ///
    /// A 408 does not count, since frameworks send it while the handler is still running.
    pub fn was_refused(&self) -> bool {
        let Some(answer) = &self.answer else {
            return false;
        };
        answer.status.is_client_error()
            && answer.status != StatusCode::REQUEST_TIMEOUT
            && self.moves.is_none()
    }
}

/// Why a record needs settling.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The connection broke before a whole answer came.
    CutOff,
    /// A balancer answered in place of the backend, which may have acted all the same.
    GatewayError,
    /// No answer came within `give_up`.
    TimedOut,
    /// The proxy that claimed the key saved nothing by its deadline.
    OwnerLost,
    /// The backend refused a queued event for all of `retry_for`, or `max_attempts` times.
    KeptFailing,
    /// The request ran, but `when` could not be tested on its answer, so its order's state is not known.
    AnswerUnread,
    /// The backend redirected a queued event, which it would do again.
    Redirected,
    /// The event is for a state that its order has passed.
    OrderPassed,
    /// The event may be the twin of a checkout whose outcome is unknown.
    CheckoutUnknown,
    /// The event was queued in a store that then lost data, so it may have been delivered.
    StoreLost,
}

impl Cause {
    pub fn name(self) -> &'static str {
        match self {
            Self::CutOff => "cut_off",
            Self::GatewayError => "gateway_error",
            Self::TimedOut => "timed_out",
            Self::OwnerLost => "owner_lost",
            Self::KeptFailing => "kept_failing",
            Self::AnswerUnread => "answer_unread",
            Self::Redirected => "redirected",
            Self::OrderPassed => "order_passed",
            Self::CheckoutUnknown => "checkout_unknown",
            Self::StoreLost => "store_lost",
        }
    }

    /// False for an event that was parked for its order's sake.
    pub fn was_sent(self) -> bool {
        !matches!(self, Self::OrderPassed | Self::CheckoutUnknown)
    }

    /// Whether the backend was sent the request, and no answer of its own came back.
    pub fn is_unanswered(self) -> bool {
        matches!(
            self,
            Self::CutOff | Self::GatewayError | Self::TimedOut | Self::OwnerLost
        )
    }
}

impl Record {
    /// The record once a passed deadline is taken into account. Nobody has to be alive to mark it.
    pub fn at(&self, now: Timestamp) -> Cow<'_, Self> {
        match self {
            Self::Reserved { work, deadline } if now >= *deadline => Cow::Owned(work.unsent()),
            // A silent owner may still have reached the backend, so this never frees the key.
            Self::Running { work, deadline } if now >= *deadline => {
                Cow::Owned(Self::lost(work, *deadline))
            }
            _ => Cow::Borrowed(self),
        }
    }

    /// What a running record is once its owner is known to be gone. `None` for any other record.
    ///
    /// The deadline stays, since the backend may be at work until then.
    pub fn without_owner(&self) -> Option<Self> {
        match self {
            Self::Running { work, deadline } => Some(Self::lost(work, *deadline)),
            _ => None,
        }
    }

    fn lost(work: &Work, deadline: Timestamp) -> Self {
        Self::Unknown(Unknown {
            work: work.clone(),
            deadline,
            cause: Cause::OwnerLost,
        })
    }

    /// The work of the attempt that is under way or was left unknown.
    pub fn attempt(&self) -> Option<&Work> {
        match self {
            Self::Reserved { work, .. }
            | Self::Running { work, .. }
            | Self::Unknown(Unknown { work, .. }) => Some(work),
            Self::Released
            | Self::Barrier { .. }
            | Self::Queued(_)
            | Self::Skipped(_)
            | Self::Done(_) => None,
        }
    }

    /// The deadline of the attempt that is under way or was left unknown.
    pub fn deadline(&self) -> Option<Timestamp> {
        match self {
            Self::Reserved { deadline, .. }
            | Self::Running { deadline, .. }
            | Self::Unknown(Unknown { deadline, .. }) => Some(*deadline),
            Self::Released
            | Self::Barrier { .. }
            | Self::Queued(_)
            | Self::Skipped(_)
            | Self::Done(_) => None,
        }
    }

    /// `None` once the record is done or released.
    pub fn summary(&self) -> Option<&Summary> {
        match self {
            Self::Queued(queued) => Some(&queued.event.summary),
            Self::Skipped(skipped) => Some(&skipped.event.summary),
            _ => self.attempt().map(Work::summary),
        }
    }

    /// The status of the stored answer.
    pub fn status(&self) -> Option<StatusCode> {
        match self {
            Self::Done(done) => done.status(),
            _ => None,
        }
    }

    /// Why it is unknown, parked or skipped, as operators are told.
    pub fn cause_name(&self) -> Option<&'static str> {
        match self {
            Self::Unknown(unknown) => Some(unknown.cause.name()),
            Self::Skipped(skipped) if skipped.is_guess => Some("guess"),
            Self::Skipped(_) => Some("same_payment"),
            _ => None,
        }
    }

    pub fn details(&self) -> Option<Cow<'_, Details>> {
        match self {
            Self::Done(done) => done.details.as_deref().map(Cow::Borrowed),
            _ => Some(Cow::Owned(Details::of(self.summary()?))),
        }
    }

    /// The event, for as long as its bytes are kept.
    pub fn event(&self) -> Option<&Arc<Event>> {
        match self {
            Self::Queued(queued) => Some(&queued.event),
            Self::Skipped(skipped) => Some(&skipped.event),
            _ => self.attempt()?.event(),
        }
    }

    /// The event, if it is the proxy's to deliver, whether or not a delivery is under way.
    pub fn queued_event(&self) -> Option<&QueuedEvent> {
        match (self, self.attempt()) {
            (Self::Queued(queued), _) | (_, Some(Work::QueuedEvent(queued))) => Some(queued),
            _ => None,
        }
    }

    /// `None` if the key is free.
    pub fn digest(&self) -> Option<&RequestDigest> {
        match self {
            Self::Done(done) => Some(&done.digest),
            _ => Some(&self.summary()?.digest),
        }
    }

    /// Whether this is a barrier that an instance which knows the rules up to `known` may not pass.
    pub fn needs_newer_rules(&self, known: RulesNumber) -> bool {
        matches!(self, Self::Barrier { generation, .. } if *generation > known)
    }

    pub fn second_payment(&self) -> Option<SecondPayment> {
        match self {
            Self::Done(done) => done.second_payment.as_deref().cloned(),
            _ => self.summary()?.second_payment(),
        }
    }

    pub fn claimed(&self) -> Option<Timestamp> {
        match self {
            Self::Done(done) => Some(done.claimed),
            _ => Some(self.summary()?.claimed),
        }
    }

    /// Whether the backend could still be working on the request.
    pub fn may_still_run(&self, now: Timestamp) -> bool {
        match self {
            Self::Running { deadline, .. } => now < *deadline,
            Self::Unknown(unknown) => unknown.cause.is_unanswered() && now < unknown.deadline,
            Self::Released
            | Self::Barrier { .. }
            | Self::Reserved { .. }
            | Self::Queued(_)
            | Self::Skipped(_)
            | Self::Done(_) => false,
        }
    }

    pub fn state(&self, now: Timestamp) -> State {
        match &*self.at(now) {
            Self::Released | Self::Barrier { .. } => State::Released,
            Self::Reserved { .. } => State::Reserved,
            Self::Running { .. } => State::Running,
            Self::Unknown(unknown) if unknown.work.event().is_some() => State::Parked,
            Self::Unknown(_) => State::Unknown,
            Self::Queued(_) => State::Queued,
            Self::Skipped(_) => State::Skipped,
            Self::Done(_) => State::Done,
        }
    }
}

/// The name by which operators know a record's state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Released,
    Reserved,
    Running,
    Unknown,
    /// An event's `Unknown`.
    Parked,
    Queued,
    Skipped,
    Done,
}

impl State {
    pub fn name(self) -> &'static str {
        match self {
            Self::Released => "released",
            Self::Reserved => "reserved",
            Self::Running => "running",
            Self::Unknown => "unknown",
            Self::Parked => "parked",
            Self::Queued => "queued",
            Self::Skipped => "skipped",
            Self::Done => "done",
        }
    }
}
