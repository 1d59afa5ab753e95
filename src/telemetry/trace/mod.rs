//! OpenTelemetry traces: a span for each decision, with a child for each call to the store or the upstream.
//!
//! The proxy starts a [`Span`] for a request, and runs the request [`within`] it. The code below then
//! finds that span through its task, with [`child`], [`current`] and [`link`]. Those do nothing outside
//! a span, which is where they always are if tracing is off, and in the simulator.
//!
//! The OpenTelemetry SDK is not used. It allocates for each span and attribute, and again to export
//! them, which takes four times the CPU that this does. Here a decision holds its children, and all
//! are encoded straight into OTLP. The tests decode that with OpenTelemetry's own message types.

mod export;
mod headers;
mod otlp;
mod protobuf;
mod sampler;
mod settings;
mod span;

use std::sync::OnceLock;

use self::export::Backlog;
pub use self::export::Exporter;
pub use self::headers::{TRACE_HEADERS, TRACEPARENT};
use self::sampler::Sampler;
pub use self::settings::Settings;
pub use self::span::{Child, Ending, Operation, Span, child, current, link, within};

/// Set once, if tracing is on. Like diagnostics, tracing belongs to the process and outlasts reloads.
static TRACER: OnceLock<Tracer> = OnceLock::new();

struct Tracer {
    sampler: Sampler,
    /// Whether `traceparent` is read and written.
    propagates: bool,
    backlog: Backlog,
}

/// Turns tracing on if the environment asks for it, and starts to export on this runtime.
///
/// A mistake in the variables is logged and leaves tracing off. Platforms set them for every process,
/// so they must not be able to keep payments from being served.
pub fn start() -> Option<Exporter> {
    let settings = match Settings::from_environment() {
        Ok(settings) => settings?,
        Err(error) => {
            tracing::error!("traces are off: {error}");
            return None;
        }
    };
    for warning in &settings.warnings {
        tracing::warn!("{warning}");
    }
    tracing::info!(receiver = %settings.receiver.origin, "exporting traces");
    let tracer = TRACER.get_or_init(|| Tracer {
        sampler: settings.sampler,
        propagates: settings.propagates,
        backlog: Backlog::default(),
    });
    Some(Exporter::start(settings, &tracer.backlog))
}

/// How many spans have been lost, to a receiver that is slow, away or refusing.
pub fn dropped_spans() -> u64 {
    TRACER.get().map_or(0, |tracer| tracer.backlog.dropped())
}
