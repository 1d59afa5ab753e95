//! Turns a client's request into the HTTP/1.1 request that the upstream gets.

use std::net::IpAddr;

use http::header::{COOKIE, EXPECT, HOST};
use http::{HeaderMap, HeaderName, HeaderValue, Request, Version};

use crate::config::Target;
use crate::request::headers::{
    FORWARDED_HOST, FORWARDED_PROTO, append_to_list, merge, strip_hop_by_hop,
};
use crate::rules::id::Digest;

const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");

/// The other end of a connection.
#[derive(Clone)]
pub struct Peer {
    /// Its IP address, as `X-Forwarded-For` gives it.
    address: HeaderValue,
    pub is_tls: bool,
    /// A hash of the subject of its TLS certificate, if it has shown one.
    pub certificate: Option<Digest>,
}

impl Peer {
    pub fn new(address: IpAddr) -> Self {
        let address = HeaderValue::try_from(address.to_canonical().to_string());
        Self {
            address: address.unwrap_or(HeaderValue::from_static("unknown")),
            is_tls: false,
            certificate: None,
        }
    }

    /// Its address, and the one that it says it forwards for. A balancer adds that last to the list.
    pub fn addresses<'a>(&'a self, headers: &'a HeaderMap) -> [&'a [u8]; 2] {
        let list = headers.get_all(FORWARDED_FOR).iter().next_back();
        let last = list.and_then(|list| list.as_bytes().rsplit(|byte| *byte == b',').next());
        [self.address.as_bytes(), last.unwrap_or_default()]
    }
}

/// `needed` names the headers that the client's `Connection` header may not remove.
pub fn rewrite<B>(
    request: &mut Request<B>,
    peer: &Peer,
    target: &Target,
    needed: impl Fn(&HeaderName) -> bool,
) {
    strip_hop_by_hop(request.headers_mut(), needed);
    // The proxy meets this expectation itself, by reading the body.
    request.headers_mut().remove(EXPECT);
    // HTTP/2 may split cookies over several headers, and HTTP/1.1 may not.
    if request.version() == Version::HTTP_2 {
        merge(request.headers_mut(), COOKIE, b"; ");
    }
    *request.version_mut() = Version::HTTP_11;
    if target.forwarded_headers {
        add_forwarded_headers(request.headers_mut(), peer);
    }
}

fn add_forwarded_headers(headers: &mut HeaderMap, peer: &Peer) {
    append_to_list(headers, FORWARDED_FOR, peer.address.clone());
    let scheme = if peer.is_tls { "https" } else { "http" };
    headers
        .entry(FORWARDED_PROTO)
        .or_insert(HeaderValue::from_static(scheme));
    if let Some(host) = headers.get(HOST).cloned() {
        headers.entry(FORWARDED_HOST).or_insert(host);
    }
}
