//! The headers that are compared between a request and its retry, though they are in no fingerprint.

use std::net::IpAddr;

use http::header::{COOKIE, HOST};
use http::{HeaderMap, HeaderName};

use crate::request::headers::FORWARDED_HOST;
use crate::request::selector::Selector;
use crate::request::text::split_at_first;
use crate::rules::digest::{self, Mark, Marks};
use crate::rules::id::{Digest, Hasher};

/// A header names an account if one of these is a word of its name. `docs/configuration.md` lists them.
const ACCOUNT_WORDS: [&str; 22] = [
    "account",
    "behalf",
    "business",
    "company",
    "customer",
    "entity",
    "environment",
    "impersonate",
    "merchant",
    "org",
    "organisation",
    "organization",
    "project",
    "realm",
    "seller",
    "shop",
    "store",
    "subaccount",
    "team",
    "tenant",
    "user",
    "workspace",
];

/// These name an account too, in other words.
const ACCOUNT_HEADERS: [&str; 2] = ["stripe-context", "paypal-auth-assertion"];

/// A header with one of these words describes software or a person's device, as `User-Agent` does.
const NOT_ACCOUNT_WORDS: [&str; 3] = ["agent", "fetch", "ip"];

/// The headers that may differ on a retry which has no known credential. They describe the connection,
/// the body's framing, the key, or this one attempt.
const NOISE_HEADERS: [&str; 33] = [
    "accept-encoding",
    "amz-sdk-invocation-id",
    "amz-sdk-request",
    "b3",
    "baggage",
    "cache-control",
    "cf-ray",
    "connection",
    "content-length",
    "content-type",
    "date",
    "expect",
    "host",
    "idempotency-key",
    "keep-alive",
    "newrelic",
    "pragma",
    "priority",
    "request-context",
    "request-id",
    "te",
    "transfer-encoding",
    "via",
    "x-amz-cf-id",
    "x-correlation-id",
    "x-forwarded-host",
    "x-forwarded-port",
    "x-forwarded-server",
    "x-idempotency-key",
    "x-queue-start",
    "x-request-id",
    "x-request-start",
    "x-stripe-client-telemetry",
];

const NOISE_PREFIXES: [&str; 4] = ["sec-fetch-", "x-b3-", "x-datadog-", "x-envoy-expected-"];

/// A header with one of these words traces a request or counts its attempts.
const NOISE_WORDS: [&str; 6] = [
    "attempt",
    "retries",
    "retry",
    "trace",
    "traceparent",
    "tracestate",
];

/// How many of a request's headers and cookies a refusal can name. All of them are compared.
const MAX_ANONYMOUS_MARKS: usize = 64;
/// How much of a header's name is kept, so that a client cannot make its rows large.
const MAX_NAME_BYTES: usize = 64;

/// The host that the client asked for, with its port. A balancer may have moved it out of `Host`.
pub fn public_host(headers: &HeaderMap) -> Option<&str> {
    let header = headers.get(FORWARDED_HOST).or_else(|| headers.get(HOST))?;
    let first = header.to_str().ok()?.split(',').next()?;
    Some(first.trim())
}

/// The request's host name, and its headers that name an account.
pub fn context(headers: &HeaderMap, salt: &Digest) -> Marks {
    let mut marks = Vec::new();
    if let Some(host) = public_host(headers).and_then(host_name) {
        marks.push(mark(digest::HOST, [host.as_bytes()], salt));
    }
    for name in headers.keys() {
        if names_an_account(name.as_str()) {
            marks.push(mark(name.as_str(), headers.get_all(name), salt));
        }
    }
    Marks(marks)
}

/// `None` for an IP address and for `localhost`, which say only how the proxy was reached.
fn host_name(host: &str) -> Option<String> {
    if host.starts_with('[') {
        return None;
    }
    let name = host.split(':').next()?.trim_end_matches('.');
    if name.is_empty() || name.eq_ignore_ascii_case("localhost") || name.parse::<IpAddr>().is_ok() {
        return None;
    }
    Some(name.to_ascii_lowercase())
}

/// Whether a header of this name leaves a mark in [`context`].
pub fn names_an_account(name: &str) -> bool {
    if ACCOUNT_HEADERS.contains(&name) {
        return true;
    }
    words(name).any(is_account_word) && !words(name).any(|word| NOT_ACCOUNT_WORDS.contains(&word))
}

/// A word counts with `id` run on, as in `X-TenantId`, and in the plural.
fn is_account_word(word: &str) -> bool {
    let endings = ["s", "id", "name", "code", "key"].iter();
    let mut stems = endings.filter_map(|ending| word.strip_suffix(ending));
    ACCOUNT_WORDS.contains(&word) || stems.any(|stem| ACCOUNT_WORDS.contains(&stem))
}

fn words(name: &str) -> impl Iterator<Item = &str> {
    name.split(['-', '_', '.'])
}

/// The headers and cookies of a request that has no known credential. Any of them may be an unknown one.
pub struct Anonymous<'a> {
    /// Sorted by name. The values of one name keep their order.
    values: Vec<(String, &'a [u8])>,
}

impl<'a> Anonymous<'a> {
    pub fn new(headers: &'a HeaderMap, ignore: &[Selector]) -> Self {
        let mut values = Vec::new();
        for (name, value) in headers {
            if is_noise(name.as_str()) || ignore.iter().any(|ignored| ignored.is_header(name)) {
                continue;
            }
            if name == COOKIE {
                values.extend(cookies(value.as_bytes(), ignore));
            } else {
                values.push((
                    name.as_str().to_owned(),
                    stable_value(name, value.as_bytes()),
                ));
            }
        }
        values.sort_by(|(one, _), (other, _)| one.cmp(other));
        Self { values }
    }

    pub fn digest(&self) -> Digest {
        let mut hasher = Hasher::default();
        for (name, value) in &self.values {
            hasher.part(name).part(value);
        }
        hasher.finish()
    }

    pub fn marks(&self, salt: &Digest) -> Marks {
        let by_name = self.values.chunk_by(|(one, _), (other, _)| one == other);
        let marks = by_name.map(|same| mark(&same[0].0, same.iter().map(|(_, value)| value), salt));
        Marks(marks.take(MAX_ANONYMOUS_MARKS).collect())
    }
}

fn is_noise(name: &str) -> bool {
    NOISE_HEADERS.contains(&name)
        || NOISE_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        || words(name).any(|word| NOISE_WORDS.contains(&word))
}

/// Of the addresses that a request has come through, only the client's own counts. The others belong
/// to balancers, and differ from one attempt to the next.
fn stable_value<'a>(name: &HeaderName, value: &'a [u8]) -> &'a [u8] {
    if name == "x-forwarded-for" || name == "forwarded" {
        return split_at_first(value, b',').0;
    }
    value
}

fn cookies<'a>(header: &'a [u8], ignore: &[Selector]) -> Vec<(String, &'a [u8])> {
    let mut cookies = Vec::new();
    for cookie in header.split(|byte| *byte == b';').map(<[u8]>::trim_ascii) {
        let name = String::from_utf8_lossy(split_at_first(cookie, b'=').0);
        let is_ignored = ignore
            .iter()
            .any(|ignored| matches!(ignored, Selector::Cookie(own) if *own == name));
        if cookie.is_empty() || is_ignored {
            continue;
        }
        // A cookie with no name is all value, which must not be stored as a name.
        let name = if cookie.contains(&b'=') { &*name } else { "" };
        cookies.push((format!("cookie:{name}"), cookie));
    }
    cookies
}

fn mark<V: AsRef<[u8]>>(name: &str, values: impl IntoIterator<Item = V>, salt: &Digest) -> Mark {
    let mut hasher = Hasher::default();
    hasher.part(salt).part(name);
    for value in values {
        hasher.part(value);
    }
    Mark {
        name: name[..name.floor_char_boundary(MAX_NAME_BYTES)].to_owned(),
        value: u128::from_le_bytes(hasher.finish()) as u64,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ports_addresses_and_localhost_are_no_host_names() {
        assert_eq!(host_name("Shop.example.:8443").unwrap(), "shop.example");
        for host in ["", "localhost:80", "127.0.0.1:80", "[::1]:80"] {
            assert_eq!(host_name(host), None, "{host}");
        }
    }

    #[test]
    fn a_header_names_an_account_by_a_word_of_its_name() {
        for name in ["x-tenant", "x-merchantid", "x_org_id", "stripe-context"] {
            assert!(names_an_account(name), "{name}");
        }
        for name in ["user-agent", "x-user-ip", "x-organic", "accept"] {
            assert!(!names_an_account(name), "{name}");
        }
    }

    #[test]
    fn with_no_known_credential_all_but_noise_and_what_is_ignored_counts() {
        let ignore = ["header:X-Sent", "cookie:visit"].map(|text| text.parse().unwrap());
        let none = Anonymous::new(&HeaderMap::new(), &ignore).digest();
        for (name, value, counts) in [
            ("x-session", "1", true),
            ("cookie", "sid=1", true),
            ("traceparent", "1", false),
            ("x-stainless-retry-count", "1", false),
            ("x-sent", "1", false),
            ("cookie", "visit=1", false),
        ] {
            let mut headers = HeaderMap::new();
            headers.insert(name, value.parse().unwrap());
            let digest = Anonymous::new(&headers, &ignore).digest();
            assert_eq!(digest != none, counts, "{name}: {value}");
        }
    }
}
