//! `onceward serve`.

use std::io;
use std::process::ExitCode;

use tokio::signal::unix::{SignalKind, signal};

use super::Failure;
use super::config_args::ConfigArgs;
use crate::config::Sources;
use crate::proxy::{Drained, Server, StopSignals};
use crate::telemetry::{start_diagnostics, trace};

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  onceward serve --upstream http://127.0.0.1:9000
  onceward serve --config onceward.toml --store redis://127.0.0.1:6379

SIGHUP reloads the config. SIGTERM finishes what is in flight, then exits.")]
pub struct Args {
    #[command(flatten)]
    config: ConfigArgs,
}

#[derive(Debug, thiserror::Error)]
#[error("stopped before draining; requests that were in flight will be listed as unknown")]
struct StoppedEarly;

pub async fn run(args: Args) -> Result<ExitCode, Failure> {
    let sources = Sources::from(args.config);
    let settings = sources.load()?;
    let _diagnostics = start_diagnostics(settings.log.is_json(&io::stderr()), settings.log.level);
    let exporter = trace::start();
    let mut hangup = signal(SignalKind::hangup())?;
    let mut stop = StopSignals::install()?;

    let upstream = settings.routes.default.target.to_string();
    let store = settings.store.location.to_string();
    let server = tokio::select! {
        server = Server::start(settings) => server?,
        () = stop.next() => return Ok(ExitCode::SUCCESS),
    };
    tracing::info!(
        address = %server.address,
        admin = server.admin_address.map(tracing::field::display),
        upstream,
        store,
        "listening"
    );

    loop {
        tokio::select! {
            biased;
            () = stop.next() => break,
            _ = hangup.recv() => server.reload(sources.load()).await,
        }
    }

    tracing::info!("draining");
    let drained = tokio::select! {
        drained = server.drain() => drained,
        () = stop.next() => return Err(StoppedEarly.into()),
    };
    if let Some(exporter) = exporter {
        exporter.flush().await;
    }
    match drained {
        Drained::Fully => Ok(ExitCode::SUCCESS),
        Drained::Partly => Ok(ExitCode::FAILURE),
    }
}
