//! Reads where a request was sent, and where a 307 or 308 sends it on to.

use bytes::Bytes;
use http::header::{CONTENT_TYPE, LOCATION};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, StatusCode, Uri};
use percent_encoding::percent_decode_str;
use url::{Position, Url};

use super::fingerprint::fingerprint;
use super::headers::FORWARDED_PROTO;
use super::naming::public_host;
use super::path::Path;
use super::selector::Message;
use crate::rules::id::{Digest, Hasher};
use crate::rules::redirect::{Destination, Redirect};

/// Stands in for the host of a request that names none. Nothing is ever sent to it.
const NO_HOST: &str = "host.invalid";

/// What is kept of a request in case it meets a redirect. Nothing is worked out from it until it does.
#[derive(Clone)]
pub struct Address {
    method: Method,
    is_https: bool,
    host: Option<String>,
    uri: Uri,
    content_type: Option<HeaderValue>,
    body: Bytes,
    max_json_depth: usize,
}

impl Address {
    pub fn new(head: &Parts, is_tls: bool, body: &Bytes, max_json_depth: usize) -> Self {
        // A balancer that ends TLS says so in a header.
        let is_https = match head.headers.get(FORWARDED_PROTO) {
            Some(scheme) => scheme.as_bytes().starts_with(b"https"),
            None => is_tls,
        };
        Self {
            method: head.method.clone(),
            is_https,
            host: public_host(&head.headers).map(str::to_owned),
            uri: head.uri.clone(),
            content_type: head.headers.get(CONTENT_TYPE).cloned(),
            body: body.clone(),
            max_json_depth,
        }
    }

    /// Where an answer sends this request on to.
    ///
    /// `None` also for a redirect to the request's own URL, since following that could not be told
    /// from a retry.
    pub fn redirect(&self, status: StatusCode, headers: &HeaderMap) -> Option<Redirect> {
        if !matches!(
            status,
            StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT
        ) {
            return None;
        }
        let own = self.url()?;
        let location = String::from_utf8_lossy(headers.get(LOCATION)?.as_bytes());
        let location = own.join(&location).ok()?;
        // A backend behind a balancer often has the wrong idea of its scheme and host. So those count
        // only where nothing else tells the next hop from a retry.
        let location = if path_digest(&location) != path_digest(&own) {
            path_digest(&location)
        } else if url_digest(&location) != url_digest(&own) {
            url_digest(&location)
        } else {
            return None;
        };
        Some(Redirect {
            location,
            content: self.content(),
        })
    }

    pub fn destination(&self, fingerprint: Digest) -> Destination {
        let url = self.url();
        Destination {
            path_and_query: url.as_ref().map(path_digest).unwrap_or_default(),
            url: url.as_ref().map(url_digest).unwrap_or_default(),
            content: self.content(),
            fingerprint,
        }
    }

    fn url(&self) -> Option<Url> {
        let scheme = if self.is_https { "https" } else { "http" };
        let host = self.host.as_deref().unwrap_or(NO_HOST);
        let mut url = Url::parse(&format!("{scheme}://{host}")).ok()?;
        url.set_path(self.uri.path());
        url.set_query(self.uri.query());
        Some(url)
    }

    /// A hash of the method and the body, in which spelling counts as little as in a fingerprint.
    fn content(&self) -> Digest {
        let mut headers = HeaderMap::new();
        if let Some(content_type) = &self.content_type {
            headers.insert(CONTENT_TYPE, content_type.clone());
        }
        let message = Message::new(&headers, &self.body);
        let content = fingerprint(
            &self.method,
            &Path::new("/"),
            &message,
            &[],
            self.max_json_depth,
        );
        content.unwrap_or_else(|_| Hasher::of([&self.body]))
    }
}

/// Clients escape a `Location` in their own ways before they follow it, so escapes do not count.
fn path_digest(url: &Url) -> Digest {
    let path: Vec<u8> = percent_decode_str(url.path()).collect();
    let query: Vec<u8> = percent_decode_str(url.query().unwrap_or_default()).collect();
    Hasher::of([path, query])
}

fn url_digest(url: &Url) -> Digest {
    let host_and_port = &url[Position::BeforeHost..Position::AfterPort];
    Hasher::of([
        url.scheme().as_bytes(),
        host_and_port.as_bytes(),
        &path_digest(url),
    ])
}

#[cfg(test)]
mod tests {
    use http::Request;

    use super::*;

    fn address(path: &str, is_tls: bool, body: &'static str) -> Address {
        let request = Request::post(path)
            .header("host", "shop.example")
            .header(CONTENT_TYPE, "application/json");
        let (head, ()) = request.body(()).unwrap().into_parts();
        Address::new(&head, is_tls, &Bytes::from(body), 8)
    }

    /// Where an answer sends a POST to `http://shop.example/pay` on to.
    fn redirect(status: u16, location: &str) -> Option<Redirect> {
        let headers = HeaderMap::from_iter([(LOCATION, location.parse().unwrap())]);
        let status = StatusCode::from_u16(status).unwrap();
        address("/pay", false, r#"{"a":1}"#).redirect(status, &headers)
    }

    #[test]
    fn only_a_307_or_308_to_another_place_is_followed() {
        for (status, location, is_followed) in [
            (307, "/pay/", true),
            (308, "/pay/", true),
            (302, "/pay/", false),
            (201, "/pay/", false),
            (307, "/pay", false),
            (307, "http://shop.example/pay", false),
        ] {
            assert_eq!(
                redirect(status, location).is_some(),
                is_followed,
                "{status} {location}"
            );
        }
    }

    #[test]
    fn another_path_counts_whatever_its_host_and_its_escapes() {
        let next = address("/pay/?a=b", false, "{}").destination(Digest::default());
        for location in [
            "pay/?a=b",
            "/p%61y/?a=%62",
            "https://backend.example:9/pay/?a=b",
        ] {
            assert_eq!(
                redirect(307, location).unwrap().location,
                next.path_and_query,
                "{location}"
            );
        }
    }

    #[test]
    fn a_redirect_to_https_is_not_followed_by_a_retry_over_http() {
        let location = redirect(308, "https://shop.example/pay").unwrap().location;
        let next = address("/pay", true, "{}").destination(Digest::default());
        let retry = address("/pay", false, "{}").destination(Digest::default());
        assert_eq!(location, next.url);
        assert_ne!(location, retry.url);
        assert_ne!(location, retry.path_and_query);
    }

    #[test]
    fn the_content_is_the_body_in_any_spelling() {
        let content = redirect(307, "/pay/").unwrap().content;
        assert_eq!(address("/pay/", false, r#"{ "a": 1 }"#).content(), content);
        assert_ne!(address("/pay/", false, r#"{"a":2}"#).content(), content);
    }
}
