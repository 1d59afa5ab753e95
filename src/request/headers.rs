//! Which headers belong to a message, and which only to the connection that carried it.

use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use smallvec::SmallVec;

/// Marks an answer that comes from the store.
pub const REPLAYED: HeaderName = HeaderName::from_static("idempotent-replayed");

/// In these a balancer passes on the scheme and the host that the client asked for.
pub const FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");
pub const FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");

/// The comma-separated words of every header of that name.
pub fn tokens(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &[u8]> {
    headers
        .get_all(name)
        .into_iter()
        .flat_map(|value| value.as_bytes().split(|byte| *byte == b','))
        .map(<[u8]>::trim_ascii)
}

/// Removes the headers that belong to one connection, and those that `Connection` names.
///
/// A header that is `needed` stays even if it is named: a sender must not strip what protection rests on.
pub fn strip_hop_by_hop(headers: &mut HeaderMap, needed: impl Fn(&HeaderName) -> bool) {
    let hop_by_hop = headers.keys().filter(|name| is_hop_by_hop(name));
    let mut unwanted: SmallVec<[HeaderName; 4]> = hop_by_hop.cloned().collect();
    if unwanted.is_empty() {
        return;
    }
    for token in tokens(headers, header::CONNECTION) {
        // The usual token is skipped without making a name of it. That header is hop-by-hop anyway.
        if token == b"keep-alive" {
            continue;
        }
        if let Ok(name) = HeaderName::from_bytes(token)
            && name != header::HOST
            && !needed(&name)
        {
            unwanted.push(name);
        }
    }
    // A length beside a transfer coding is not the body's.
    if headers.contains_key(header::TRANSFER_ENCODING) {
        unwanted.push(header::CONTENT_LENGTH);
    }
    for name in unwanted {
        headers.remove(name);
    }
}

fn is_hop_by_hop(name: &HeaderName) -> bool {
    matches!(
        name.as_str(),
        "connection"
            | "keep-alive"
            | "proxy-connection"
            | "proxy-authorization"
            | "te"
            | "transfer-encoding"
            | "upgrade"
    )
}

/// Adds `value` to the end of a header that is a comma-separated list.
pub fn append_to_list(headers: &mut HeaderMap, name: HeaderName, value: HeaderValue) {
    if headers.append(&name, value) {
        merge(headers, name, b", ");
    }
}

/// Makes one header of all that have the name.
pub fn merge(headers: &mut HeaderMap, name: HeaderName, separator: &[u8]) {
    let values = headers.get_all(&name).iter().map(HeaderValue::as_bytes);
    let values: Vec<_> = values.collect();
    if values.len() < 2 {
        return;
    }
    if let Ok(joined) = HeaderValue::from_bytes(&values.join(separator)) {
        headers.insert(name, joined);
    }
}
