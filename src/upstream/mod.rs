//! Sends a request at most once, and says truthfully whether it may have arrived.
//!
//! A [`Dispatcher`] asks an upstream's breaker for a server, and gives out a [`Ticket`] on which one
//! request is sent. Below it, an [`Upstream`] only opens connections and writes to them: that is the
//! [`Pool`], or the simulator's stand-in.

mod body;
mod buffer;
mod closes;
mod dispatcher;
mod fetch;
mod framing;
mod idle;
mod pool;
mod probe;
mod rate;
mod service;
mod socket;
mod ticket;
mod turn;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use http::{Request, Response};
use tokio::time::Instant;

pub use self::body::{Body, FillError};
pub use self::buffer::Budget;
pub use self::closes::Closes;
pub use self::dispatcher::{Applicant, Dispatcher, TurnedAway};
pub use self::fetch::{FetchError, fetch};
pub use self::pool::{Pool, PoolLimits};
pub use self::service::{Services, UpstreamHealth};
pub use self::ticket::{LateAnswer, Reply, Ticket};
use crate::config::Target;
use crate::limiter::Tenant;
use crate::net::Origin;
use crate::request::selector::Message;
use crate::rules::breaker::ServerId;
use crate::rules::record::Cause;

/// The network between a worker and its upstreams.
pub trait Upstream: Send + Sync + 'static {
    type Connection: Send + Sync + 'static;

    fn resolve(&self, origin: &Origin) -> impl Future<Output = io::Result<Vec<SocketAddr>>> + Send;

    /// An idle connection, if there is one that is fit for `purpose`.
    fn reuse(
        &self,
        target: &Arc<Target>,
        server: ServerId,
        purpose: Purpose,
    ) -> Option<Self::Connection>;

    fn connect(
        &self,
        target: &Arc<Target>,
        server: ServerId,
        purpose: Purpose,
    ) -> impl Future<Output = io::Result<Self::Connection>> + Send;

    /// Writes a request once, and reads its answer. Without `bounds`, that answer streams.
    ///
    /// It takes the request, and gives it back only if not a byte of it was written.
    fn send(
        &self,
        connection: Self::Connection,
        request: Request<Body>,
        bounds: Option<Bounds>,
    ) -> impl Future<Output = Result<Response<Body>, Failure>> + Send;
}

/// What a connection is for, which decides whether it may have been used before.
///
/// A write that meets the server's close cannot be told from a crash after charging, and only a new
/// connection is free of that race.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// It is new, and serves one request.
    Fresh,
    /// It is for a request that spends a key, when new connections would use up the ports.
    Excess,
    /// It is for a request that can fail without harm, or `idle` allows reuse.
    Shared,
}

#[derive(Clone, Copy)]
pub struct Bounds {
    /// Past this time, the request is not written.
    pub send_by: Instant,
    /// Past this time, its answer is overdue.
    pub give_up: Instant,
    /// Of a longer answer, only the start is read. The rest can be streamed on.
    pub answer_bytes: usize,
    /// Whose share of memory the answer takes.
    pub tenant: Tenant,
    /// Whether a large answer waits for that memory. Without any, it is treated as too long.
    pub waits_for_memory: bool,
}

impl Bounds {
    pub fn within(time: Duration, answer_bytes: usize) -> Self {
        let give_up = Instant::now() + time;
        Self {
            send_by: give_up,
            give_up,
            answer_bytes,
            tenant: Tenant::default(),
            waits_for_memory: true,
        }
    }
}

/// Why no whole answer came. The texts are for the log, and hold nothing of the request.
#[derive(Debug, thiserror::Error)]
pub enum SendError {
    /// Not a byte was written.
    #[error("{0}")]
    NotSent(String),
    /// The request was written, in whole or in part.
    #[error("{error}")]
    Unknown { cause: Cause, error: String },
}

impl SendError {
    pub fn timed_out() -> Self {
        Self::Unknown {
            cause: Cause::TimedOut,
            error: "no whole answer came in time".into(),
        }
    }
}

/// A [`SendError`], with the request if it can still be sent.
pub enum Failure {
    Unwritten {
        request: Box<Request<Body>>,
        error: String,
    },
    Unknown {
        cause: Cause,
        error: String,
    },
}

impl Failure {
    pub fn unwritten(request: Request<Body>, error: impl Into<String>) -> Self {
        Self::Unwritten {
            request: Box::new(request),
            error: error.into(),
        }
    }

    pub fn too_late(request: Request<Body>) -> Self {
        Self::unwritten(request, "the time in which it could be sent has passed")
    }

    pub fn cut_off(error: impl Into<String>) -> Self {
        Self::Unknown {
            cause: Cause::CutOff,
            error: error.into(),
        }
    }
}

/// What conditions and selectors see of an answer. A body that is too long to keep cannot be read.
pub fn message(response: &Response<Body>) -> Message<'_> {
    match response.body().whole() {
        Some(body) => Message::new(response.headers(), body),
        None => Message {
            body_is_whole: false,
            ..Message::new(response.headers(), &[])
        },
    }
}

/// An error with all of its sources. hyper's own text, such as "connection error", names no cause.
fn describe(error: &dyn std::error::Error) -> String {
    match error.source() {
        Some(source) => format!("{error}: {}", describe(source)),
        None => error.to_string(),
    }
}
