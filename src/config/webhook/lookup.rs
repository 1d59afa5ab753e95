//! What a webhook adds to a `lookup`: its events' ids, and its own credentials.

use http::HeaderMap;

use super::credentials::is_credential;
use crate::config::ClientRules;
use crate::config::lookup::LookupReader;
use crate::config::report::Report;
use crate::providers::event_id::EventId;
use crate::request::lookup::{Asker, Lookup};
use crate::request::selector::Selector;

/// `headers` are the webhook's own.
pub fn read(
    reader: &LookupReader,
    id: Option<&EventId>,
    headers: &HeaderMap,
    client: &ClientRules,
    report: &Report,
) -> Option<Lookup> {
    let keys = id.map(EventId::keys).unwrap_or_default();
    let mut lookup = reader.read(&keys)?;
    // An event has no client to ask for it, and another service gets none of the upstream's credentials.
    lookup.asker = match lookup.asker {
        Asker::Client => Asker::Proxy(headers.clone()),
        Asker::Nobody => Asker::Proxy(HeaderMap::new()),
        own @ Asker::Proxy(_) => own,
    };
    for selector in lookup.path.selectors() {
        let is_never_stored = match selector {
            Selector::Header(name) => is_credential(name, client) || headers.contains_key(name),
            Selector::Cookie(_) => true,
            _ => false,
        };
        if is_never_stored || client.is_credential(selector) {
            let problem = "is a credential, which must not be stored; choose another value";
            report.refuse(reader.shape.path.place, format!("{selector} {problem}"));
        }
    }
    Some(lookup)
}
