//! HTTP/1 connections to upstreams. hyper's own pool cannot say whether a failed request was written.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use http::header::{CONNECTION, CONTENT_LENGTH, HOST};
use http::{HeaderMap, Request, Response, StatusCode, Version};
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};

use super::idle::IdleConnections;
use super::socket::Socket;
use super::turn::let_store_calls_leave;
use super::{Body, Bounds, Budget, Closes, Failure, FillError, Purpose, Upstream, describe};
use crate::config::{Target, Url};
use crate::limiter::{Limiter, Permit};
use crate::net::Origin;
use crate::request::headers::tokens;
use crate::rules::breaker::ServerId;
use crate::rules::record::Cause;

/// hyper's own limit of 100 headers would turn an answer with many cookies into an unknown outcome.
const MAX_ANSWER_HEADERS: usize = 1000;
/// The head of an answer may be this long. It is far more than balancers and clients accept.
const MAX_ANSWER_HEAD_BYTES: usize = 408 * 1024;

/// A server that closes after each answer does so well within this time.
const WATCH_FOR: Duration = Duration::from_millis(100);

/// How long an answer may wait for memory. Servers commonly give up on a silent reader after a minute.
const LONGEST_WAIT_FOR_MEMORY: Duration = Duration::from_secs(50);
const DESCRIPTOR_POLL: Duration = Duration::from_millis(10);

/// What all of a process's pools draw on.
#[derive(Clone, Default)]
pub struct PoolLimits {
    pub connections: Arc<Limiter>,
    /// The bytes of answers that are held whole.
    pub answers: Arc<Limiter>,
}

/// One worker's connections.
pub struct Pool {
    idle: Arc<IdleConnections>,
    closes: Arc<Closes>,
    limits: PoolLimits,
}

pub struct Connection {
    sender: SendRequest<Body>,
    /// The task that reads and writes the socket. It ends when either side closes.
    driver: JoinHandle<hyper::Result<()>>,
    pub(super) target: Arc<Target>,
    pub(super) server: ServerId,
    is_reusable: bool,
    has_been_used: bool,
}

impl Connection {
    pub(super) fn is_closed(&self) -> bool {
        self.sender.is_closed()
    }

    pub(super) fn is_ready(&self) -> bool {
        self.sender.is_ready()
    }
}

impl Pool {
    pub fn start(closes: Arc<Closes>, limits: PoolLimits) -> Self {
        let idle = IdleConnections::start(closes.clone());
        Self {
            idle,
            closes,
            limits,
        }
    }

    /// Waits for a file descriptor. The limit on requests leaves enough, unless idle connections have them.
    async fn descriptor(&self) -> Permit {
        loop {
            if let Some(permit) = self.limits.connections.try_acquire(1) {
                return permit;
            }
            self.idle.clear();
            sleep(DESCRIPTOR_POLL).await;
        }
    }

    /// An answer waits for at most half of the time that is left, so that it can still be read in time.
    fn budget(&self, bounds: &Bounds) -> Budget<'_> {
        let mut deadline = Instant::now();
        if bounds.waits_for_memory {
            let time_left = bounds.give_up.saturating_duration_since(deadline);
            deadline += LONGEST_WAIT_FOR_MEMORY.min(time_left / 2);
        }
        Budget {
            memory: &self.limits.answers,
            tenant: bounds.tenant,
            wait_until: Some(deadline),
        }
    }

    /// `idle` is the operator's word that connections can be reused.
    fn allows_reuse(&self, target: &Target, server: ServerId, purpose: Purpose) -> bool {
        if target.idle.is_some() {
            return purpose != Purpose::Fresh;
        }
        self.closes.allows_reuse(server.address, purpose)
    }

    /// Keeps a connection for reuse or for watching, or else closes it.
    fn put_away(&self, mut connection: Connection, response: &Response<Body>) {
        if response.status() == StatusCode::SWITCHING_PROTOCOLS || announces_close(response) {
            return;
        }
        let is_at_rest = response.body().whole().is_some();
        if connection.is_reusable {
            connection.has_been_used = true;
            self.idle.put(connection, is_at_rest);
            return;
        }
        let is_of_interest = is_at_rest && connection.target.idle.is_none();
        if is_of_interest && self.closes.starts_watch(connection.server.address) {
            tokio::spawn(watch(connection, self.closes.clone()));
        } else {
            tokio::spawn(close(connection));
        }
    }
}

impl Upstream for Pool {
    type Connection = Connection;

    async fn resolve(&self, origin: &Origin) -> io::Result<Vec<SocketAddr>> {
        let addresses = tokio::net::lookup_host((origin.host.as_str(), origin.port)).await?;
        Ok(addresses.collect())
    }

    fn reuse(
        &self,
        target: &Arc<Target>,
        server: ServerId,
        purpose: Purpose,
    ) -> Option<Connection> {
        if !self.allows_reuse(target, server, purpose) {
            return None;
        }
        self.idle.take(target, server)
    }

    async fn connect(
        &self,
        target: &Arc<Target>,
        server: ServerId,
        purpose: Purpose,
    ) -> io::Result<Connection> {
        let is_reusable = self.allows_reuse(target, server, purpose);
        let descriptor = self.descriptor().await;
        let socket = TcpStream::connect(server.address).await?;
        // No rate limits these connections, so they end with a reset, which frees their port at once.
        if !is_reusable && purpose != Purpose::Fresh {
            socket.set_zero_linger()?;
        }
        let stream = target.urls[server.url].origin.secure(socket).await?;
        let (sender, driver) = handshake(Socket::new(stream, descriptor)).await?;
        Ok(Connection {
            sender,
            // The driver's errors reach the request that is using the connection.
            driver: tokio::spawn(driver.with_upgrades()),
            target: target.clone(),
            server,
            is_reusable,
            has_been_used: false,
        })
    }

    async fn send(
        &self,
        mut connection: Connection,
        mut request: Request<Body>,
        bounds: Option<Bounds>,
    ) -> Result<Response<Body>, Failure> {
        set_host(&mut request, &connection.target.urls[connection.server.url]);
        // A server that does not read chunks would take their end for the start of the next request.
        if request.body().is_empty_in_chunks() {
            connection.is_reusable = false;
        }
        if bounds.is_some_and(|bounds| Instant::now() >= bounds.send_by) {
            return Err(Failure::too_late(request));
        }
        let mut response = match connection.sender.try_send_request(request).await {
            Ok(response) => response.map(|body| Body::arriving(body, None)),
            Err(mut failure) => {
                let unwritten = failure.take_message();
                let error = failure.into_error();
                if connection.has_been_used && !error.is_user() && connection.target.idle.is_none()
                {
                    self.closes.note_close(connection.server.address);
                }
                return Err(match unwritten {
                    Some(request) => Failure::unwritten(request, describe(&error)),
                    None => failed_in_flight(&error),
                });
            }
        };
        merge_repeated_length(response.headers_mut());
        if let Some(bounds) = bounds {
            let budget = Some(self.budget(&bounds));
            match response.body_mut().fill(bounds.answer_bytes, budget).await {
                Ok(_) | Err(FillError::TooLarge) => {}
                Err(FillError::NoRoom) => {
                    tracing::warn!("an answer is not kept: `limits.buffered` stayed reached");
                }
                Err(error) => return Err(Failure::cut_off(error.to_string())),
            }
        }
        self.put_away(connection, &response);
        Ok(response)
    }
}

/// Keeps a connection open for a moment after its answer, to learn whether the server closes it.
async fn watch(mut connection: Connection, closes: Arc<Closes>) {
    if timeout(WATCH_FOR, &mut connection.driver).await.is_ok() {
        closes.note_close(connection.server.address);
    }
}

async fn close(connection: Connection) {
    let_store_calls_leave().await;
    drop(connection);
}

fn announces_close(response: &Response<Body>) -> bool {
    let says = |word: &[u8]| {
        tokens(response.headers(), CONNECTION).any(|token| token.eq_ignore_ascii_case(word))
    };
    if response.version() == Version::HTTP_10 {
        return !says(b"keep-alive");
    }
    says(b"close")
}

/// The client's `Host` is kept, unless the config names one.
fn set_host(request: &mut Request<Body>, url: &Url) {
    let headers = request.headers_mut();
    if let Some(host) = &url.host {
        headers.insert(HOST, host.clone());
    } else if !headers.contains_key(HOST) {
        headers.insert(HOST, url.authority.clone());
    }
}

type Driver = http1::Connection<TokioIo<Socket>, Body>;

async fn handshake(socket: Socket) -> io::Result<(SendRequest<Body>, Driver)> {
    http1::Builder::new()
        .max_headers(MAX_ANSWER_HEADERS)
        .max_buf_size(MAX_ANSWER_HEAD_BYTES)
        // hyper repairs these two as RFC 9112 sections 5.1 and 5.2 say: it drops the space before
        // a colon, and turns each fold into one space.
        .allow_spaces_after_header_name_in_responses(true)
        .allow_obsolete_multiline_headers_in_responses(true)
        // A line that is skipped might be the one that says where the body ends.
        .ignore_invalid_headers_in_responses(false)
        .handshake(TokioIo::new(socket))
        .await
        .map_err(io::Error::other)
}

/// Makes one `Content-Length` of several that agree, as RFC 9110 section 8.6 allows.
///
/// hyper reads such an answer but leaves its headers as they came, and clients reject those.
fn merge_repeated_length(headers: &mut HeaderMap) {
    if let Some(length) = repeated_length(headers) {
        headers.insert(CONTENT_LENGTH, length.into());
    }
}

fn repeated_length(headers: &HeaderMap) -> Option<u64> {
    let mut lengths = tokens(headers, CONTENT_LENGTH).map(parse_length);
    let first = lengths.next()?;
    let second = lengths.next()?;
    if second != first || lengths.any(|length| length != first) {
        return None;
    }
    first
}

fn parse_length(digits: &[u8]) -> Option<u64> {
    str::from_utf8(digits).ok()?.parse().ok()
}

fn failed_in_flight(error: &hyper::Error) -> Failure {
    // hyper blames its user when a body that was streaming through stops coming.
    let cause = if error.is_user() {
        Cause::TimedOut
    } else {
        Cause::CutOff
    };
    Failure::Unknown {
        cause,
        error: describe(error),
    }
}
