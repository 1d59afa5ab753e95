//! The public listener, and the pipeline that every request goes through.
//!
//! [`Server`] accepts connections and deals them out to workers. Each worker is a single-threaded
//! runtime with its own connections to the store and the upstream, so a request stays on one thread.
//! Only one with a large body moves, to its worker's `companion`.
//! `pipeline` is the place to start reading: it routes a request, has `prepare` turn it into an
//! attempt, runs the engine, and has `respond` turn the outcome into a response.

mod activity;
mod admission;
mod bookkeeping;
mod call;
mod cases;
mod companion;
mod connection;
mod endpoints;
mod eviction;
mod forwarding;
mod host;
mod identity;
mod instance;
mod monitor;
pub mod observe;
mod outgoing;
mod pass;
mod pipeline;
mod prepare;
mod reload;
mod request_log;
mod respond;
mod retries;
mod room;
mod routing;
mod server;
mod signals;
mod spans;
mod stall;
mod state;
mod workers;

pub use self::server::{Drained, Server, StartError};
pub use self::signals::StopSignals;
