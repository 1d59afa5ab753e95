//! Applies an operator's verdict to a record or an event.

use super::requeue::Requeued;
use super::{NotFound, Operator, OperatorError, View};
use crate::engine::{settle, tidy_order};
use crate::rules::id::{Id, Kind};
use crate::rules::record::Record;
use crate::rules::save::time_left_to_owner;
use crate::rules::timeline::Step;
use crate::rules::verdict::{Action, Verdict};
use crate::rules::version::{Found, Version};
use crate::store::{Store, StoreError, Written};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Apply,
    /// Checks the verdict, and writes nothing.
    DryRun,
}

/// A verdict that was not refused.
pub struct Acted {
    /// The record as it then is, or after a dry run as it would be.
    pub view: View,
    /// False if the record was already what the verdict asks for.
    pub changed: bool,
}

impl<S: Store> Operator<'_, S> {
    pub async fn act(
        &self,
        kind: Kind,
        id: Id,
        verdict: &Verdict,
        mode: Mode,
    ) -> Result<Acted, OperatorError> {
        let mut requeued = Requeued::default();
        let acted = self.act_on(kind, id, verdict, mode, &mut requeued).await?;
        requeued.link(self.repository).await?;
        if mode == Mode::DryRun {
            return Ok(acted);
        }
        if acted.changed {
            let step = self.own_step(verdict.action.name(), Some(id));
            self.remember_as_latest(step).await;
        }
        if verdict.action == Action::Erase {
            self.purge().await?;
        }
        Ok(acted)
    }

    /// The part of an action that a bulk of them repeats. The caller must link what is `requeued`.
    pub(super) async fn act_on(
        &self,
        kind: Kind,
        id: Id,
        verdict: &Verdict,
        mode: Mode,
        requeued: &mut Requeued,
    ) -> Result<Acted, OperatorError> {
        let is_erasing = verdict.action == Action::Erase && mode == Mode::Apply;
        loop {
            let (version, before) = match self.read_if_any(kind, id).await? {
                Found::Present { version, value } => (version, value),
                Found::Absent if verdict.action == Action::Erase => {
                    let view = View::without_record(id, "gone");
                    return self.erase_leftover(view, verdict, mode).await;
                }
                Found::Absent => return Err(NotFound::row(id).into()),
            };
            if verdict.action == Action::Erase && before == Record::Released {
                let view = View::new(id, Some(version), &before, self.repository.now());
                return self.erase_leftover(view, verdict, mode).await;
            }
            let after = self.judge(id, version, &before, verdict).await?;
            // The record goes last, since only it says where its other traces are.
            if is_erasing {
                let details = before.details();
                let values = details.as_ref().map(|details| details.indexed_values());
                self.erase_traces(id, &values.unwrap_or_default()).await?;
            }
            let now = self.repository.now();
            let Some(after) = after else {
                let view = View::new(id, Some(version), &before, now);
                return Ok(Acted {
                    view,
                    changed: false,
                });
            };
            if mode == Mode::DryRun {
                let view = View::new(id, None, &after, now);
                return Ok(Acted {
                    view,
                    changed: true,
                });
            }
            let owners_time = time_left_to_owner(&before, now);
            if !owners_time.is_zero() {
                tokio::time::sleep(owners_time).await;
            }
            // The step is dated now, so that it comes before the delivery that it leads to.
            let step = self.own_step(verdict.action.name(), Some(id));
            // After a conflict, the verdict is checked again, against what is there now.
            let Written::As(version) = self.replace(id, version, &before, &after).await? else {
                continue;
            };
            let view = View::new(id, Some(version), &after, now);
            self.report(step, &view, &before).await;
            if let Record::Queued(queued) = after {
                requeued.add(id, queued);
            }
            return Ok(Acted {
                view,
                changed: true,
            });
        }
    }

    /// What the record is to become. `None` if it is that already.
    async fn judge(
        &self,
        id: Id,
        version: Version,
        record: &Record,
        verdict: &Verdict,
    ) -> Result<Option<Record>, OperatorError> {
        let now = self.repository.now();
        if let (Action::Redeliver, Record::Done(done)) = (verdict.action, record)
            && let Some(event) = self.archived(id, done).await?
        {
            let queued = verdict.redeliver_archived(version, done, &event, now)?;
            return Ok(Some(queued));
        }
        Ok(verdict.apply(id.kind(), version, record, now)?)
    }

    async fn replace(
        &self,
        id: Id,
        version: Version,
        before: &Record,
        after: &Record,
    ) -> Result<Written<Record>, StoreError> {
        let repository = self.repository;
        // An order learns of its move from the record, so it must have done so before that is gone.
        if let (Record::Done(done), Record::Queued(_)) = (before, after)
            && let Some(order) = done.moves
        {
            tidy_order(repository, order, self.order_states).await?;
        }
        // Settling lets the order go on, and its later events must not pass one that is redelivered.
        if let Record::Queued(_) = after {
            return repository.write(id, Some(version), after).await;
        }
        let states = self.order_states;
        settle(repository, id, Some(version), before, after, states).await
    }

    /// Writes an action to the audit trail, and to the timelines of its record and its order.
    async fn report(&self, mut step: Step, after: &View, before: &Record) {
        let id = after.id;
        // What has just been erased is not written anew to a log.
        let named = if after.erased {
            &Record::Released
        } else {
            before
        };
        self.log(&step.outcome, id, named, after.status);
        step.status = after.status;
        let mut subjects = vec![id];
        if let Some(details) = before.details() {
            step.event_type = details.event_type.clone();
            subjects.extend(details.order.as_ref().map(|order| order.id));
        }
        self.remember(step, &subjects).await;
    }
}
