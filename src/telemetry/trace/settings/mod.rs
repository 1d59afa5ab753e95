//! Reads the standard `OTEL_*` variables.

mod receiver;
#[cfg(test)]
mod tests;
mod variables;

use std::collections::BTreeMap;
use std::time::Duration;

use self::receiver::Receiver;
use self::variables::{SettingsError, Variable, Variables};
use super::sampler::Sampler;

/// The default of `OTEL_BSP_SCHEDULE_DELAY`.
const DELAY: Duration = Duration::from_secs(5);

type Result<T> = std::result::Result<T, SettingsError>;

pub struct Settings {
    pub(super) receiver: Receiver,
    /// The attributes of the process.
    pub(super) resource: Vec<(String, String)>,
    pub(super) sampler: Sampler,
    pub(super) propagates: bool,
    /// How long a batch that is not full waits to be sent.
    pub(super) delay: Duration,
    /// What was asked for and is not done, though traces work without it.
    pub warnings: Vec<&'static str>,
}

impl Settings {
    /// `None` if tracing is off.
    pub fn from_environment() -> Result<Option<Self>> {
        Self::read(&Variables::of_process())
    }

    /// The host and port that spans go to. The rest of the URL may hold a token.
    pub fn destination(&self) -> String {
        self.receiver.origin.to_string()
    }

    fn read(variables: &Variables) -> Result<Option<Self>> {
        if !is_on(variables)? {
            return Ok(None);
        }
        let propagators = variables.get("OTEL_PROPAGATORS");
        let mut settings = Self {
            receiver: Receiver::read(variables)?,
            resource: resource(variables)?,
            sampler: sampler(variables)?,
            propagates: propagators.is_none_or(|list| list.lists("tracecontext")),
            delay: DELAY,
            warnings: Vec::new(),
        };
        if let Some(delay) = variables.get("OTEL_BSP_SCHEDULE_DELAY") {
            settings.delay = delay.milliseconds()?;
        }
        if !settings.propagates && propagators.is_some_and(|list| !list.is("none")) {
            settings.warnings.push(
                "OTEL_PROPAGATORS does not list tracecontext, the only one that is supported, \
                 so no trace is continued or passed on",
            );
        }
        let compression = variables.of_exporter("COMPRESSION");
        if compression.is_some_and(|compression| !compression.is("none")) {
            let warning = "OTLP compression is not supported, so spans are sent uncompressed";
            settings.warnings.push(warning);
        }
        Ok(Some(settings))
    }
}

/// Unlike in an SDK, tracing is off until a variable asks for it.
fn is_on(variables: &Variables) -> Result<bool> {
    let disabled = variables.get("OTEL_SDK_DISABLED");
    if disabled.is_some_and(|disabled| disabled.is("true")) {
        return Ok(false);
    }
    match variables.get("OTEL_TRACES_EXPORTER") {
        None => Ok(variables.of_exporter("ENDPOINT").is_some()),
        Some(exporter) if exporter.is("none") => Ok(false),
        Some(exporter) if exporter.is("otlp") => Ok(true),
        Some(exporter) => Err(exporter.mistake("must be otlp or none; no other is supported")),
    }
}

fn resource(variables: &Variables) -> Result<Vec<(String, String)>> {
    let mut resource = BTreeMap::<String, String>::new();
    resource.insert("service.name".into(), env!("CARGO_PKG_NAME").into());
    resource.insert("service.version".into(), env!("CARGO_PKG_VERSION").into());
    if let Some(attributes) = variables.get("OTEL_RESOURCE_ATTRIBUTES") {
        resource.extend(attributes.pairs()?);
    }
    if let Some(name) = variables.get("OTEL_SERVICE_NAME") {
        resource.insert("service.name".into(), name.value.into());
    }
    Ok(resource.into_iter().collect())
}

fn sampler(variables: &Variables) -> Result<Sampler> {
    let Some(variable) = variables.get("OTEL_TRACES_SAMPLER") else {
        return Ok(Sampler {
            ratio: 1.0,
            follows_parent: true,
        });
    };
    let name = variable.value.to_ascii_lowercase();
    let root = name.strip_prefix("parentbased_");
    let ratio = match root.unwrap_or(&name) {
        "always_on" => 1.0,
        "always_off" => 0.0,
        "traceidratio" => variables
            .get("OTEL_TRACES_SAMPLER_ARG")
            .map_or(Ok(1.0), ratio)?,
        _ => {
            return Err(variable.mistake(
                "must be always_on, always_off or traceidratio, with or without parentbased_ \
                 before it; no other is supported",
            ));
        }
    };
    Ok(Sampler {
        ratio,
        follows_parent: root.is_some(),
    })
}

fn ratio(variable: Variable) -> Result<f64> {
    match variable.value.parse() {
        Ok(ratio) if (0.0..=1.0).contains(&ratio) => Ok(ratio),
        _ => Err(variable.mistake("must be a number from 0 to 1, such as 0.1")),
    }
}
