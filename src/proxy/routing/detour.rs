//! Refuses a request that a server could give to the handler of a webhook or a guarded route,
//! although it does not fall under that webhook or route.

use std::cell::OnceCell;

use http::Method;
use http::request::Parts;

use crate::config::{Endpoint, Mode, Rule, Settings};
use crate::request::headers::{FORWARDED_HOST, tokens};
use crate::request::naming::RouteMatch;
use crate::request::path::{LoosePath, Path, Pattern, Suffixes, host_of, loose_fields};
use crate::rules::problem::{Code, Problem};

/// The query fields with which senders check that an endpoint exists. They hold no event.
const HANDSHAKE_FIELDS: [&str; 7] = [
    "challenge",
    "challenge_code",
    "crc_token",
    "hub.challenge",
    "hub.mode",
    "hub.verify_token",
    "validationToken",
];

/// What a request asks for.
pub struct Asked<'a> {
    head: &'a Parts,
    pub host: &'a str,
    pub query: &'a str,
    has_body: bool,
    /// Worked out only if the config has something to guard.
    loose_path: OnceCell<LoosePath<'a>>,
}

impl<'a> Asked<'a> {
    pub fn new(head: &'a Parts, has_body: bool) -> Self {
        Self {
            head,
            host: host_of(&head.headers),
            query: head.uri.query().unwrap_or_default(),
            has_body,
            loose_path: OnceCell::new(),
        }
    }

    /// Many handlers read the body whatever the method is.
    pub fn may_have_body(&self) -> bool {
        self.has_body || self.head.method == Method::POST
    }

    /// Many handlers also read the query as they do a form, as with PHP's `$_REQUEST`.
    pub fn may_carry_event(&self, endpoint: &Endpoint) -> bool {
        if self.may_have_body() {
            return true;
        }
        let mut fields = loose_fields(self.query);
        fields.any(|(name, _)| !is_handshake(&name) && !endpoint.pattern.has_field(&name))
    }

    /// Checks a request that matches no webhook. It matches the route `listed` exactly, if any.
    pub fn check_webhooks(&self, settings: &Settings, listed: Option<&Pattern>) -> Option<Problem> {
        for endpoint in &settings.webhooks {
            if !self.may_deliver_to(endpoint) {
                continue;
            }
            let pattern = &endpoint.pattern;
            // Backends often ignore the host, so only a route that names this one may have the path.
            let is_own_host = listed.is_some_and(|listed| listed.lists(self.host));
            let is_webhooks_host = pattern.is_for(self.host);
            if self.is_forwarded_to(pattern) || (!is_webhooks_host && !is_own_host) {
                return Some(wrong_host("a webhook's"));
            }
            if !self.is_meant(listed, pattern) {
                return Some(refusal("a webhook's"));
            }
        }
        None
    }

    /// Checks a request that matches the webhook `own`, whose sender must not reach the others.
    pub fn check_other_webhooks(
        &self,
        settings: &Settings,
        own: &Endpoint,
        path: &Path,
    ) -> Option<Problem> {
        for other in &settings.webhooks {
            if std::ptr::eq(other, own) || !self.may_deliver_to(other) {
                continue;
            }
            if self.is_forwarded_to(&other.pattern) {
                return Some(wrong_host("another webhook's"));
            }
            let is_outranked =
                other.pattern.matches(path, self.query) && self.is_clear(&own.pattern);
            if !is_outranked && !self.is_meant(Some(&own.pattern), &other.pattern) {
                return Some(refusal("another webhook's"));
            }
        }
        None
    }

    /// Checks a request that falls under the rule `found`.
    pub fn check_routes(
        &self,
        settings: &Settings,
        found: &RouteMatch,
        listed: Option<&Pattern>,
    ) -> Option<Problem> {
        let routes = &settings.routes;
        let is_contradicted = listed.is_some_and(|own| own.is_contradicted_by(self.query));
        for (index, rule) in routes.rules.iter().enumerate() {
            let Some(pattern) = &rule.naming.pattern else {
                continue;
            };
            if !rule.naming.methods.contains(&self.head.method) || !guards(rule, &routes.default) {
                continue;
            }
            if self.is_forwarded_to(pattern) && self.may_reach(pattern) {
                return Some(wrong_host("a protected route's"));
            }
            if !pattern.is_for(self.host) {
                continue;
            }
            // The request's own route, or an earlier one, outranks this.
            if index == found.index
                || (!is_contradicted && pattern.matches(&found.path, self.query))
            {
                continue;
            }
            if self.may_reach(pattern) && !self.is_meant(listed, pattern) {
                return Some(refusal("a protected route's"));
            }
        }
        None
    }

    fn may_deliver_to(&self, endpoint: &Endpoint) -> bool {
        endpoint.mode == Mode::Enforce
            && self.may_carry_event(endpoint)
            && self.may_reach(&endpoint.pattern)
    }

    /// Whether a backend that trusts `X-Forwarded-Host` sees one of the pattern's hosts, although
    /// the proxy sees another.
    fn is_forwarded_to(&self, pattern: &Pattern) -> bool {
        if pattern.is_for(self.host) {
            return false;
        }
        let mut hosts = tokens(&self.head.headers, FORWARDED_HOST);
        hosts.any(|host| pattern.lists(&String::from_utf8_lossy(host)))
    }

    fn may_reach(&self, pattern: &Pattern) -> bool {
        let suffixes = if self.has_body || !self.head.method.is_safe() {
            Suffixes::Any
        } else {
            Suffixes::Scripts
        };
        self.loose_path().may_reach(pattern, suffixes)
    }

    /// Whether the config itself says that this way of reaching `other` is `own`'s.
    fn is_meant(&self, own: Option<&Pattern>, other: &Pattern) -> bool {
        own.is_some_and(|own| self.is_clear(own) && own.spells_out(other))
    }

    /// Whether all servers agree that the request matches `own`.
    fn is_clear(&self, own: &Pattern) -> bool {
        self.loose_path().is_regular() && !own.is_contradicted_by(self.query)
    }

    fn loose_path(&self) -> &LoosePath<'a> {
        self.loose_path
            .get_or_init(|| LoosePath::new(self.head.uri.path(), self.query))
    }
}

/// Whether a request that goes round this route could run where the route would have stopped it.
fn guards(rule: &Rule, default: &Rule) -> bool {
    let has_own_key = rule.naming.key.selectors != default.naming.key.selectors;
    rule.mode == Mode::Enforce && (rule.required || has_own_key || rule.handling.order.is_some())
}

fn is_handshake(name: &[u8]) -> bool {
    let mut fields = HANDSHAKE_FIELDS.iter();
    fields.any(|field| name == field.as_bytes())
}

fn wrong_host(whose: &str) -> Problem {
    Code::RequestInvalid.because(format!(
        "The request's URL is {whose}, but its Host is not, so it was not sent. \
         Send the configured host name in the Host header."
    ))
}

fn refusal(whose: &str) -> Problem {
    Code::RequestInvalid.because(format!(
        "The request's URL is ambiguous: a server could take it for {whose}, so it was not sent. \
         Use that URL exactly as it is configured."
    ))
}
