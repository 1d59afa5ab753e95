//! Takes one request to a server: connects, moves on to the next if that fails, and writes it once.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::header::HOST;
use http::{HeaderValue, Request, Response, StatusCode};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use super::probe::Prober;
use super::service::{Service, State};
use super::turn::let_store_calls_leave;
use super::{Body, Bounds, Dispatcher, Failure, Purpose, SendError, Upstream, framing};
use crate::config::Target;
use crate::rules::breaker::{Hold, Lane, Pass, ServerId, Signal};
use crate::rules::record::Cause;

/// How many connections may turn out to be closed, or servers to have just failed, before a request
/// is given back.
const MAX_FALSE_STARTS: usize = 4;

/// One request's place at an upstream. Dropping it gives that place back.
pub struct Ticket<U: Upstream> {
    dispatcher: Dispatcher<U>,
    target: Arc<Target>,
    pub(super) service: Arc<Service>,
    /// `None` for a request that spends no key.
    lane: Option<Lane>,
    pub(super) slot: Option<OwnedSemaphorePermit>,
    pass: Option<Pass>,
    /// A connection to the pass's server, if one was opened ahead of the request.
    early: Option<AbortOnDropHandle<io::Result<U::Connection>>>,
    /// The servers to which it has failed to connect, and the last of those errors.
    tried: Vec<ServerId>,
    connect_error: Option<String>,
    host: Option<HeaderValue>,
}

/// The rest of an exchange whose answer is overdue. Dropping it closes the connection.
pub type LateAnswer = BoxFuture<'static, Result<Response<Body>, Failure>>;

/// What came of sending a request whose body is a `B`.
pub enum Reply<B = Bytes> {
    Answered(Response<Body>),
    /// Not a byte was written, so the request can still be sent.
    Unwritten {
        request: Box<Request<B>>,
        error: String,
    },
    /// The request was written, in whole or in part, and no whole answer will come.
    Lost {
        cause: Cause,
        error: String,
    },
    /// The request was written, and no whole answer has come by `give_up`.
    Overdue(LateAnswer),
}

impl<U: Upstream> Ticket<U> {
    pub(super) fn new(
        dispatcher: Dispatcher<U>,
        target: Arc<Target>,
        service: Arc<Service>,
        lane: Option<Lane>,
    ) -> Self {
        Self {
            dispatcher,
            target,
            service,
            lane,
            slot: None,
            pass: None,
            early: None,
            tried: Vec::new(),
            connect_error: None,
            host: None,
        }
    }

    /// Takes a slot and a pass, if that needs no waiting, resolving or connecting.
    pub(super) fn try_pick_healthy(&mut self) -> bool {
        if !self.try_take_slot() {
            return false;
        }
        let mut state = self.service.lock();
        if !state.has_current_addresses() {
            return false;
        }
        self.pass = self.ask(&mut state).ok();
        self.pass.as_ref().is_some_and(|pass| !pass.connects_first)
    }

    /// Takes a pass. If its server's last connection failed, a new one is opened first.
    pub(super) async fn pick_reachable(&mut self) -> Result<(), Hold> {
        loop {
            let server = self.pick().await?;
            if self.pass.as_ref().is_some_and(|pass| !pass.connects_first) {
                return Ok(());
            }
            match connect(&self.dispatcher, &self.target, server, Purpose::Fresh).await {
                Ok(connection) => {
                    let opened = tokio::spawn(std::future::ready(Ok(connection)));
                    self.early = Some(AbortOnDropHandle::new(opened));
                    return Ok(());
                }
                Err(error) => self.connection_failed(server, &error),
            }
        }
    }

    /// Starts opening the request's connection, so that it is ready once the key is claimed.
    pub fn connect_early(&mut self) {
        let Some(pass) = &self.pass else {
            return;
        };
        let now = Instant::now();
        // In a wave of retries, nearly every such connection would be for nothing.
        let is_worth_it = self.dispatcher.0.services.wasted_connections.has_room(now);
        if self.early.is_some() || !is_worth_it || self.choose_purpose(now) != Purpose::Fresh {
            return;
        }
        let dispatcher = self.dispatcher.clone();
        let target = self.target.clone();
        let server = pass.server;
        let opening = async move {
            let_store_calls_leave().await;
            connect(&dispatcher, &target, server, Purpose::Fresh).await
        };
        self.early = Some(AbortOnDropHandle::new(tokio::spawn(opening)));
    }

    /// Gives the ticket's place back for now. It picks a server again as its request is sent.
    pub fn step_aside(&mut self) {
        self.end_pass(Signal::Unused);
        self.slot = None;
    }

    /// Sends a request that has a claim, and reads its answer.
    pub async fn send(&mut self, request: Request<Bytes>, bounds: Bounds) -> Reply {
        self.host = request.headers().get(HOST).cloned();
        if self.lane.is_some() && framing::needs_chunks(&request) {
            let chunked = framing::in_chunks(request.clone());
            let reply = Box::pin(self.send_framed(chunked, Some(bounds))).await;
            // A server answers 411 in place of reading a request, so this is not a second execution.
            if reply.status() != Some(StatusCode::LENGTH_REQUIRED) {
                return reply.unframed();
            }
        }
        let request = framing::with_length(request);
        self.send_framed(request, Some(bounds)).await.unframed()
    }

    /// Tells the breaker what became of the request.
    pub fn end(mut self, signal: Signal) {
        self.end_pass(signal);
    }

    /// Ends the ticket of a request that has no claim, and whose answer says nothing about payments.
    pub(super) fn end_unjudged(self, reply: Reply<Body>) -> Result<Response<Body>, SendError> {
        match reply {
            Reply::Answered(response) => {
                self.end(Signal::Answered);
                Ok(response)
            }
            Reply::Unwritten { error, .. } => Err(SendError::NotSent(error)),
            Reply::Lost { cause, error } => Err(SendError::Unknown { cause, error }),
            Reply::Overdue(_) => Err(SendError::timed_out()),
        }
    }

    pub(super) async fn send_framed(
        &mut self,
        mut request: Request<Body>,
        bounds: Option<Bounds>,
    ) -> Reply<Body> {
        let send_by = bounds.map(|bounds| bounds.send_by);
        let mut false_starts = 0;
        loop {
            let error = match self.next_connection(false_starts > 0, send_by).await {
                Err(error) => return Reply::unwritten(request, error),
                Ok(None) => "the upstream has just failed".to_owned(),
                // Only a request that comes back unwritten is ever tried again.
                Ok(Some(connection)) => match self.write(connection, request, bounds).await {
                    Reply::Unwritten {
                        request: unwritten,
                        error,
                    } => {
                        request = *unwritten;
                        error
                    }
                    reply => return reply,
                },
            };
            false_starts += 1;
            let is_late = send_by.is_some_and(|send_by| Instant::now() >= send_by);
            if is_late || false_starts == MAX_FALSE_STARTS {
                return Reply::unwritten(request, error);
            }
        }
    }

    async fn write(
        &self,
        connection: U::Connection,
        request: Request<Body>,
        bounds: Option<Bounds>,
    ) -> Reply<Body> {
        let dispatcher = self.dispatcher.clone();
        // The exchange owns all that it needs, so that it can go on after `give_up`.
        let mut exchange = Box::pin(async move {
            let upstream = &dispatcher.0.upstream;
            upstream.send(connection, request, bounds).await
        });
        let result = match bounds {
            None => exchange.await,
            Some(bounds) => match timeout_at(bounds.give_up, &mut exchange).await {
                Ok(result) => result,
                Err(_) => return Reply::Overdue(exchange),
            },
        };
        match result {
            Ok(response) => Reply::Answered(response),
            Err(Failure::Unwritten { request, error }) => Reply::Unwritten { request, error },
            Err(Failure::Unknown { cause, error }) => Reply::Lost { cause, error },
        }
    }

    /// A connection on which the request may be written now. `None` if its server has just failed.
    async fn next_connection(
        &mut self,
        must_be_fresh: bool,
        send_by: Option<Instant>,
    ) -> Result<Option<U::Connection>, String> {
        let mut purpose = Purpose::Fresh;
        if !must_be_fresh && self.early.is_none() {
            purpose = self.choose_purpose(Instant::now());
        }
        let connection = match self.reuse(purpose) {
            Some(connection) => connection,
            None => Box::pin(self.open_by(purpose, send_by)).await?,
        };
        let Some(pass) = &mut self.pass else {
            return Ok(None);
        };
        let now = Instant::now().into_std();
        if self.service.lock().breaker.start(pass, now) {
            return Ok(Some(connection));
        }
        self.end_pass(Signal::Unused);
        Ok(None)
    }

    fn reuse(&mut self, purpose: Purpose) -> Option<U::Connection> {
        if self.pass.is_none() && !self.try_pick_healthy() {
            return None;
        }
        let server = self.pass.as_ref()?.server;
        let upstream = &self.dispatcher.0.upstream;
        upstream.reuse(&self.target, server, purpose)
    }

    async fn open_by(
        &mut self,
        purpose: Purpose,
        send_by: Option<Instant>,
    ) -> Result<U::Connection, String> {
        let Some(send_by) = send_by else {
            return self.open(purpose).await;
        };
        match timeout_at(send_by, self.open(purpose)).await {
            Ok(result) => result,
            Err(_) => Err(format!("cannot connect to {} in time", self.target)),
        }
    }

    /// Opens a connection to the pass's server, or else to the next one that takes it.
    async fn open(&mut self, purpose: Purpose) -> Result<U::Connection, String> {
        if !self.try_take_slot() {
            return Err("`upstream.concurrency` is reached".into());
        }
        loop {
            let Ok(server) = self.pick().await else {
                let held = || format!("no server of {} can be sent a request", self.target);
                return Err(self.connect_error.clone().unwrap_or_else(held));
            };
            let result = match self.early.take() {
                Some(early) => early.await.unwrap_or_else(|error| Err(error.into())),
                None => connect(&self.dispatcher, &self.target, server, purpose).await,
            };
            match result {
                Ok(connection) => return Ok(connection),
                Err(error) => self.connection_failed(server, &error),
            }
        }
    }

    /// The server of the ticket's pass. A ticket that has none asks for one.
    async fn pick(&mut self) -> Result<ServerId, Hold> {
        if let Some(pass) = &self.pass {
            return Ok(pass.server);
        }
        let upstream = &self.dispatcher.0.upstream;
        self.service.refresh_addresses(upstream, &self.target).await;
        let pass = self.ask(&mut self.service.lock())?;
        Ok(self.pass.insert(pass).server)
    }

    fn ask(&self, state: &mut State) -> Result<Pass, Hold> {
        let now = Instant::now().into_std();
        let result = state.breaker.admit(self.lane, &self.tried, now);
        self.start_probers(state);
        result
    }

    fn try_take_slot(&mut self) -> bool {
        let Some(slots) = &self.service.slots else {
            return true;
        };
        if self.lane.is_none() || self.slot.is_some() {
            return true;
        }
        self.slot = slots.clone().try_acquire_owned().ok();
        self.slot.is_some()
    }

    /// A fresh connection counts against the process's rate as soon as it is chosen.
    fn choose_purpose(&self, now: Instant) -> Purpose {
        if self.lane.is_none() || self.target.idle.is_some() {
            return Purpose::Shared;
        }
        let fresh = &self.dispatcher.0.services.fresh_connections;
        if !fresh.has_room(now) {
            return Purpose::Excess;
        }
        fresh.count(now);
        Purpose::Fresh
    }

    fn connection_failed(&mut self, server: ServerId, error: &io::Error) {
        let origin = &self.target.urls[server.url].origin;
        let message = format!("cannot connect to {origin}: {error}");
        if self.service.warnings.allows() {
            tracing::warn!(server = %server.address, "{message}");
        }
        self.connect_error = Some(message);
        self.tried.push(server);
        self.end_pass(Signal::ConnectionFailed);
    }

    fn end_pass(&mut self, signal: Signal) {
        let Some(pass) = self.pass.take() else {
            return;
        };
        let now = Instant::now();
        if self.early.take().is_some() {
            self.dispatcher.0.services.wasted_connections.count(now);
        }
        let mut state = self.service.lock();
        match signal {
            Signal::Failed | Signal::NotSent => state.asked_host = self.host.take(),
            Signal::Answered if self.lane.is_some() => state.note_answered_host(self.host.as_ref()),
            _ => {}
        }
        if state.breaker.end(&pass, signal, now.into_std()) {
            self.service.changed.notify_waiters();
        }
        // An unused ticket changes no server's health, and may be dropped as its runtime ends.
        if signal != Signal::Unused {
            self.start_probers(&mut state);
        }
    }

    fn start_probers(&self, state: &mut State) {
        for server in state.breaker.start_probes() {
            let prober = Prober {
                dispatcher: self.dispatcher.clone(),
                target: self.target.clone(),
                service: self.service.clone(),
                server,
            };
            tokio::spawn(prober.run());
        }
    }
}

impl<U: Upstream> Drop for Ticket<U> {
    fn drop(&mut self) {
        self.end_pass(Signal::Unused);
    }
}

async fn connect<U: Upstream>(
    dispatcher: &Dispatcher<U>,
    target: &Arc<Target>,
    server: ServerId,
    purpose: Purpose,
) -> io::Result<U::Connection> {
    let connect = dispatcher.0.upstream.connect(target, server, purpose);
    timeout(target.connect_timeout, connect).await?
}

impl Reply<Body> {
    fn unwritten(request: Request<Body>, error: String) -> Self {
        let request = Box::new(request);
        Self::Unwritten { request, error }
    }

    fn status(&self) -> Option<StatusCode> {
        match self {
            Self::Answered(response) => Some(response.status()),
            _ => None,
        }
    }

    fn unframed(self) -> Reply {
        match self {
            Self::Answered(response) => Reply::Answered(response),
            Self::Unwritten { request, error } => Reply::Unwritten {
                request: Box::new(framing::unframed(*request)),
                error,
            },
            Self::Lost { cause, error } => Reply::Lost { cause, error },
            Self::Overdue(late) => Reply::Overdue(late),
        }
    }
}
