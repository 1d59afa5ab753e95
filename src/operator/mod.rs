//! What operators can see and do. The commands and the console both go through [`Operator`].

mod act;
mod browse;
mod bulk;
mod copy;
mod erase;
mod filter;
mod leftovers;
mod loss;
mod orders;
mod requeue;
mod rows;
mod search;
mod select;
mod show;
mod steps;
mod verdict_json;
mod view;

use tokio::sync::OnceCell;

pub use self::act::{Acted, Mode};
pub use self::browse::{InvalidPosition, Position};
pub use self::bulk::{Applied, Job, Report};
pub use self::copy::{Copied, CopyObserver, StoreCopy};
pub use self::filter::{Filter, InvalidFilter, Statuses, listed_state, parse_text, parse_time};
pub use self::orders::{OrderRef, UnlistedState};
pub use self::search::Results;
pub use self::select::SelectionDigest;
pub use self::show::Content;
pub use self::steps::StepView;
pub use self::verdict_json::{InvalidVerdict, WrittenVerdict, parse_order_effect};
pub use self::view::{OrderView, View};
use crate::rules::id::{Id, Kind};
use crate::rules::index::RowNames;
use crate::rules::record::Record;
use crate::rules::timeline::{Author, Via};
use crate::rules::verdict::Refusal;
use crate::store::{Repository, StoreError};
use crate::telemetry::{Audit, Line};

const MAX_NAME_CHARACTERS: usize = 64;

/// An operator's access to a store. It decides nothing: `rules::verdict` says what is allowed.
pub struct Operator<'a, S> {
    pub repository: &'a Repository<S>,
    audit: &'a Audit,
    order_states: &'a [String],
    author: Author,
    row_names: OnceCell<RowNames>,
}

#[derive(Debug, thiserror::Error)]
pub enum OperatorError {
    #[error(transparent)]
    NotFound(#[from] NotFound),
    #[error("{0}{hint}", hint = force_hint(.0))]
    Refused(#[from] Refusal),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("it was not tried, since the store had failed: {0}")]
    NotTried(StoreError),
    #[error("the rows are erased, but the store's journal may still hold them ({0}); erase again")]
    NotPurged(StoreError),
    #[error(
        "nothing was changed: the filter no longer selects the rows of that dry run, as they were; \
         run --dry-run again"
    )]
    SelectionChanged,
}

#[derive(Debug, thiserror::Error)]
pub enum NotFound {
    #[error("{0} is no record's id; try `onceward events`")]
    NotARecord(Id),
    #[error("{0} is no event's id; try `onceward records`")]
    NotAnEvent(Id),
    #[error("there is no record {0}; it may have expired")]
    Record(Id),
    #[error("there is no event {0}; it may have expired")]
    Event(Id),
    #[error("there is no order {0:?}; it has not moved, or has expired")]
    Order(String),
    #[error("it has no stored answer: it is not done, was settled without one, or was erased")]
    Answer,
    #[error("this event is settled, so its bytes are gone; a webhook's `archive` keeps them")]
    Body,
}

#[derive(Debug, thiserror::Error)]
#[error("an operator's name has 1 to {MAX_NAME_CHARACTERS} characters, and no control characters")]
pub struct InvalidName;

pub fn author(name: &str, via: Via) -> Result<Author, InvalidName> {
    let name = name.trim();
    let length = name.chars().count();
    if !(1..=MAX_NAME_CHARACTERS).contains(&length) || name.contains(char::is_control) {
        return Err(InvalidName);
    }
    let name = name.to_owned();
    Ok(Author { name, via })
}

fn force_hint(refusal: &Refusal) -> &'static str {
    match refusal {
        Refusal::NeedsForce(_) => "; if you are sure, use --force",
        _ => "",
    }
}

impl OperatorError {
    /// The message for someone who is not at the command line.
    pub fn without_flags(&self) -> String {
        match self {
            Self::Refused(Refusal::NeedsForce(risk)) => format!("{risk}; it needs force"),
            other => other.to_string(),
        }
    }
}

impl NotFound {
    fn row(id: Id) -> Self {
        match id.kind() {
            Kind::Event => Self::Event(id),
            _ => Self::Record(id),
        }
    }
}

impl<'a, S> Operator<'a, S> {
    pub fn new(
        repository: &'a Repository<S>,
        audit: &'a Audit,
        order_states: &'a [String],
        author: Author,
    ) -> Self {
        Self {
            repository,
            audit,
            order_states,
            author,
            row_names: OnceCell::new(),
        }
    }

    /// Writes an audit line about the row `id`, which held `record`.
    fn log(&self, action: &str, id: Id, record: &Record, status: Option<u16>) {
        let outcome = format!("operator_{action}");
        let details = record.details();
        let mut line = Line {
            outcome: &outcome,
            record: Some(id),
            status,
            operator: Some(&self.author.name),
            ..Line::default()
        };
        if let Some(details) = &details {
            line.order = details.order.as_ref().map(|order| order.name.as_str());
            line.event_type = details.event_type.as_deref();
            if id.kind() == Kind::Event {
                line.event = details.key.as_deref();
            }
        }
        self.audit.write(&line);
    }
}
