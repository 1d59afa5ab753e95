//! One connection to one server, with a time limit on everything.
//!
//! Several requests can be under way on a [`Link`]. It never reconnects. Its owner opens a new one, and checks that before using it.

use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{
    AsyncConnectionConfig, Cmd, ErrorKind, FromRedisValue, Pipeline, RedisConnectionInfo,
    RedisError, RedisResult, Value,
};
use tokio::net::TcpStream;
use tokio::sync::Mutex;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use crate::config::RedisServer;
use crate::net::Origin;
use crate::store::hand_over::Flushes;
use crate::store::{Fault, StoreError};

/// The time limit for a server that may well be down. Its silence must not hold up a failover.
pub const PROBE_TIMEOUT: Duration = Duration::from_millis(500);

pub struct Link {
    pub origin: Origin,
    connection: MultiplexedConnection,
    /// The task that reads and writes the socket. It ends when the connection closes.
    io_task: AbortOnDropHandle<()>,
    flushes: Flushes,
    /// Held until a request's bytes are on the socket, so that the next flush is that request's.
    writing: Mutex<()>,
    time_limit: Duration,
}

/// Why a pipeline got no replies. In both cases its writes may have been applied.
#[derive(Debug, thiserror::Error)]
pub enum SendError {
    /// Redis did not answer in time.
    #[error(transparent)]
    TimedOut(StoreError),
    /// The connection broke. The pipeline can be sent again on a new one.
    #[error(transparent)]
    Disconnected(StoreError),
}

impl Link {
    /// Connects and logs in. `time_limit` applies to that, and to each later round trip.
    pub async fn open(server: &RedisServer, time_limit: Duration) -> Result<Self, StoreError> {
        let origin = &server.origin;
        match timeout(time_limit, Self::connect(server, time_limit)).await {
            Ok(Ok(link)) => Ok(link),
            Ok(Err(error)) => Err(explain(origin, &error)),
            Err(_) => Err(timed_out(origin, Fault::Unavailable)),
        }
    }

    async fn connect(server: &RedisServer, time_limit: Duration) -> RedisResult<Self> {
        let origin = &server.origin;
        let socket = TcpStream::connect((origin.host.as_str(), origin.port)).await?;
        let flushes = Flushes::default();
        let stream = flushes.watch(server.tls_origin().secure(socket).await?);
        let config = AsyncConnectionConfig::new().set_response_timeout(None);
        let (connection, io) =
            MultiplexedConnection::new_with_config(&login(server), stream, config).await?;
        Ok(Self {
            origin: server.origin.clone(),
            connection,
            io_task: AbortOnDropHandle::new(tokio::spawn(io)),
            flushes,
            writing: Mutex::default(),
            time_limit,
        })
    }

    pub fn is_closed(&self) -> bool {
        self.io_task.is_finished()
    }

    /// Closes the socket. The requests that are under way fail at once.
    pub fn close(&self) {
        self.io_task.abort();
    }

    /// Runs a command that changes no row, so that a failure is never uncertain.
    pub async fn query<T: FromRedisValue>(&self, command: &Cmd) -> Result<T, StoreError> {
        let mut connection = self.connection.clone();
        let reply = self.in_turn(command.query_async(&mut connection), || ());
        match timeout(self.time_limit, reply).await {
            Ok(Ok(value)) => Ok(value),
            Ok(Err(error)) => Err(explain(&self.origin, &error)),
            Err(_) => Err(timed_out(&self.origin, Fault::Unavailable)),
        }
    }

    /// Like `send`, for commands that change no row.
    pub async fn query_all(&self, pipeline: &Pipeline) -> Result<Vec<Value>, StoreError> {
        let replies = self.send(pipeline, || ()).await;
        replies.map_err(|error| Fault::Unavailable.because(error))
    }

    /// Returns one reply for each command. An error that the server gives is such a reply.
    pub async fn send(
        &self,
        pipeline: &Pipeline,
        on_written: impl FnOnce(),
    ) -> Result<Vec<Value>, SendError> {
        let mut connection = self.connection.clone();
        let request = connection.send_packed_commands(pipeline, 0, pipeline.len());
        let replies = self.in_turn(request, on_written);
        match timeout(self.time_limit, replies).await {
            Ok(Ok(replies)) => Ok(replies),
            Ok(Err(error)) => {
                let cause = explain(&self.origin, &error);
                Err(SendError::Disconnected(Fault::Uncertain.because(cause)))
            }
            Err(_) => {
                let cause = timed_out(&self.origin, Fault::Uncertain);
                Err(SendError::TimedOut(cause))
            }
        }
    }

    /// Writes a request once the one before it has been written, without waiting for that one's reply.
    async fn in_turn<T>(&self, request: impl Future<Output = T>, on_written: impl FnOnce()) -> T {
        let turn = self.writing.lock().await;
        let end_turn = || {
            drop(turn);
            on_written();
        };
        self.flushes.run(request, end_turn).await
    }
}

fn login(server: &RedisServer) -> RedisConnectionInfo {
    let mut login = RedisConnectionInfo::default()
        .set_db(server.database)
        .set_skip_set_lib_name();
    if let Some(username) = &server.username {
        login = login.set_username(username);
    }
    if let Some(password) = &server.password {
        login = login.set_password(password);
    }
    login
}

fn timed_out(origin: &Origin, fault: Fault) -> StoreError {
    fault.because(format!("Redis at {origin} did not answer in time"))
}

fn explain(origin: &Origin, error: &RedisError) -> StoreError {
    match fix_for(error) {
        Some(fix) => Fault::Unfit.because(format!("Redis at {origin} refused us ({error}); {fix}")),
        None => Fault::Unavailable.because(format!("Redis at {origin} cannot be reached: {error}")),
    }
}

/// Says what the operator must change, if this is an error that waiting will not cure.
fn fix_for(error: &RedisError) -> Option<&'static str> {
    const CHECK_LOGIN: &str = "check `store.username` and `store.password`";
    if error.kind() == ErrorKind::AuthenticationFailed {
        return Some(CHECK_LOGIN);
    }
    match error.code() {
        Some("NOAUTH" | "WRONGPASS") => Some(CHECK_LOGIN),
        Some("NOPERM") => Some("grant that command to the store's ACL user"),
        Some("DENIED") => Some("give Redis a password, or turn its protected mode off"),
        _ if error.to_string().contains("not valid for name") => {
            Some("set `store.server_name` to a name that its certificate has")
        }
        _ if error.to_string().contains("invalid peer certificate") => {
            Some("name the CA of its certificate in `store.ca`")
        }
        _ => None,
    }
}
