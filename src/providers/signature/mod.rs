//! Webhook signatures: whether an event is genuine, and what its sender calls it.
//!
//! Most providers are data. Their files in `providers/presets` are read by `config/webhook` into a
//! [`Recipe`], as a user's own `signature` is. Only Adyen, PayPal and Redsys have code here.

mod adyen;
mod described;
mod fields;
mod headers;
mod mac;
mod message;
mod paypal;
mod provider;
mod recipe;
mod redsys;
mod secret;
#[cfg(test)]
mod tests;
mod timestamp;

use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, Uri};

use self::adyen::Adyen;
use self::described::Described;
use self::mac::Keys;
pub use self::mac::{Algorithm, Encoding, content_id};
pub use self::message::SignedMessage;
pub use self::paypal::{Certificate, CertificateHost, Paypal, Trust};
pub use self::provider::{Method, Provider};
pub use self::recipe::Recipe;
use self::redsys::Redsys;
pub use self::redsys::RedsysSecret;
pub use self::secret::{SecretEncoding, SecretFormat};
pub use self::timestamp::{SignedTimestamp, TimeUnit, TimestampPlace};
use crate::request::selector::{Message, Selector};
use crate::rules::binding::WeakSignature;

/// What a genuine event tells about itself.
#[derive(Debug, Default)]
pub struct Verified {
    /// The parts of the event's id, where the scheme derives it. Operators search by the first.
    pub id: Option<Vec<String>>,
    /// JSON that `json:` selectors read in place of the body.
    pub document: Option<Bytes>,
    /// Set if the signature would also pass with another body.
    pub weak_signature: Option<WeakSignature>,
}

/// Why an event was refused, in words for whoever runs its sender.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rejection(pub &'static str);

impl Rejection {
    const MISSING: Self = Self(
        "The signature is missing. Check that `provider` names this sender, and that it signs.",
    );
    const MISMATCH: Self = Self(
        "The signature does not match. Check that `secret` is this endpoint's signing secret, \
         and that nothing before the proxy changes the request.",
    );
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SignError {
    #[error(
        "PayPal signs with its own private key, so nobody else can sign its events; \
         try the handler through an endpoint with `unsigned = true`"
    )]
    PrivateKey,
    #[error("the body must be {0}")]
    Body(&'static str),
    #[error("a header or a query field that the signature covers is missing or repeated")]
    MissingValue,
    #[error("the signature has a character that no header can hold")]
    NotAHeader,
}

/// One endpoint's way of checking events, with its keys prepared.
pub struct Scheme(Check);

enum Check {
    /// Nothing is verified. The recipe is that of the provider, if it has one.
    Unsigned(Option<Recipe>),
    Described(Described),
    Paypal(Paypal),
    Adyen(Adyen),
    Redsys(Redsys),
}

/// In each of these, `keys` holds the decoded secrets, of which there are several while rotating.
impl Scheme {
    /// Checks no signature, but still finds an event's id and decodes its body.
    pub fn unsigned(method: Method, recipe: Option<Recipe>) -> Self {
        Self(match method {
            Method::Adyen => Check::Adyen(Adyen { keys: None }),
            Method::Redsys => Check::Redsys(Redsys { secrets: None }),
            Method::Preset | Method::Custom | Method::Paypal => Check::Unsigned(recipe),
        })
    }

    pub fn described(
        recipe: Recipe,
        keys: &[Vec<u8>],
        tolerance: Duration,
        public_url: String,
    ) -> Self {
        Self(Check::Described(Described {
            keys: Keys::new(recipe.algorithm, keys),
            recipe,
            tolerance,
            public_url,
        }))
    }

    pub fn adyen(keys: &[Vec<u8>]) -> Self {
        let keys = Some(Keys::new(Algorithm::Sha256, keys));
        Self(Check::Adyen(Adyen { keys }))
    }

    pub fn redsys(secrets: Vec<RedsysSecret>) -> Self {
        let secrets = Some(secrets);
        Self(Check::Redsys(Redsys { secrets }))
    }

    pub fn paypal(paypal: Paypal) -> Self {
        Self(Check::Paypal(paypal))
    }
}

impl Scheme {
    /// For PayPal without a pinned certificate, the URL to fetch it from, which is on an allowed
    /// host.
    pub fn certificate_url(&self, headers: &HeaderMap) -> Result<Option<Uri>, Rejection> {
        match &self.0 {
            Check::Paypal(paypal) => paypal.certificate_url(headers),
            _ => Ok(None),
        }
    }

    /// `fetched` is what [`Scheme::certificate_url`] pointed to.
    pub fn verify(
        &self,
        event: &Message,
        fetched: Option<&Certificate>,
        now_secs: u64,
    ) -> Result<Verified, Rejection> {
        match &self.0 {
            Check::Unsigned(_) => Ok(Verified::default()),
            Check::Described(described) => described.verify(event, now_secs),
            Check::Paypal(paypal) => paypal.verify(event.headers, event.body, fetched, now_secs),
            Check::Adyen(adyen) => adyen.verify(event.headers, event.body),
            Check::Redsys(redsys) => redsys.verify(event.headers, event.body),
        }
    }

    /// Makes a timestamped signature afresh, so that a delayed delivery passes the backend's own
    /// check.
    pub fn refresh(&self, headers: &mut HeaderMap, query: &str, body: &[u8], now_secs: u64) {
        if let Check::Described(described) = &self.0
            && described.recipe.timestamp.is_some()
            && let Ok(signed) = described.sign(&event(headers, query, body), now_secs)
        {
            *headers = signed;
        }
    }

    /// Signs an event as its provider would. Returns the body to send, since some hold their
    /// signature.
    pub fn sign(
        &self,
        headers: &mut HeaderMap,
        query: &str,
        body: Vec<u8>,
        now_secs: u64,
    ) -> Result<Vec<u8>, SignError> {
        match &self.0 {
            Check::Unsigned(_) => Ok(body),
            Check::Described(described) => {
                *headers = described.sign(&event(headers, query, &body), now_secs)?;
                Ok(body)
            }
            Check::Paypal(_) => Err(SignError::PrivateKey),
            Check::Adyen(adyen) => adyen.sign(headers, body),
            Check::Redsys(redsys) => redsys.sign(headers, &body),
        }
    }

    /// A small event for [`Scheme::sign`], where that takes only bodies of a certain shape.
    pub fn sample(&self, id: &str) -> Option<serde_json::Value> {
        match &self.0 {
            Check::Adyen(_) => Some(adyen::sample(id)),
            Check::Redsys(_) => Some(redsys::sample(id)),
            _ => None,
        }
    }

    /// The headers and query fields that [`Scheme::sign`] needs. Each is a list of the names that
    /// it goes by.
    pub fn needs(&self) -> Vec<Vec<Selector>> {
        let first = self.recipe().and_then(|recipe| recipe.messages.first());
        first.map(SignedMessage::needs).unwrap_or_default()
    }

    /// Whether the provider's signature covers the selected value.
    pub fn covers(&self, selector: &Selector) -> bool {
        match self.recipe() {
            Some(recipe) => recipe.covers(selector),
            None => selector.reads_body(),
        }
    }

    /// Whether a change to the header could break a signature.
    pub fn may_sign_header(&self, name: &HeaderName) -> bool {
        let Some(recipe) = self.recipe() else {
            return false;
        };
        let mut messages = recipe.messages.iter();
        messages.any(|message| message.reads_header(name))
    }

    /// Whether the header holds a signature or its timestamp, which the backend may check too.
    pub fn is_signature_header(&self, name: &HeaderName) -> bool {
        match &self.0 {
            Check::Adyen(_) => name == adyen::HEADER,
            Check::Paypal(_) => name.as_str().starts_with("paypal-transmission-"),
            _ => self.recipe().is_some_and(|own| own.is_own_header(name)),
        }
    }

    /// Why `deliver = "queue"` cannot work with this scheme, if so.
    pub fn queue_obstacle(&self) -> Option<&'static str> {
        match &self.0 {
            Check::Unsigned(Some(recipe)) if recipe.timestamp.is_some() => Some(
                "this provider's signatures expire, and without `secret` a delayed delivery cannot \
                 be signed afresh; give `secret` in place of `unsigned`, or use deliver = \"direct\"",
            ),
            _ => None,
        }
    }

    fn recipe(&self) -> Option<&Recipe> {
        match &self.0 {
            Check::Unsigned(recipe) => recipe.as_ref(),
            Check::Described(described) => Some(&described.recipe),
            Check::Paypal(_) | Check::Adyen(_) | Check::Redsys(_) => None,
        }
    }
}

fn event<'a>(headers: &'a HeaderMap, query: &'a str, body: &'a [u8]) -> Message<'a> {
    Message {
        query,
        ..Message::new(headers, body)
    }
}

impl fmt::Debug for Scheme {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Scheme").finish_non_exhaustive()
    }
}
