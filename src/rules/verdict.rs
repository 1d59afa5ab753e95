//! What an operator may do to a record, an event or an order. The commands and the console both ask here.

use std::sync::Arc;

use super::answer::Answer;
use super::id::{Id, Kind};
use super::order::{LockState, Order};
use super::payments::{Checkout, Payments};
use super::record::{Done, Record, State};
use super::time::Timestamp;
use super::version::Version;
use super::work::{Event, QueuedEvent, Summary};

/// An operator's decision about one record or event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub action: Action,
    /// For [`Action::Resolve`], what retries get. `None` means that it ran, and that there is no answer.
    pub answer: Option<Answer>,
    pub order: Option<OrderEffect>,
    /// Whether the operator accepts that the request could run twice.
    pub force: bool,
    /// Whether the verdict is one line of a file, which may be old by the time that it is run.
    pub from_file: bool,
    /// The version of the row that its author saw.
    pub seen_version: Option<Version>,
    /// The time of the claim that its author saw.
    pub seen_time: Option<Timestamp>,
    /// The text by which a filter found the row. One that is released or gone does not say which
    /// values the index lists it under.
    pub found_by: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// The request ran.
    Resolve,
    /// The next request under this key, or the next copy of this event, may run.
    Release,
    /// The event goes back to the queue.
    Redeliver,
    /// The event counts as handled, and its bytes are dropped.
    Discard,
    /// What is done loses its content, and its key stays blocked.
    Erase,
}

/// What became of the order that a request would have moved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OrderEffect {
    Moved,
    Unmoved,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error(
        "{} does not apply here: records are resolved, and events redelivered or discarded",
        .0.name()
    )]
    WrongKind(Action),
    #[error("it has changed since that `version`, and is now {}; look at it again", .0.name())]
    Changed(State),
    #[error("it is {}, and was claimed anew since that `time`; look at it again", .0.name())]
    ClaimedAnew(State),
    #[error("it is {}, so there is nothing to settle", .0.name())]
    NothingToSettle(State),
    #[error("it is {}, and releasing it would lose it; redeliver or discard it", .0.name())]
    WouldLoseEvent(State),
    #[error(
        "it is done, and its bytes are gone; release it, then have the sender send it again \
         (a webhook's `archive` keeps delivered events)"
    )]
    BytesGone,
    #[error("it is {}, and only what is done can be erased; settle it first", .0.name())]
    NotSettled(State),
    #[error("it is done, and only `records release ID --force` releases that")]
    DoneInFile,
    #[error(
        "a success would move its order to {0:?}; say whether it did, \
         by giving --order (in JSON, `order`) as moved or unmoved"
    )]
    OrderUnstated(String),
    #[error(transparent)]
    NeedsForce(Risk),
}

/// What an operator accepts by forcing a verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Risk {
    #[error("it is done, so it would run a second time if it came again")]
    Done,
    #[error("it is done, so the backend would get it a second time")]
    Delivered,
    #[error("the backend may still be working on it until its deadline, {0}")]
    StillRunning(Timestamp),
    #[error("{0} may still be working on it")]
    HolderAtWork(Id),
    #[error(
        "an event is parked beside the unknown checkout {0}, and would be delivered even if that \
         has finished the order; settle that record instead"
    )]
    EventBesideCheckout(Id),
}

impl Action {
    const ALL: [Self; 5] = [
        Self::Resolve,
        Self::Release,
        Self::Redeliver,
        Self::Discard,
        Self::Erase,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Resolve => "resolve",
            Self::Release => "release",
            Self::Redeliver => "redeliver",
            Self::Discard => "discard",
            Self::Erase => "erase",
        }
    }

    /// The actions that can be taken on a row of this kind in this state, with or without force.
    pub fn allowed(kind: Kind, state: State) -> Vec<Self> {
        let mut actions = Self::ALL.to_vec();
        actions.retain(|action| action.check_kind(kind).is_ok());
        actions.retain(|action| action.check_state(kind, state).is_ok());
        actions
    }

    fn check_kind(self, kind: Kind) -> Result<(), Refusal> {
        match (self, kind) {
            (Self::Resolve | Self::Release, Kind::Record) => Ok(()),
            (Self::Release | Self::Redeliver | Self::Discard, Kind::Event) => Ok(()),
            (Self::Erase, Kind::Record | Kind::Event) => Ok(()),
            _ => Err(Refusal::WrongKind(self)),
        }
    }

    fn check_state(self, kind: Kind, state: State) -> Result<(), Refusal> {
        match (self, state) {
            (Self::Release | Self::Erase, State::Done) => Ok(()),
            (Self::Erase, _) => Err(Refusal::NotSettled(state)),
            (Self::Redeliver, State::Done) => Err(Refusal::BytesGone),
            (_, State::Done | State::Released | State::Reserved) => {
                Err(Refusal::NothingToSettle(state))
            }
            (Self::Release, _) if kind == Kind::Event => Err(Refusal::WouldLoseEvent(state)),
            (
                _,
                State::Running | State::Unknown | State::Parked | State::Queued | State::Skipped,
            ) => Ok(()),
        }
    }
}

impl Verdict {
    pub fn new(action: Action) -> Self {
        Self {
            action,
            answer: None,
            order: None,
            force: false,
            from_file: false,
            seen_version: None,
            seen_time: None,
            found_by: None,
        }
    }

    /// What the `record` at `version` is to become.
    ///
    /// `None` means that it is that already, so that a file of verdicts can be run twice.
    pub fn apply(
        &self,
        kind: Kind,
        version: Version,
        record: &Record,
        now: Timestamp,
    ) -> Result<Option<Record>, Refusal> {
        let record = &*record.at(now);
        let state = record.state(now);
        self.action.check_kind(kind)?;
        if self.is_in_effect(record) {
            return Ok(None);
        }
        self.check_unchanged(version, record, state)?;
        self.action.check_state(kind, state)?;
        if let (Action::Erase, Record::Done(done)) = (self.action, record) {
            return Ok(Some(Record::Done(done.erased())));
        }
        self.check_risk(record, now)?;

        let next = match (self.action, record.summary(), record.event()) {
            (Action::Release, ..) => Record::Released,
            (Action::Resolve | Action::Discard, Some(summary), _) => {
                summary.done(self.answer.clone(), self.moves_order(record, summary)?)
            }
            (Action::Redeliver, _, Some(event)) => Record::Queued(QueuedEvent {
                is_forced: overrides_order(record),
                ..QueuedEvent::new(event.clone(), now)
            }),
            _ => return Err(Refusal::NothingToSettle(state)),
        };
        Ok(Some(next))
    }

    /// What an event that is `done` becomes, when it is redelivered from the copy that was `archived`.
    pub fn redeliver_archived(
        &self,
        version: Version,
        done: &Done,
        archived: &Event,
        now: Timestamp,
    ) -> Result<Record, Refusal> {
        self.check_unchanged(version, &Record::Done(done.clone()), State::Done)?;
        if done.is_erased {
            return Err(Refusal::BytesGone);
        }
        if !self.force {
            return Err(Refusal::NeedsForce(Risk::Delivered));
        }
        let mut event = archived.clone();
        event.summary.digest = done.digest.clone();
        event.summary.claimed = done.claimed;
        if let Some(order) = &mut event.summary.order {
            order.is_second_payment = done.second_payment.is_some();
        }
        // Its order has most likely reached or passed its state, by this very event.
        Ok(Record::Queued(QueuedEvent {
            is_forced: true,
            ..QueuedEvent::new(Arc::new(event), now)
        }))
    }

    fn is_in_effect(&self, record: &Record) -> bool {
        match (self.action, record) {
            (Action::Release | Action::Erase, Record::Released) => true,
            (Action::Erase, Record::Done(done)) => done.is_erased,
            (Action::Discard, Record::Done(done)) => self.agrees_on_order(done),
            (Action::Resolve, Record::Done(done)) => {
                done.answer == self.answer && self.agrees_on_order(done)
            }
            _ => false,
        }
    }

    /// Whether `done` did to its order what this verdict says, if it says anything.
    ///
    /// A record that had no order to move is taken to agree, since a file's `--order` is for all its lines.
    fn agrees_on_order(&self, done: &Done) -> bool {
        match self.order {
            Some(OrderEffect::Moved) => done.moves.is_some() || !done.could_move,
            Some(OrderEffect::Unmoved) => done.moves.is_none(),
            None => true,
        }
    }

    /// A verdict is about what its author saw. Force does not lift this: its author accepted the
    /// risks of that record, and knows nothing of the one that has taken its place.
    fn check_unchanged(
        &self,
        version: Version,
        record: &Record,
        state: State,
    ) -> Result<(), Refusal> {
        if self.seen_version.is_some_and(|seen| seen != version) {
            return Err(Refusal::Changed(state));
        }
        if let (Some(seen), Some(claimed)) = (self.seen_time, record.claimed())
            && seen != claimed
        {
            return Err(Refusal::ClaimedAnew(state));
        }
        Ok(())
    }

    fn check_risk(&self, record: &Record, now: Timestamp) -> Result<(), Refusal> {
        let runs_again = matches!(self.action, Action::Release | Action::Redeliver);
        let risk = match record {
            // An old file, forced to get past a deadline, must not undo a retry that has since succeeded.
            Record::Done(_) if self.from_file => return Err(Refusal::DoneInFile),
            Record::Done(_) => Risk::Done,
            Record::Running { deadline, .. } => Risk::StillRunning(*deadline),
            // The backend may be at work on a request whose connection broke. Saying that it ran does no harm.
            Record::Unknown(unknown) if runs_again && record.may_still_run(now) => {
                Risk::StillRunning(unknown.deadline)
            }
            _ => return Ok(()),
        };
        if self.force {
            return Ok(());
        }
        Err(Refusal::NeedsForce(risk))
    }

    /// Whether the settled request moved its order. The operator must say, unless the status does.
    fn moves_order(&self, record: &Record, summary: &Summary) -> Result<bool, Refusal> {
        if let Some(effect) = self.order {
            return Ok(effect == OrderEffect::Moved);
        }
        if was_kept_back(record) {
            return Ok(false);
        }
        let Some(order) = summary.order_to_move() else {
            return Ok(false);
        };
        match &self.answer {
            Some(answer) if !order.conditional => Ok(answer.status.is_success()),
            _ => Err(Refusal::OrderUnstated(order.to.clone().unwrap_or_default())),
        }
    }
}

/// Whether an event was held back for its order's sake, and never sent.
fn was_kept_back(record: &Record) -> bool {
    match record {
        Record::Skipped(_) => true,
        Record::Unknown(unknown) => !unknown.cause.was_sent(),
        _ => false,
    }
}

/// Redelivering overrules the order only where the operator has seen it hold the event back. Any
/// other event may yet meet a checkout that finishes the order first.
fn overrides_order(record: &Record) -> bool {
    was_kept_back(record) || record.queued_event().is_some_and(|queued| queued.is_forced)
}

/// An operator's decision to free an order from its holder, and from all that are in doubt.
#[derive(Clone, Debug)]
pub struct OrderRelease {
    pub state: StateChange,
    pub force: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StateChange {
    Keep,
    Clear,
    Set(String),
}

impl OrderRelease {
    /// What the order `id` is to become. `holders_record` is the record that its lock names.
    pub fn apply(
        &self,
        id: Id,
        mut order: Order,
        holders_record: Option<&Record>,
        now: Timestamp,
    ) -> Result<Order, Refusal> {
        let mut moved = None;
        if let Some(holder) = &order.holder {
            match holder.lock_state(id, holders_record, now) {
                LockState::Held { .. } if !self.force => {
                    return Err(Refusal::NeedsForce(Risk::HolderAtWork(holder.record)));
                }
                LockState::Finished { moved: own } => moved = own,
                _ => {}
            }
        }
        if !self.force
            && let Some(checkout) = self.checkout_with_waiting_event(&order)
        {
            return Err(Refusal::NeedsForce(Risk::EventBesideCheckout(checkout)));
        }
        order.doubts.clear();
        order = order.unlocked(moved);
        match &self.state {
            StateChange::Keep => {}
            StateChange::Clear => {
                order.state = None;
                order.payments = Payments::default();
            }
            StateChange::Set(state) if order.state.as_ref() == Some(state) => {}
            StateChange::Set(state) => {
                order.state = Some(state.clone());
                // The backend may have finished the order already. A skipped event can be
                // redelivered, but a shipment cannot be taken back.
                order.payments.checkout = Some(Checkout {
                    moved: Some(now),
                    ..Checkout::default()
                });
            }
        }
        Ok(order.woken(now).unwrap_or(order))
    }

    /// An unknown checkout whose twin would be delivered after this release.
    fn checkout_with_waiting_event(&self, order: &Order) -> Option<Id> {
        let waiting = order.doubts.iter().filter(|doubt| doubt.is_queued);
        let mut states = waiting.filter_map(|doubt| doubt.holder.to.as_deref());
        states.find_map(|to| match &self.state {
            StateChange::Set(state) if state == to => None,
            _ => order.checkout_in_doubt(to),
        })
    }
}
