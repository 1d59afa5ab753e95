//! Reads a request's path as a backend would, so that another spelling cannot avoid a route.
//!
//! [`Path::new`] normalises the path once for each request. Routes then test it with a [`Pattern`].
//! [`LoosePath`] covers the spellings on which backends disagree, so that those can be refused.

mod host;
mod loose;
mod pattern;
mod query;
mod segment;

use std::borrow::Cow;

use percent_encoding::percent_decode;

pub use self::host::{HostName, host_of};
pub use self::loose::{LoosePath, Suffixes};
pub use self::pattern::{Pattern, PatternError};
pub use self::query::loose_fields;
use crate::rules::id::{Digest, Hasher};

#[derive(Debug, PartialEq, Eq)]
pub struct Path<'a> {
    /// The decoded segments, with no empty or dot segments. Letter case is kept, because ids
    /// depend on it.
    pub segments: Vec<Cow<'a, [u8]>>,
    /// What backends leave out when they route, but may still act on: `;name=value` parameters,
    /// and a suffix such as `.json`.
    pub extras: Vec<u8>,
}

impl<'a> Path<'a> {
    pub fn new(raw: &'a str) -> Self {
        let mut path = Self {
            segments: Vec::new(),
            extras: Vec::new(),
        };
        let needs_decoding = memchr::memchr2(b'%', b';', raw.as_bytes()).is_some();
        for segment in split_at_slashes(raw.as_bytes()) {
            if needs_decoding {
                path.push_encoded(segment);
            } else {
                path.push(Cow::Borrowed(segment));
            }
        }
        path
    }

    /// Returns the hash that stands for this path in ids. It ignores letter case, because a backend
    /// may do so too, and then two spellings must not get a record each.
    pub fn caseless_digest(&self) -> Digest {
        let segments = self.segments.iter();
        Hasher::of(segments.map(|segment| segment.to_ascii_lowercase()))
    }

    /// Returns the path as it is read by backends that decode `%2F` before they route, or that take
    /// a suffix for a format. Returns `None` if those backends read it as all others do.
    pub fn lenient(&self) -> Option<Self> {
        let may_differ = self
            .segments
            .iter()
            .any(|segment| memchr::memchr2(b'/', b'.', segment).is_some());
        if !may_differ {
            return None;
        }
        let mut path = Self {
            segments: Vec::new(),
            extras: self.extras.clone(),
        };
        for segment in &self.segments {
            for piece in split_at_slashes(segment) {
                path.push(Cow::Owned(piece.to_vec()));
            }
        }
        path.move_suffix_to_extras();
        Some(path)
    }

    fn push_encoded(&mut self, segment: &'a [u8]) {
        let name_end = memchr::memchr(b';', segment).unwrap_or(segment.len());
        let (name, parameters) = segment.split_at(name_end);
        self.extras.extend_from_slice(parameters);
        self.push(percent_decode(name).into());
    }

    /// Adds a decoded segment, resolving `.` and `..`.
    fn push(&mut self, segment: Cow<'a, [u8]>) {
        match &*segment {
            b"" | b"." => {}
            b".." => {
                self.segments.pop();
            }
            _ => self.segments.push(segment),
        }
    }

    fn move_suffix_to_extras(&mut self) {
        let Some(last) = self.segments.last_mut() else {
            return;
        };
        let Some(dot) = memchr::memrchr(b'.', last) else {
            return;
        };
        // A leading dot, as in `.well-known`, starts a name and not a suffix.
        if dot > 0 {
            self.extras.extend(last.to_mut().drain(dot..));
        }
    }
}

fn split_at_slashes(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|byte| *byte == b'/')
}
