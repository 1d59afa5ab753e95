//! A `lookup`: where to ask the backend about a payment or an event, and how to read what it says.
//!
//! A [`Lookup`] comes from the config. It makes an [`Inquiry`] out of a client's retry or out of a
//! stored record, and then reads the backend's answer to that as a [`Reading`].

mod inquiry;
mod proof;
mod reading;
mod template;
#[cfg(test)]
mod tests;

use http::{HeaderMap, HeaderName, StatusCode};

pub use self::inquiry::Inquiry;
pub use self::proof::Unproven;
pub use self::reading::Reading;
pub use self::template::Template;
use super::condition::Condition;
use super::json::Pointer;
use super::selector::Selector;
use crate::rules::lookup::Patience;

#[derive(Clone, Debug)]
pub struct Lookup {
    pub path: Template,
    /// Where the payment is in the answer. `None` for the whole body.
    pub result: Option<Pointer>,
    /// The status with which a payment that is found is replayed.
    pub status: StatusCode,
    /// The results that are final. Empty for any.
    pub when: Vec<Condition>,
    /// Where a result says when it was made.
    pub created: Option<Pointer>,
    /// The answers that mean "there is no such payment".
    pub absent: Vec<Condition>,
    /// `release_after`, counted from the record's deadline.
    pub patience: Patience,
    pub asker: Asker,
    /// Whether it asks another service than the request went to.
    pub has_own_upstream: bool,
    /// The route's `send_key`, which `path` fills with the derived key.
    pub send_key: Option<HeaderName>,
    pub client: ClientValues,
    /// Whether a payment that is found may replace a stored 5xx.
    pub replaces_errors: bool,
}

/// In whose name a lookup is made.
#[derive(Clone, Debug)]
pub enum Asker {
    /// A client's retry asks, with its own headers.
    Client,
    /// A client's retry asks another service, which gets no credential.
    Nobody,
    /// The proxy asks with these headers, so it needs no retry.
    Proxy(HeaderMap),
}

/// The values of a request that say whose it is. A webhook has none.
#[derive(Clone, Debug, Default)]
pub struct ClientValues {
    /// These are never stored, and no result has to hold them.
    pub credentials: Vec<Selector>,
    /// These choose the account, so a lookup without them may search the wrong one.
    pub scope: Vec<Selector>,
    /// Headers that choose no account, whatever their names suggest.
    pub ignored: Vec<String>,
}

impl Lookup {
    pub fn runs_in_background(&self) -> bool {
        matches!(self.asker, Asker::Proxy(_))
    }

    fn is_derived_key(&self, selector: &Selector) -> bool {
        let send_key = self.send_key.as_ref();
        send_key.is_some_and(|name| selector.is_header(name))
    }

    fn uses_derived_key(&self) -> bool {
        let mut selectors = self.path.selectors();
        selectors.any(|selector| self.is_derived_key(selector))
    }
}
