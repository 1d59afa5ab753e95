//! The settings with which a webhook's signatures are checked.

use std::time::Duration;

use http::Uri;

use super::WebhookShape;
use super::preset::Preset;
use super::signature::{self, Signature};
use crate::config::report::Report;
use crate::config::setting::{Place, Setting};
use crate::providers::signature::{
    Certificate, CertificateHost, Method, Paypal, Provider, Recipe, RedsysSecret, Scheme,
    SecretFormat, Trust,
};

/// What Stripe's and Standard Webhooks' own libraries allow.
const DEFAULT_TOLERANCE: Duration = Duration::from_mins(5);

/// Takes the `signature` out of `preset`. `tolerance` is the config's, or else the preset's.
pub fn read(
    table: &Setting<WebhookShape>,
    provider: Option<Provider>,
    preset: &mut Preset,
    tolerance: Option<Duration>,
    report: &Report,
) -> Option<Scheme> {
    let shape = table.table(report);
    let is_unsigned = shape.unsigned.read(report).unwrap_or(false);
    let Some(provider) = provider else {
        // An unset variable or a missing file is a mistake whoever the sender is.
        shape.secret.each(|secret| secret.read(report));
        return None;
    };
    let settings = SigningSettings::of(shape, provider.method, preset);
    let why = format!("has no effect with provider = {:?}", provider.name);
    report.forbid(&settings.unused, &why);
    let tolerance = tolerance.unwrap_or(DEFAULT_TOLERANCE);
    let signature = preset.signature.take();
    if is_unsigned || preset.is_unsigned {
        for place in settings.used {
            let problem = "is not used with `unsigned = true`; remove one of them";
            report.conflict(place, problem);
        }
        let recipe = signature.and_then(|signature| signature.recipe);
        return Some(Scheme::unsigned(provider.method, recipe));
    }
    match provider.method {
        Method::Preset => read_described(table, signature?, tolerance, report),
        Method::Custom => read_described(table, read_own(table, report)?, tolerance, report),
        Method::Adyen => read_keys(table, &SecretFormat::adyen(), report)
            .as_deref()
            .map(Scheme::adyen),
        Method::Redsys => {
            let expected = RedsysSecret::DESCRIPTION;
            read_secrets(table, expected, RedsysSecret::new, report).map(Scheme::redsys)
        }
        Method::Paypal => read_paypal(table, tolerance, report).map(Scheme::paypal),
    }
}

/// The given settings about signatures, sorted by whether the provider has a use for them.
#[derive(Default)]
struct SigningSettings {
    used: Vec<Place>,
    unused: Vec<Place>,
}

impl SigningSettings {
    fn of(shape: &WebhookShape, method: Method, preset: &Preset) -> Self {
        let is_paypal = method == Method::Paypal;
        let is_custom = method == Method::Custom;
        let signature = preset.signature.as_ref();
        let has_timestamp = signature.is_some_and(|signature| signature.has_timestamp);
        let recipe = signature.and_then(|signature| signature.recipe.as_ref());
        let signs_url = recipe.is_some_and(Recipe::signs_url);

        let mut settings = Self::default();
        settings.add(shape.secret.place, !is_paypal && !preset.is_unsigned);
        settings.add(
            shape.tolerance.place,
            has_timestamp || is_paypal || is_custom,
        );
        settings.add(shape.public_url.place, signs_url || is_custom);
        settings.add(shape.webhook_id.place, is_paypal);
        settings.add(shape.cert.place, is_paypal);
        settings.add(shape.cert_hosts.place, is_paypal);
        settings.add(shape.signature.place, is_custom);
        settings
    }

    fn add(&mut self, place: Place, is_used: bool) {
        if !place.is_given() {
            return;
        }
        if is_used {
            self.used.push(place);
        } else {
            self.unused.push(place);
        }
    }
}

/// Reads the config's own `signature`, and refuses the settings that it has no use for.
fn read_own(table: &Setting<WebhookShape>, report: &Report) -> Option<Signature> {
    let shape = table.table(report);
    let fix = r#"describe the HMAC, as in { header = "X-Signature" }, or set `unsigned = true`"#;
    report.require(shape.signature.place, table.place, "signature", fix);
    let signature = signature::read(&shape.signature, report)?;
    if shape.tolerance.is_given() && !signature.has_timestamp {
        report.refuse(
            shape.tolerance.place,
            "there is no timestamp to check; give `signature.timestamp_header`, or remove it",
        );
    }
    if let Some(recipe) = &signature.recipe
        && !recipe.signs_url()
    {
        let why = "has no effect unless `signature.message` holds {url}";
        report.forbid(&[shape.public_url.place], why);
    }
    Some(signature)
}

fn read_described(
    table: &Setting<WebhookShape>,
    signature: Signature,
    tolerance: Duration,
    report: &Report,
) -> Option<Scheme> {
    let keys = read_keys(table, &signature.secret, report);
    let recipe = signature.recipe?;
    let mut public_url = String::new();
    if recipe.signs_url() {
        public_url = read_public_url(table, report)?;
    }
    Some(Scheme::described(recipe, &keys?, tolerance, public_url))
}

/// Reads `secret` as HMAC keys.
fn read_keys(
    table: &Setting<WebhookShape>,
    format: &SecretFormat,
    report: &Report,
) -> Option<Vec<Vec<u8>>> {
    read_secrets(
        table,
        format.description(),
        |text| format.decode(text),
        report,
    )
}

/// `expected` describes the text that `decode` takes.
fn read_secrets<T>(
    table: &Setting<WebhookShape>,
    expected: &str,
    decode: impl Fn(&str) -> Option<T>,
    report: &Report,
) -> Option<Vec<T>> {
    let secrets = &table.table(report).secret;
    let fix = "give it to tell genuine events, or accept any with `unsigned = true`";
    report.require(secrets.place, table.place, "secret", fix);

    let mut position = 0;
    secrets.at_least_one(report, |item| {
        position += 1;
        let which = match secrets.items().len() {
            1 => "the secret".to_owned(),
            _ => format!("secret {position}"),
        };
        let secret = item.read(report)?;
        if secret.trim() != secret {
            let problem = format!("{which} has white space around it; copy it again");
            return item.refuse(report, problem);
        }
        decode(&secret).or_else(|| item.refuse(report, format!("{which} must be {expected}")))
    })
}

fn read_public_url(table: &Setting<WebhookShape>, report: &Report) -> Option<String> {
    let setting = &table.table(report).public_url;
    let fix = "the sender signs the notification URL, so give that whole URL, \
               exactly as you registered it";
    report.require(setting.place, table.place, "public_url", fix);
    let text = setting.non_blank(report)?;
    match text.parse::<Uri>() {
        Ok(url) if matches!(url.scheme_str(), Some("https" | "http")) => Some(text),
        _ => setting.refuse(report, fix),
    }
}

fn read_paypal(
    table: &Setting<WebhookShape>,
    tolerance: Duration,
    report: &Report,
) -> Option<Paypal> {
    let shape = table.table(report);
    let fix = "PayPal signs the webhook's id, so give the one that its dashboard shows";
    report.require(shape.webhook_id.place, table.place, "webhook_id", fix);
    let webhook_id = shape.webhook_id.non_blank(report);
    let trust = read_trust(shape, report);
    Some(Paypal {
        webhook_id: webhook_id?,
        trust: trust?,
        tolerance,
    })
}

fn read_trust(shape: &WebhookShape, report: &Report) -> Option<Trust> {
    if shape.cert.is_given() {
        if shape.cert_hosts.is_given() {
            let problem = "nothing is fetched when `cert` is pinned; remove one of them";
            report.refuse(shape.cert_hosts.place, problem);
        }
        let Ok(certificate) = Certificate::from_pem(&shape.cert.read(report)?) else {
            let problem = "the file must start with PayPal's RSA certificate, in PEM";
            return shape.cert.refuse(report, problem);
        };
        return Some(Trust::Pinned(certificate));
    }
    if !shape.cert_hosts.is_given() {
        return Some(Trust::paypal_hosts());
    }
    let hosts = shape.cert_hosts.at_least_one(report, |item| {
        let text = item.non_blank(report)?;
        CertificateHost::parse(&text)
            .or_else(|| item.refuse(report, format!("{text:?} is not one `host` or `host:port`")))
    })?;
    Some(Trust::Hosts(hosts))
}
