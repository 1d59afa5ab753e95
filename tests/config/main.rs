//! Tests of the config: what it accepts, what it says of mistakes, its schema and its reference.

mod messages;
mod payments;
mod reference;
mod released;
mod schema;
mod values;

use onceward::config::{Settings, Sources};

/// Loads `toml`, with a flag for the one setting that every config needs.
fn load(toml: &str) -> Settings {
    let sources = Sources {
        upstream: Some("http://127.0.0.1:9".into()),
        ..Sources::default()
    };
    sources.parse(toml).unwrap()
}
