//! Writes what operators later search: timelines, the index of values, the archive and the totals.
//!
//! History is secondary. No request waits for it or reads it, so a write that fails, or that there is
//! no room for, changes nothing that runs or is answered. Requests hand their notes to the process's
//! [`Recorder`], which writes them in the background. Operators' actions go through [`add_steps`].

mod batch;
mod recorder;

use std::time::Duration;

pub use self::recorder::Recorder;
use crate::rules::id::{Id, Kind};
use crate::rules::index::RowNames;
use crate::rules::timeline::{Step, Timeline};
use crate::rules::version::Found;
use crate::store::format::Stored;
use crate::store::{Fault, Repository, Result, Store, Written};

/// How often a row of history is tried while other instances keep changing it.
const MAX_TRIES: usize = 16;

/// The id of the timeline that holds the steps of an order, a record or an event.
pub fn timeline_of(subject: Id, names: RowNames) -> Id {
    match subject.kind() {
        Kind::Order => names.order_timeline(subject),
        _ => names.key_timeline(subject.key_prefix()),
    }
}

/// Adds steps to a timeline, each with the time for which it is to be kept.
pub async fn add_steps<S: Store>(
    repository: &Repository<S>,
    timeline: Id,
    steps: &[(Step, Duration)],
) -> Result<()> {
    revise(repository, timeline, |stored: Option<&Timeline>| {
        let mut timeline = stored.cloned().unwrap_or_default();
        let now = repository.now();
        for (step, keep_for) in steps {
            timeline.add(step.clone(), *keep_for, now);
        }
        Some(timeline)
    })
    .await
}

/// Writes what `change` makes of a row, which is first guessed to be absent.
///
/// Unlike [`Repository::update`], it gives up on a row that is fought over.
async fn revise<S: Store, T: Stored>(
    repository: &Repository<S>,
    id: Id,
    change: impl Fn(Option<&T>) -> Option<T>,
) -> Result<()> {
    let mut found = Found::Absent;
    for _ in 0..MAX_TRIES {
        let Some(value) = change(found.value()) else {
            return Ok(());
        };
        match repository.write(id, found.version(), &value).await? {
            Written::As(_) => return Ok(()),
            Written::Conflict(current) => found = current,
        }
    }
    Err(Fault::Unavailable.because("others keep changing the same row"))
}
