//! `onceward init`, for those who have the binary but not the repository's examples.

use std::process::ExitCode;

use super::{Failure, print};

/// Each example starts with this line, which points editors at a file that only the repository has.
const SCHEMA_LINE: &str = "#:schema ./schema.json\n";

const EXAMPLES: &str = "\
Example:
  onceward init api > onceward.toml    # then set its upstream and routes
  onceward check --config onceward.toml
  onceward serve --config onceward.toml";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// What the proxy is to protect
    example: Example,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Example {
    /// An API whose clients send an Idempotency-Key, as Stripe's do
    Api,
    /// A shop's checkout and its Stripe webhook
    Shop,
    /// Your own server's calls to a payment gateway
    Outbound,
}

pub fn run(args: &Args) -> Result<ExitCode, Failure> {
    // The Docker build sees only the files that .dockerignore lists.
    let toml = match args.example {
        Example::Api => include_str!("../../config/stripe-style.toml"),
        Example::Shop => include_str!("../../config/shop.toml"),
        Example::Outbound => include_str!("../../config/outbound.toml"),
    };
    print(toml.strip_prefix(SCHEMA_LINE).unwrap_or(toml))
}
