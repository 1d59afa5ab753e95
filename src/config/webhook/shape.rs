//! The settings of a `[[webhook]]`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::id::IdPartShape;
use super::signature::SignatureShape;
use crate::config::Mode;
use crate::config::answer::{AnswerShape, ConditionShape};
use crate::config::choice::{Choice, Named};
use crate::config::kinds::{
    Boolean, DurationOrZero, File, Map, Number, PositiveDuration, Scalar, Secret, Text,
};
use crate::config::lookup::LookupShape;
use crate::config::order::OrderShape;
use crate::config::schema::Without;
use crate::config::setting::{List, Setting};
use crate::config::upstream::OwnUpstreamShape;
use crate::providers::signature::Provider;
use crate::rules::policy::OnUnknown;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(extend("required" = ["path", "provider"]))]
pub struct WebhookShape {
    /// The path to match. {name} captures a segment, and a final {*name} the rest.
    pub path: Setting<Text>,
    /// Values that the query must have.
    pub query: Setting<Map<Scalar>>,
    /// The host names to match, whatever their case and port. The default is any host.
    pub host: List<Text>,
    /// The name within which event ids are unique. Set it to the one that `onceward check` prints
    /// before you reorder or remove webhooks that differ only in their host.
    pub name: Setting<Text>,
    /// The sender of the events.
    pub provider: Setting<Choice<Provider>>,
    /// The signing secret, or a list of them while rotating.
    pub secret: List<Secret>,
    /// Whether to accept events without checking a signature.
    #[schemars(extend("default" = false))]
    pub unsigned: Setting<Boolean>,
    /// How far a signed timestamp may be from now. The default is the provider's, or 5m.
    pub tolerance: Setting<PositiveDuration>,
    /// For a sender that signs it, as Square does: the URL that you registered.
    pub public_url: Setting<Text>,
    /// For PayPal: the webhook's id.
    pub webhook_id: Setting<Text>,
    /// For PayPal: a PEM file with a pinned certificate.
    pub cert: Setting<File>,
    /// For PayPal: the hosts from which certificates may be fetched.
    pub cert_hosts: List<Text>,
    /// For PayPal: a PEM file of CAs to trust when fetching certificates.
    pub ca: Setting<File>,
    pub signature: Setting<SignatureShape>,
    /// Where the event's id is, or "none". The default is the provider's.
    pub id: List<IdPartShape>,
    /// Whether an id that is not signed marks a copy even if the body differs. Set it for a sender
    /// that changes the body between attempts.
    #[schemars(extend("default" = false))]
    pub trust_id: Setting<Boolean>,
    /// Where an event names its type, for operators to see. The default is the provider's, or "json:/type".
    #[serde(rename = "type")]
    pub event_type: Setting<Text>,
    /// Where an event names its API version, or "none". A copy that has both another version and
    /// another query is delivered too. The default is the provider's.
    pub api_version: Setting<Text>,
    /// Requests that only test the endpoint. They are acknowledged unchecked, and never delivered.
    pub ping: List<ConditionShape>,
    /// The status for a bad signature. The default is the provider's, or 400.
    pub reject_status: Setting<Number<400, 499>>,
    /// "queue" acknowledges an event at once, and delivers it in the background.
    #[schemars(extend("default" = "direct"))]
    pub deliver: Setting<Choice<Delivery>>,
    /// The answer with which the proxy itself acknowledges an event.
    pub ack: Setting<AnswerShape>,
    /// Credentials for delayed deliveries, by header name.
    pub headers: Setting<Map<Secret>>,
    /// How long a delivered event's id is remembered.
    #[schemars(extend("default" = "35d"))]
    pub ttl: Setting<PositiveDuration>,
    /// How long a delivered event's bytes are kept, so that it can be read and redelivered.
    /// By default they are dropped.
    pub archive: Setting<PositiveDuration>,
    /// How long a copy waits for a running event.
    #[schemars(extend("default" = "10s"))]
    pub wait: Setting<DurationOrZero>,
    /// The answers after which an event is sent again. List only those that the backend
    /// gives before it acts.
    pub release_on: List<ConditionShape>,
    /// What follows an unknown outcome. "retry" needs a handler that is itself idempotent.
    #[schemars(extend("default" = "hold"))]
    pub on_unknown: Setting<Choice<OnUnknown>>,
    #[schemars(transform = Without(&["status"]))]
    pub lookup: Setting<LookupShape>,
    /// "observe" only records and counts, and "off" passes events through.
    #[schemars(extend("default" = "enforce"))]
    pub mode: Setting<Choice<Mode>>,
    pub upstream: Setting<OwnUpstreamShape>,
    /// When the sender gets 504 in_progress. The default is the upstream's.
    pub timeout: Setting<PositiveDuration>,
    /// When the outcome becomes unknown. The default is the upstream's.
    pub give_up: Setting<PositiveDuration>,
    #[schemars(transform = Without(&["already"]))]
    pub order: Setting<OrderShape>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Delivery {
    Direct,
    Queue,
}

impl Named for Delivery {
    fn names() -> Vec<(&'static str, Self)> {
        vec![("direct", Self::Direct), ("queue", Self::Queue)]
    }
}

impl Named for Provider {
    fn names() -> Vec<(&'static str, Self)> {
        let all = Self::ALL.iter();
        all.map(|provider| (provider.name, *provider)).collect()
    }
}
