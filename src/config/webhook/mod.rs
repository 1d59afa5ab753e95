//! `[[webhook]]`.

mod api_version;
mod conventions;
mod credentials;
mod id;
mod lookup;
mod names;
mod preset;
mod scheme;
mod shape;
mod signature;

use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;

use self::conventions::Conventions;
use self::preset::Preset;
use self::shape::Delivery;
pub use self::shape::WebhookShape;
use super::Handling;
use super::file::Shared;
use super::lookup::LookupReader;
use super::report::Report;
use super::route::{DEFAULT_WAIT, Mode, read_pattern};
use super::setting::{List, Setting};
use super::upstream::{Target, Upstream};
use crate::providers::event_id::EventId;
use crate::providers::signature::{Method, Provider, Scheme};
use crate::request::answer::compose;
use crate::request::condition::Condition;
use crate::request::order::{Cut, Destination, OrderRule};
use crate::request::path::Pattern;
use crate::request::selector::Selector;
use crate::rules::answer::Answer;
use crate::rules::binding::IdProof;
use crate::rules::policy::{OnUnknown, Policy};
use crate::rules::time::DAY;

/// Outlasts the 30 days for which Adyen retries and Stripe resends.
const DEFAULT_TTL_DAYS: u32 = 35;

pub struct Endpoint {
    pub pattern: Pattern,
    /// The name is stored with events, and is part of their ids. `names` says how it is chosen.
    pub name: String,
    pub provider: Provider,
    pub scheme: Scheme,
    /// The CAs to trust when fetching the sender's certificate.
    pub ca: Option<Vec<u8>>,
    pub id: EventId,
    pub id_proof: IdProof,
    /// Whether its own `id` is bound to the body with nobody having said that its bodies never change.
    pub has_unvouched_id: bool,
    /// Where an event names its type. Nothing is decided by it.
    pub event_type: Selector,
    /// How long an event's bytes are kept once it has been sent to the backend.
    pub archive: Option<Duration>,
    /// Where an event names its API version, for a sender that may send one event in several.
    pub api_version: Option<Selector>,
    /// A request that meets one of these is acknowledged, and not delivered.
    pub ping: Vec<Condition>,
    /// The status for a bad signature, if it is not the usual one.
    pub reject_status: Option<u16>,
    pub queued: bool,
    pub ack: Answer,
    /// Credentials for delayed deliveries, since the sender's own are not stored.
    pub headers: HeaderMap,
    pub mode: Mode,
    pub policy: Policy,
    pub handling: Arc<Handling>,
    pub target: Arc<Target>,
}

pub fn read(webhooks: &List<WebhookShape>, shared: &Shared, report: &Report) -> Vec<Endpoint> {
    let mut endpoints: Vec<Endpoint> = Vec::new();
    let mut shapes = Vec::new();
    for table in webhooks.items() {
        let Some(endpoint) = read_endpoint(table, shared, report) else {
            continue;
        };
        let mut earlier = endpoints.iter();
        if let Some(earlier) = earlier.find(|earlier| earlier.pattern.covers(&endpoint.pattern)) {
            let name = &earlier.name;
            report.conflict(
                table.table(report).path.place,
                format!("never matches, since the webhook {name:?} comes first; move this one up"),
            );
        }
        endpoints.push(endpoint);
        shapes.push(table.table(report));
    }
    names::assign(&mut endpoints, &shapes, report);
    endpoints
}

fn read_endpoint(
    table: &Setting<WebhookShape>,
    shared: &Shared,
    report: &Report,
) -> Option<Endpoint> {
    let shape = table.table(report);
    let pattern = read_pattern(&shape.path, &shape.query, &shape.host, table.place, report);
    let fix = r#"name the sender, as in "stripe", or "custom""#;
    report.require(shape.provider.place, table.place, "provider", fix);
    let provider = shape.provider.read(report);
    let mut preset = read_preset(shape, provider, report).unwrap_or_default();
    let own = Conventions::read(shape, pattern.as_ref(), report);
    let tolerance = own.tolerance.or(preset.conventions.tolerance);
    let scheme = scheme::read(table, provider, &mut preset, tolerance, report);
    let id_proof = read_id_proof(shape, &own, &preset, scheme.as_ref(), report);
    let has_unvouched_id =
        id_proof == Some(IdProof::Body) && own.id.is_some() && !shape.trust_id.is_given();
    let api_version = api_version::read(
        shape,
        pattern.as_ref(),
        preset.api_version,
        scheme.as_ref(),
        report,
    );
    let conventions = own.or(preset.conventions);
    let id = conventions
        .id
        .or_else(|| id_of_scheme(table, provider?, report));
    let mode = shape.mode.read(report).unwrap_or(Mode::Enforce);
    let delivery = read_delivery(shape, scheme.as_ref(), report);
    let headers = shape.headers.headers(report);
    if provider.is_some_and(|provider| provider.method != Method::Paypal) {
        let why = "is only for fetching PayPal's certificates";
        report.forbid(&[shape.ca.place], why);
    }
    let ca = shape.ca.read(report);
    let upstream = shared
        .upstream
        .with_target(&shape.upstream, report)
        .with_times(&shape.timeout, &shape.give_up, report);
    let policy = read_policy(shape, &upstream, report);
    let archive = read_archive(shape, &policy, report);
    let mut handling = read_handling(shape, pattern.as_ref(), preset.payment, shared, report);
    if shape.lookup.is_given() {
        let reader = LookupReader::new(&shape.lookup, &upstream, pattern.as_ref(), report);
        handling.lookup = lookup::read(&reader, id.as_ref(), &headers, shared.client, report);
        handling.lookup_target = reader.read_target();
    }

    let pattern = pattern?;
    let provider = provider?;
    Some(Endpoint {
        name: pattern.canonical(),
        pattern,
        provider,
        scheme: scheme?,
        ca,
        id: id?,
        id_proof: id_proof?,
        has_unvouched_id,
        event_type: conventions.event_type.or_else(usual_event_type)?,
        archive,
        api_version,
        ping: conventions.ping.unwrap_or_default(),
        reject_status: conventions.reject_status,
        queued: delivery == Delivery::Queue,
        ack: conventions.ack.or_else(default_ack)?,
        headers,
        mode,
        policy,
        handling: Arc::new(handling),
        target: upstream.target?,
    })
}

fn read_policy(shape: &WebhookShape, upstream: &Upstream, report: &Report) -> Policy {
    Policy {
        ttl: shape.ttl.read(report).unwrap_or(DEFAULT_TTL_DAYS * DAY),
        wait: shape.wait.read(report).unwrap_or(DEFAULT_WAIT),
        timeout: upstream.timeout,
        give_up: upstream.give_up,
        on_unknown: shape.on_unknown.read(report).unwrap_or(OnUnknown::Hold),
        listen_on: Duration::ZERO,
        enforces: true,
    }
}

fn read_archive(shape: &WebhookShape, policy: &Policy, report: &Report) -> Option<Duration> {
    let archive = shape.archive.read(report)?;
    if archive > policy.ttl {
        let problem = "is longer than `ttl`, after which an event is forgotten; raise `ttl` too";
        return shape.archive.refuse(report, problem);
    }
    Some(archive)
}

fn usual_event_type() -> Option<Selector> {
    "json:/type".parse().ok()
}

fn read_handling(
    shape: &WebhookShape,
    pattern: Option<&Pattern>,
    preset_payment: Vec<Cut>,
    shared: &Shared,
    report: &Report,
) -> Handling {
    let release_on = shape.release_on.each(|item| item.read(report));
    Handling {
        release_on: release_on.unwrap_or_default(),
        response_limit: shared.limits.response,
        replay_cookies: false,
        lookup: None,
        lookup_target: None,
        order: read_order(shape, pattern, preset_payment, shared, report),
    }
}

fn read_order(
    shape: &WebhookShape,
    pattern: Option<&Pattern>,
    preset_payment: Vec<Cut>,
    shared: &Shared,
    report: &Report,
) -> Option<OrderRule> {
    let order = shape.order.table(report);
    // A preset may be pasted into a webhook that names no order. It is then only checked.
    if order.has_only_payment() {
        order.read_payment(pattern, report);
        return None;
    }
    let orders = &shared.orders;
    let mut rule = orders.read_for_webhook(&shape.order, pattern, report)?;
    let moves_order = !matches!(rule.to, Destination::None);
    if moves_order && rule.payment.is_empty() {
        rule.payment = preset_payment;
    }
    Some(rule)
}

fn read_preset(
    shape: &WebhookShape,
    provider: Option<Provider>,
    report: &Report,
) -> Option<Preset> {
    shape.provider.accept(report, preset::read(provider?))
}

/// The id of an endpoint for which neither the config nor a preset gives one.
fn id_of_scheme(
    table: &Setting<WebhookShape>,
    provider: Provider,
    report: &Report,
) -> Option<EventId> {
    if matches!(provider.method, Method::Adyen | Method::Redsys) {
        return Some(EventId::FromScheme);
    }
    let fix = r#"name the event's id, as in "json:/id", or write "none""#;
    report.require(table.table(report).id.place, table.place, "id", fix);
    None
}

fn read_id_proof(
    shape: &WebhookShape,
    own: &Conventions,
    preset: &Preset,
    scheme: Option<&Scheme>,
    report: &Report,
) -> Option<IdProof> {
    let is_trusted = shape.trust_id.read(report).unwrap_or(false);
    let scheme = scheme?;
    let preset_id = preset.conventions.id.as_ref();
    let Some(id) = own.id.as_ref().or(preset_id) else {
        return Some(IdProof::Signature);
    };
    // The provider's own id names one event, so what a config adds to it need not be signed.
    let has_signed_part =
        preset_id.is_some_and(|part| id.includes(part) && part.is_signed_by(scheme));
    if has_signed_part || id.is_signed_by(scheme) {
        return Some(IdProof::Signature);
    }
    // Where anyone may send any body, binding would protect nothing.
    let is_unsigned = preset.is_unsigned || shape.unsigned.read(report) == Some(true);
    if is_trusted || is_unsigned {
        return Some(IdProof::Trust);
    }
    Some(IdProof::Body)
}

fn read_delivery(shape: &WebhookShape, scheme: Option<&Scheme>, report: &Report) -> Delivery {
    let delivery = shape.deliver.read(report).unwrap_or(Delivery::Direct);
    if delivery == Delivery::Queue
        && let Some(obstacle) = scheme.and_then(Scheme::queue_obstacle)
    {
        let problem = format!(r#"cannot be "queue": {obstacle}"#);
        report.conflict(shape.deliver.place, problem);
    }
    delivery
}

/// The status is 200, because some senders take no other 2xx.
fn default_ack() -> Option<Answer> {
    let headers = [("content-type".into(), "text/plain".into())];
    compose(200, &headers, "".into()).ok()
}
