//! Reads a provider's preset, with the code that reads the same settings in a config.

use std::path::Path;

use super::WebhookShape;
use super::conventions::Conventions;
use super::signature::{self, Signature};
use crate::config::report::{Mistakes, Report};
use crate::providers::signature::Provider;
use crate::request::order::Cut;
use crate::request::selector::Selector;

#[derive(Default)]
pub struct Preset {
    pub conventions: Conventions,
    pub signature: Option<Signature>,
    /// Whether the provider signs nothing.
    pub is_unsigned: bool,
    pub api_version: Option<Selector>,
    /// Where an event names its payment. Empty if no field does so in all the events of a payment.
    pub payment: Vec<Cut>,
}

pub fn read(provider: Provider) -> Result<Preset, Mistakes> {
    let shape: WebhookShape = toml::from_str(provider.preset)
        .map_err(|error| Mistakes::only(format!("{}: {error}", provider.name)))?;
    let report = Report::new(Some(Path::new(provider.name)), provider.preset);
    let payment = shape.order.table(&report).read_payment(None, &report);
    let preset = Preset {
        conventions: Conventions::read(&shape, None, &report),
        signature: signature::read(&shape.signature, &report),
        is_unsigned: shape.unsigned.read(&report).unwrap_or(false),
        api_version: shape.api_version.selector(None, &report),
        payment: payment.unwrap_or_default(),
    };
    report.finish(Some(preset))
}
