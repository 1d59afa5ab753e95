//! The command line. Each command has a file of its own.

mod bulk;
mod check;
mod config_args;
mod demo;
mod events;
mod events_send;
mod find;
mod health;
mod init;
mod operator;
mod orders;
mod records;
mod secret;
mod selection;
mod serve;
mod store;
mod store_copy;
mod table;
mod verdict_file;
mod verify;

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use clap::{CommandFactory, Parser, Subcommand};

/// Why a command failed. Its text is printed, and nothing else is done with it.
pub type Failure = Box<dyn std::error::Error + Send + Sync>;

/// How long an exit waits for background work. It is enough to close the store, and a name that is
/// still being resolved must not hold the exit up.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(1);

const EXAMPLES: &str = "\
Examples:
  onceward demo
  onceward serve --upstream http://127.0.0.1:9000
  onceward init api > onceward.toml
  onceward check --config onceward.toml
  onceward find 1001 --config onceward.toml
  onceward records list --state unknown --config onceward.toml";

const COMPLETIONS_EXAMPLE: &str = "\
Example:
  onceward completions bash > ~/.local/share/bash-completion/completions/onceward";

/// A reverse proxy that makes a payment API safe to retry, and its webhooks safe to repeat
#[derive(Parser)]
#[command(version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the proxy
    Serve(serve::Args),
    /// Run a naive payment backend with the proxy in front
    Demo(demo::Args),
    /// Print an example config to start from
    Init(init::Args),
    /// Validate a config, and print each route's effective rules
    Check(check::Args),
    /// Find records, events and orders by key, event id, order id or kept value
    Find(find::Args),
    /// Find and settle the records of API requests
    Records(records::Args),
    /// Find and settle webhook events
    Events(events::Args),
    /// Show and free orders
    Orders(orders::Args),
    /// Copy a store, or serve from one that has lost data
    Store(store::Args),
    /// Test any API's idempotency from outside
    Verify(verify::Args),
    /// Write a random secret to a file, unless it exists
    Secret(secret::Args),
    /// Exit with 0 if the proxy of this config is listening
    Health(health::Args),
    /// Print a shell's completion script
    #[command(after_help = COMPLETIONS_EXAMPLE)]
    Completions { shell: clap_complete::Shell },
}

pub fn main() -> ExitCode {
    match run_to_end(Cli::parse().command) {
        Ok(code) => code,
        Err(failure) => {
            // Some wrong usage shows only once the flags are read together. It exits with 2 all the same.
            if let Some(usage) = failure.downcast_ref::<clap::Error>() {
                usage.exit();
            }
            // If standard error is closed, the exit code is all that is left to say.
            writeln!(io::stderr(), "error: {failure}").ok();
            ExitCode::FAILURE
        }
    }
}

fn run_to_end(command: Command) -> Result<ExitCode, Failure> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let result = runtime.block_on(run(command));
    runtime.shutdown_timeout(SHUTDOWN_TIMEOUT);
    result
}

async fn run(command: Command) -> Result<ExitCode, Failure> {
    match command {
        Command::Serve(args) => serve::run(args).await,
        Command::Demo(args) => demo::run(args).await,
        Command::Init(args) => init::run(&args),
        Command::Check(args) => check::run(args).await,
        Command::Find(args) => find::run(args).await,
        Command::Records(args) => records::run(args).await,
        Command::Events(args) => events::run(args).await,
        Command::Orders(args) => orders::run(args).await,
        Command::Store(args) => store::run(args).await,
        Command::Verify(args) => verify::run(args).await,
        Command::Secret(args) => secret::run(&args),
        Command::Health(args) => health::run(args).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "onceward", &mut script);
            print(script)
        }
    }
}

/// Writes a command's output. A reader that has seen enough, such as `head`, is no failure.
fn print(output: impl AsRef<[u8]>) -> Result<ExitCode, Failure> {
    let mut stdout = io::stdout();
    let written = stdout
        .write_all(output.as_ref())
        .and_then(|()| stdout.flush());
    match written {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}
