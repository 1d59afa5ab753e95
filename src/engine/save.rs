//! Makes the write that ends an attempt, and repeats it until the store takes it or another record stays.

use std::sync::Arc;
use std::time::Duration;

use super::Engine;
use crate::rules::id::Id;
use crate::rules::record::Record;
use crate::rules::save::{ClaimStatus, PendingWrite};
use crate::rules::time::Timestamp;
use crate::rules::version::{Found, Version};
use crate::store::{Fault, HandOver, Result, Store, Written};
use crate::telemetry::trace::{self, Child, Operation};
use crate::upstream::Upstream;

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// What the store holds after the first try of a save.
pub enum Saved {
    Ours(Record),
    /// Someone else's record stays, or the row is gone.
    Theirs(Option<Record>),
    /// The save goes on in the background: it has only been handed over, or the store has failed.
    Pending,
}

impl<S: Store, U: Upstream> Engine<S, U> {
    /// The write of `record` over the confirmed claim that has the version `claim`, and this `deadline`.
    pub(super) fn pending_write(
        &self,
        claim: Version,
        deadline: Timestamp,
        record: Record,
    ) -> PendingWrite {
        PendingWrite {
            record,
            version: self.repository.new_version(),
            claim,
            claim_status: ClaimStatus::Confirmed,
            deadline,
        }
    }

    pub(super) async fn save(self: &Arc<Self>, id: Id, write: PendingWrite) -> Saved {
        let span = trace::child(Operation::Save(id.kind()));
        self.save_once(id, write, span, None).await
    }

    /// Like `save`, but returns `head_start` after the write has been handed over, if that was before
    /// `until` and the store has not replied by then.
    ///
    /// These tasks are bounded, since each follows a claim that the same store has confirmed.
    pub(super) async fn save_unconfirmed(
        self: &Arc<Self>,
        id: Id,
        write: PendingWrite,
        until: Timestamp,
        head_start: Duration,
    ) -> Saved {
        let hand_over = HandOver::default();
        let saving = {
            let engine = self.clone();
            let hand_over = hand_over.clone();
            let span = trace::child(Operation::Save(id.kind()));
            let permit = self.shared.saving.acquire_regardless();
            tokio::spawn(Box::pin(async move {
                let saved = engine.save_once(id, write, span, Some(&hand_over)).await;
                drop(permit);
                saved
            }))
        };
        let is_on_its_way_in_time = async {
            hand_over.completed().await;
            if !head_start.is_zero() {
                Box::pin(tokio::time::sleep(head_start)).await;
            }
            self.repository.now() < until
        };
        tokio::select! {
            biased;
            true = is_on_its_way_in_time => Saved::Pending,
            saved = saving => saved.unwrap_or(Saved::Pending),
        }
    }

    async fn save_once(
        self: &Arc<Self>,
        id: Id,
        write: PendingWrite,
        span: Child,
        hand_over: Option<&HandOver>,
    ) -> Saved {
        let result = self.try_save(id, &write, hand_over).await;
        span.end(&result);
        match result {
            Ok(None) => Saved::Ours(write.record),
            Ok(Some(theirs)) => Saved::Theirs(theirs.value().cloned()),
            Err(error) => {
                self.repository.log_error("save a record", &error);
                self.save_in_background(id, write);
                Saved::Pending
            }
        }
    }

    /// These tasks are bounded, since each counts against `limits.in_flight`.
    pub(super) fn save_in_background(self: &Arc<Self>, id: Id, write: PendingWrite) {
        let engine = self.clone();
        let permit = self.shared.in_flight.acquire_regardless();
        tokio::spawn(async move {
            engine.save_until_done(id, &write).await;
            drop(permit);
        });
    }

    async fn save_until_done(&self, id: Id, write: &PendingWrite) {
        let mut pause = FIRST_PAUSE;
        while let Err(error) = self.try_save(id, write, None).await {
            // Trying again cannot make a row readable.
            if error.fault == Fault::Unreadable {
                tracing::error!(record = %id, "gave up saving a record: {error}");
                return;
            }
            self.repository.log_error("save a record", &error);
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(2 * pause);
        }
        tracing::debug!(record = %id, "a pending save has ended");
    }

    /// Returns what stays in place of our record, if something does.
    async fn try_save(
        &self,
        id: Id,
        write: &PendingWrite,
        hand_over: Option<&HandOver>,
    ) -> Result<Option<Found<Record>>> {
        let repository = &self.repository;
        let mut expect = Some(write.claim);
        loop {
            let written = repository
                .save(id, expect, write.version, &write.record, hand_over)
                .await?;
            let Written::Conflict(current) = written else {
                self.wake_waiters(id);
                if let Record::Unknown(_) = write.record {
                    self.shared.unsettled.backlog().add(id, repository.now());
                }
                return Ok(None);
            };
            if write.replaces(&current) {
                expect = current.version();
                continue;
            }
            // Giving way to someone else's record is safe only once no failover can take it back.
            if Box::pin(repository.confirm(id, &current)).await?.is_none() {
                tracing::debug!(record = %id, "a save gave way to another record");
                return Ok(Some(current));
            }
        }
    }
}
