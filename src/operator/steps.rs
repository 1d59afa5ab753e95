//! Reads timelines, and adds operators' actions to them.

use std::time::Duration;

use futures_util::future::join_all;
use serde::Serialize;

use super::view::{as_text, as_text_if_any};
use super::{Operator, View};
use crate::history::{add_steps, timeline_of};
use crate::rules::history::RuleHistory;
use crate::rules::id::Id;
use crate::rules::index::RowNames;
use crate::rules::retention::UNSETTLED;
use crate::rules::time::Timestamp;
use crate::rules::timeline::{Actor, Step, Timeline};
use crate::store::format::Stored;
use crate::store::{Fault, Result, Store};

/// An action is remembered for as long as the unknown outcome that it settles could have been.
const ACTIONS_LAST: Duration = UNSETTLED;

#[derive(Serialize)]
pub struct StepView {
    #[serde(serialize_with = "as_text")]
    pub time: Timestamp,
    pub what: &'static str,
    pub outcome: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    #[serde(
        skip_serializing_if = "Option::is_none",
        serialize_with = "as_text_if_any"
    )]
    pub record: Option<Id>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub route: Option<String>,
    /// The record's key or the event's id, for as long as that is stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub event_type: Option<String>,
    /// Set if it stands for several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<u32>,
    #[serde(
        skip_serializing_if = "Option::is_none",
        serialize_with = "as_text_if_any"
    )]
    pub last: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refusal: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operator: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub via: Option<&'static str>,
}

impl StepView {
    /// `subject` is the step's record, if that is still stored.
    pub(super) fn new(step: Step, subject: Option<&View>) -> Self {
        let (what, author) = match step.actor {
            Actor::Client => ("request", None),
            Actor::Sender => ("event", None),
            Actor::Queue => ("attempt", None),
            Actor::Settler => ("lookup", None),
            Actor::Operator(author) => ("operator", Some(author)),
        };
        let request = subject.and_then(|view| view.request.as_ref());
        let key = request.map(|request| request.key.clone());
        let is_folded = step.count > 1;
        Self {
            time: step.time,
            what,
            outcome: step.outcome,
            status: step.status,
            record: step.record,
            route: step.route,
            key: key.filter(|key| !key.is_empty()),
            event_type: step.event_type,
            count: is_folded.then_some(step.count),
            last: is_folded.then_some(step.last),
            refusal: step.refusal,
            via: author.as_ref().map(|author| author.via.name()),
            operator: author.map(|author| author.name),
        }
    }
}

impl<S: Store> Operator<'_, S> {
    /// A store that only the first release has served from has no salt, and no history either.
    pub(super) async fn row_names(&self) -> Result<RowNames> {
        let names = self.row_names.get_or_try_init(|| async {
            let found = self.repository.read::<RuleHistory>(Id::RULE_HISTORY).await;
            found.map(|found| RowNames {
                salt: found.value().map(|rules| rules.salt).unwrap_or_default(),
            })
        });
        names.await.copied()
    }

    /// A row of history that cannot be decoded counts as empty. It must not hide an order or a record.
    pub(super) async fn read_history<T: Stored + Clone + Default>(&self, id: Id) -> Result<T> {
        match self.repository.read::<T>(id).await {
            Ok(found) => Ok(found.value_or_default()),
            Err(error) if error.fault == Fault::Unreadable => {
                self.repository.log_error("read history", &error);
                Ok(T::default())
            }
            Err(error) => Err(error),
        }
    }

    pub(super) async fn order_timeline(&self, order: Id) -> Result<Timeline> {
        let id = self.row_names().await?.order_timeline(order);
        self.read_history(id).await
    }

    /// An event's copies and attempts, and operators' actions on an event or a record.
    pub(super) async fn steps_of(&self, record: Id) -> Result<Vec<Step>> {
        let id = self.row_names().await?.key_timeline(record.key_prefix());
        let timeline: Timeline = self.read_history(id).await?;
        Ok(timeline.steps_of(record).cloned().collect())
    }

    /// Newest first.
    pub async fn latest_actions(&self, limit: usize) -> Result<Vec<StepView>> {
        let timeline: Timeline = self.read_history(Id::ACTIONS).await?;
        let steps = timeline.steps.into_iter().rev().take(limit);
        Ok(steps.map(|step| StepView::new(step, None)).collect())
    }

    pub(super) fn own_step(&self, action: &str, record: Option<Id>) -> Step {
        let actor = Actor::Operator(self.author.clone());
        Step::new(self.repository.now(), actor, action, record)
    }

    /// Adds an action to the timelines of its `subjects`, which are records, events and orders.
    pub(super) async fn remember(&self, step: Step, subjects: &[Id]) {
        let names = match self.row_names().await {
            Ok(names) => names,
            Err(error) => return self.repository.log_error("store who has acted", &error),
        };
        let timelines = subjects.iter().map(|subject| timeline_of(*subject, names));
        join_all(timelines.map(|id| self.add_to(id, step.clone()))).await;
    }

    /// Adds an action, or a bulk of them, to the store's latest.
    pub(super) async fn remember_as_latest(&self, step: Step) {
        self.add_to(Id::ACTIONS, step).await;
    }

    /// The action has been taken by now, so a failure here is no failure of the action.
    async fn add_to(&self, timeline: Id, step: Step) {
        if let Err(error) = add_steps(self.repository, timeline, &[(step, ACTIONS_LAST)]).await {
            self.repository.log_error("store who has acted", &error);
        }
    }
}
