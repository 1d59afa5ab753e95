//! Tests of the pure code: properties, fuzzing of the parsers, and the values that stored data
//! depends on. This file holds the helpers that they share.

mod fingerprints;
mod frozen;
mod frozen_fingerprints;
mod frozen_history;
mod frozen_names;
mod frozen_orders;
mod frozen_rows;
mod frozen_stores;
mod parsers;

use http::header::CONTENT_TYPE;
use http::{HeaderMap, Method};
use onceward::request::fingerprint::{TooDeep, fingerprint};
use onceward::request::path::Path;
use onceward::request::selector::{Message, Selector};
use onceward::rules::id::Digest;

const JSON: &str = "application/json";
const FORM: &str = "application/x-www-form-urlencoded";
const MAX_JSON_DEPTH: usize = 128;

/// Returns headers that hold only this `Content-Type`.
fn typed(media: &str) -> HeaderMap {
    HeaderMap::from_iter([(CONTENT_TYPE, media.parse().unwrap())])
}

/// Returns the fingerprint of a POST to `target`, which is a path with or without a query.
fn try_print(target: &str, media: &str, body: &[u8], ignore: &[&str]) -> Result<Digest, TooDeep> {
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let path = Path::new(path);
    let headers = typed(media);
    let request = Message {
        query,
        ..Message::new(&headers, body)
    };
    let ignore: Vec<Selector> = ignore.iter().map(|text| text.parse().unwrap()).collect();
    fingerprint(&Method::POST, &path, &request, &ignore, MAX_JSON_DEPTH)
}

/// Returns the fingerprint of a POST to `/pay`, with nothing ignored.
fn print(media: &str, body: impl AsRef<[u8]>) -> Digest {
    try_print("/pay", media, body.as_ref(), &[]).unwrap()
}
