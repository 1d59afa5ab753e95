//! Where an event's id is, and the id of the record that it gives.

use std::borrow::Cow;
use std::fmt;

use super::signature::{Scheme, Verified, content_id};
use crate::request::selector::{Message, Selector, Unreadable, Value, Values};
use crate::request::text::{excerpt, join};
use crate::rules::id::{Digest, Hasher, Id, Kind};

/// How much of an event's id is stored for operators to read. All of it is hashed.
const SHOWN_ID_BYTES: usize = 1024;
/// A later part that is longer than this is a piece of the body, and is shown as its hash.
const SHOWN_PART_BYTES: usize = 128;

pub enum EventId {
    Selectors(Vec<Selector>),
    /// An id of which some part has fallbacks or is the whole body.
    Parts(Vec<IdPart>),
    /// In [`Verified::id`].
    FromScheme,
    /// Events have none. Equal ones run one at a time, and none is taken for a copy.
    None,
}

/// The first of these that an event has.
pub struct IdPart(pub Vec<IdSource>);

#[derive(Clone, PartialEq)]
pub enum IdSource {
    Selected(Selector),
    /// The SHA-256 of the whole body, in hexadecimal.
    Body,
}

#[derive(Debug)]
pub enum IdError {
    Missing,
    Unreadable(Unreadable),
}

impl EventId {
    /// The parts of the id that the sender gave the event. `None` for a sender whose events have none.
    pub fn read<'a>(
        &self,
        event: &Message<'a>,
        verified: &'a Verified,
    ) -> Result<Option<Values<'a>>, IdError> {
        let values = match self {
            Self::None => return Ok(None),
            Self::Selectors(selectors) => Selector::read_all(selectors, event),
            Self::Parts(parts) => parts.iter().map(|part| part.read(event)).collect(),
            Self::FromScheme => Ok(verified.id.as_deref().map(as_values)),
        };
        match values {
            Ok(Some(values)) => Ok(Some(values)),
            Ok(None) => Err(IdError::Missing),
            Err(cause) => Err(IdError::Unreadable(cause)),
        }
    }

    /// The id of the event's record. Stores hold these, so they must never change.
    ///
    /// Unless it is made of plain selectors, an id may go on with parts that no operator could know.
    /// Those count as part of its owner, so that `events find` needs only the first.
    pub fn record_id(&self, owner: Digest, values: &Values) -> Id {
        if let (Self::Parts(_) | Self::FromScheme, [first, rest @ ..]) = (self, &values[..]) {
            let owner = Hasher::of([owner, Hasher::of(rest)]);
            return Id::new(Kind::Event, &owner, [first]);
        }
        Id::new(Kind::Event, &owner, values)
    }

    /// The id as operators see it.
    pub fn show(&self, values: &Values) -> String {
        let mut shown = values.clone();
        if let Self::Parts(_) = self {
            for value in shown.iter_mut().skip(1) {
                if value.len() > SHOWN_PART_BYTES {
                    *value = content_id(value).into_bytes().into();
                }
            }
        }
        excerpt(&shown.join(&b' '), SHOWN_ID_BYTES)
    }

    /// Whether nobody can send a captured body under the id of an event with another body.
    pub fn is_signed_by(&self, scheme: &Scheme) -> bool {
        let parts = self.sources();
        if parts.iter().any(|part| part[..] == [IdSource::Body]) {
            return true;
        }
        parts.iter().flatten().all(|source| match source {
            IdSource::Selected(selector) => scheme.covers(selector),
            IdSource::Body => true,
        })
    }

    /// Whether this id has every part of `other`, and so tells apart all that it does.
    pub fn includes(&self, other: &Self) -> bool {
        let own = self.sources();
        let others = other.sources();
        !others.is_empty() && others.iter().all(|part| own.contains(part))
    }

    /// The lists of selectors that each give the whole id.
    pub fn keys(&self) -> Vec<&[Selector]> {
        match self {
            Self::Selectors(selectors) => vec![selectors],
            Self::Parts(parts) if parts.len() == 1 => {
                let sources = parts.iter().flat_map(|part| &part.0);
                let selectors = sources.filter_map(IdSource::selector);
                selectors.map(std::slice::from_ref).collect()
            }
            Self::Parts(_) | Self::FromScheme | Self::None => Vec::new(),
        }
    }

    /// For each part, the places where it is looked for.
    pub fn sources(&self) -> Vec<Vec<IdSource>> {
        match self {
            Self::Selectors(selectors) => {
                let sources = selectors.iter().cloned().map(IdSource::Selected);
                sources.map(|source| vec![source]).collect()
            }
            Self::Parts(parts) => parts.iter().map(|part| part.0.clone()).collect(),
            Self::FromScheme | Self::None => Vec::new(),
        }
    }
}

impl IdPart {
    fn read<'a>(&self, event: &Message<'a>) -> Result<Option<Value<'a>>, Unreadable> {
        for source in &self.0 {
            let value = match source {
                IdSource::Selected(selector) => selector.read(event)?,
                // Like any empty value, an empty body is no name for unrelated requests to share.
                IdSource::Body if event.body.is_empty() => None,
                IdSource::Body => Some(content_id(event.body).into_bytes().into()),
            };
            if value.is_some() {
                return Ok(value);
            }
        }
        Ok(None)
    }
}

impl IdSource {
    pub fn selector(&self) -> Option<&Selector> {
        match self {
            Self::Selected(selector) => Some(selector),
            Self::Body => None,
        }
    }
}

fn as_values(parts: &[String]) -> Values<'_> {
    let values = parts.iter().map(|part| Cow::Borrowed(part.as_bytes()));
    values.collect()
}

impl fmt::Display for EventId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Selectors(selectors) => f.write_str(&join(selectors, " + ")),
            Self::Parts(parts) => f.write_str(&join(parts, " + ")),
            Self::FromScheme => f.write_str("the provider's"),
            Self::None => f.write_str("none: events are serialised, not de-duplicated"),
        }
    }
}

impl fmt::Display for IdPart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0[..] {
            [only] => only.fmt(f),
            several => write!(f, "({})", join(several, " or ")),
        }
    }
}

impl fmt::Display for IdSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Selected(selector) => selector.fmt(f),
            Self::Body => f.write_str("body"),
        }
    }
}
