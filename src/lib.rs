//! A reverse proxy that makes an unmodified payment API safe to retry, and its webhooks safe to repeat.
//!
//! Each module imports only from those listed after it:
//!
//! | Module | Job |
//! |---|---|
//! | [`cli`] | One file for each command |
//! | [`tools`] | `verify`, `demo`, and the test events of `events send` |
//! | [`proxy`] | The public listener. It prepares each request, runs the engine, and responds |
//! | [`admin`] | The admin listener: health checks, metrics and the console |
//! | [`operator`] | What operators can see and do, for the commands and the console alike |
//! | [`history`] | Writes timelines, the index, the archive and the totals, in the background |
//! | [`engine`] | Loads a record, asks the rules, writes, and acts |
//! | [`store`] | Conditional writes, and the stored formats |
//! | [`upstream`] | Sends a request at most once |
//! | [`telemetry`] | The audit trail, metrics, traces and diagnostics |
//! | [`config`] | From TOML to validated settings |
//! | [`providers`] | Each provider's conventions and webhook signatures |
//! | [`request`] | Selectors, paths, keys and fingerprints |
//! | [`net`], [`clock`], [`limiter`] | Connections and certificates; time and chance; bounded counts |
//! | [`rules`] | The life of a record and of an order, with no I/O and no clock |
//!
//! The library serves the binary and its tests, and is not a stable interface.

#![cfg_attr(
    not(test),
    warn(clippy::expect_used, clippy::panic, clippy::unwrap_used)
)]

pub mod admin;
pub mod cli;
pub mod clock;
pub mod config;
pub mod engine;
pub mod history;
pub mod limiter;
pub mod net;
pub mod operator;
pub mod providers;
pub mod proxy;
pub mod request;
pub mod rules;
pub mod store;
pub mod telemetry;
pub mod tools;
pub mod upstream;
