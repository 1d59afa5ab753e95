//! Sorts notes by the row that they go to, so that each row is written once.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::{add_steps, revise, timeline_of};
use crate::limiter::Permit;
use crate::rules::id::Id;
use crate::rules::index::{Archived, Index, IndexEntry, RowNames};
use crate::rules::timeline::Step;
use crate::rules::work::Event;
use crate::store::{Repository, Result, Store};

/// Something that waits to be written.
pub enum Note {
    /// `subject` is an order or an event.
    Step {
        subject: Id,
        step: Step,
        keep_for: Duration,
    },
    Value {
        value: String,
        entry: IndexEntry,
    },
    Copy(EventCopy),
}

/// An event for the archive.
pub struct EventCopy {
    pub id: Id,
    pub event: Arc<Event>,
    pub lifetime: Duration,
    /// Counts its bytes until they have been written.
    pub _room: Permit,
}

/// All that one row is to gain.
pub enum Change {
    Timeline(Id, Vec<(Step, Duration)>),
    Index(Id, Vec<IndexEntry>),
    Archive(Id, EventCopy),
}

pub fn by_row(notes: Vec<Note>, names: RowNames) -> Vec<Change> {
    let mut timelines: BTreeMap<Id, Vec<_>> = BTreeMap::new();
    let mut indexes: BTreeMap<Id, Vec<_>> = BTreeMap::new();
    let mut copies = BTreeMap::new();
    for note in notes {
        match note {
            Note::Step {
                subject,
                step,
                keep_for,
            } => {
                let row = timeline_of(subject, names);
                timelines.entry(row).or_default().push((step, keep_for));
            }
            Note::Value { value, entry } => {
                indexes.entry(names.index(&value)).or_default().push(entry);
            }
            Note::Copy(copy) => {
                copies.insert(names.archive(copy.id), copy);
            }
        }
    }
    // A copy comes first, so that an event whose delivery shows in its timeline is in the archive too.
    let mut changes = Vec::new();
    for (id, copy) in copies {
        changes.push(Change::Archive(id, copy));
    }
    for (id, entries) in indexes {
        changes.push(Change::Index(id, entries));
    }
    for (id, steps) in timelines {
        changes.push(Change::Timeline(id, steps));
    }
    changes
}

impl Change {
    pub fn note_count(&self) -> usize {
        match self {
            Self::Timeline(_, steps) => steps.len(),
            Self::Index(_, entries) => entries.len(),
            Self::Archive(..) => 1,
        }
    }

    pub async fn write<S: Store>(&self, repository: &Repository<S>) -> Result<()> {
        match self {
            Self::Timeline(id, steps) => add_steps(repository, *id, steps).await,
            Self::Index(id, entries) => {
                revise(repository, *id, |stored: Option<&Index>| {
                    let empty = Index::default();
                    stored.unwrap_or(&empty).with(entries, repository.now())
                })
                .await
            }
            Self::Archive(id, copy) => {
                revise(repository, *id, |stored| match stored {
                    Some(Archived::Erased) => None,
                    Some(Archived::Kept { .. }) | None => Some(Archived::Kept {
                        event: copy.event.clone(),
                        lifetime: copy.lifetime,
                    }),
                })
                .await
            }
        }
    }
}
