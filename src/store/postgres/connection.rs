//! One connection to a server, and the rules for when its commits count as durable.

use std::error::Error as _;
use std::future::poll_fn;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_postgres::config::{ChannelBinding, SslMode};
use tokio_postgres::error::{DbError, Severity, SqlState};
use tokio_postgres::tls::{MakeTlsConnect, TlsConnect};
use tokio_postgres::{AsyncMessage, Client, Config, Error, NoTls};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_util::task::AbortOnDropHandle;

use super::Database;
use super::failure::{Failure, Remedy, describe};
use super::inspection::standbys_named_in;
use crate::config::PostgresServer;
use crate::net::Origin;
use crate::rules::time::format_duration;
use crate::store::hand_over::{Flushes, WatchedStream};
use crate::store::{Fault, StoreError};

pub struct Connection {
    pub client: Client,
    pub database: Arc<Database>,
    pub flushes: Flushes,
    /// Which of the settings' servers it leads to.
    server: usize,
    generation: u64,
    /// Set when the server warns. A commit whose wait for a standby is cancelled succeeds, and only
    /// a warning tells it from a durable one.
    has_warned: Arc<AtomicBool>,
    /// Aborting the task closes the socket, even if the server is silent.
    _driver: AbortOnDropHandle<()>,
}

impl Connection {
    /// Connects and logs in. The name is resolved each time, so that a service that moved is found.
    pub async fn open(database: Arc<Database>, server: usize) -> Result<Self, StoreError> {
        let generation = database.generation();
        let settings = &database.settings.servers[server];
        let has_warned = Arc::new(AtomicBool::new(false));
        let flushes = Flushes::default();
        let login = log_in(settings, &flushes, &has_warned);
        let login = timeout(database.settings.timeout, login);
        let Ok(session) = login.await else {
            return Err(unreachable(&settings.origin, "it did not answer in time"));
        };
        let (client, driver) = session?;
        Ok(Self {
            client,
            database,
            flushes,
            server,
            generation,
            has_warned,
            _driver: driver,
        })
    }

    pub fn origin(&self) -> &Origin {
        &self.database.settings.servers[self.server].origin
    }

    pub fn is_usable(&self) -> bool {
        !self.client.is_closed() && self.generation == self.database.generation()
    }

    /// Retires this connection, and all of the process's that are as old.
    pub fn distrust(&self) {
        self.database.distrust(self.generation, self.server);
    }

    /// Waits for `request` for as long as `store.timeout` allows. The server's own limits would not
    /// end a wait for a standby.
    pub async fn run<T>(
        &self,
        request: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Failure> {
        let limit = self.database.settings.timeout;
        match timeout(limit, request).await {
            Ok(Ok(reply)) => Ok(reply),
            Ok(Err(error)) => Err(Failure::of(&error, self.origin())),
            Err(_) => {
                let limit = format_duration(limit);
                Err(self.uncertain(&format!(
                    "did not answer within {limit}; it, its disk or a synchronous standby may be down"
                )))
            }
        }
    }

    /// Runs a transaction like [`Connection::run`], and succeeds only if its commit is durable.
    pub async fn commit<T>(
        &self,
        transaction: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Failure> {
        self.has_warned.store(false, Ordering::Release);
        // Both are sent at once, in this order.
        let both = async { Ok(tokio::join!(biased; transaction, self.has_enough_standbys())) };
        let (reply, has_enough_standbys) = self.run(both).await?;
        let reply = reply.map_err(|error| Failure::of(&error, self.origin()))?;
        if self.has_warned.load(Ordering::Acquire) {
            return Err(self.uncertain("cancelled a commit's wait for its synchronous standby"));
        }
        match has_enough_standbys {
            Ok(true) => Ok(reply),
            Ok(false) => Err(self.uncertain(
                "no longer waits for as many standbys as `store.replicas` needs; \
                 see its `synchronous_standby_names`",
            )),
            Err(error) => {
                let cause = describe(&error);
                Err(self.uncertain(&format!("failed just after a commit: {cause}")))
            }
        }
    }

    /// This is asked after each commit, because emptying `synchronous_standby_names` ends every wait
    /// for a standby with no warning.
    async fn has_enough_standbys(&self) -> Result<bool, Error> {
        let needed = self.database.settings.replicas;
        if needed == 0 {
            return Ok(true);
        }
        let show = "SHOW synchronous_standby_names";
        let row = self.client.query_typed_one(show, &[]).await?;
        Ok(standbys_named_in(row.try_get(0)?) >= needed)
    }

    fn uncertain(&self, problem: &str) -> Failure {
        Failure::new(Fault::Uncertain, Remedy::Reconnect, self.origin(), problem)
    }
}

type Socket = WatchedStream<TcpStream>;
type Session = (Client, AbortOnDropHandle<()>);

async fn log_in(
    server: &PostgresServer,
    flushes: &Flushes,
    has_warned: &Arc<AtomicBool>,
) -> Result<Session, StoreError> {
    let origin = &server.origin;
    let socket = connect(origin).await;
    let socket = flushes.watch(socket.map_err(|error| unreachable(origin, error))?);

    let mut config = Config::new();
    config.user(&server.username);
    config.dbname(&server.database);
    config.application_name("onceward");
    if let Some(password) = &server.password {
        config.password(password);
    }
    if server.needs_channel_binding {
        config.channel_binding(ChannelBinding::Require);
    }
    let session = match &origin.tls {
        None => {
            config.ssl_mode(SslMode::Disable);
            start_session(&config, socket, NoTls, has_warned).await
        }
        Some(tls) => {
            // `Require` only forbids plain text. It is rustls that verifies the chain and the name.
            config.ssl_mode(SslMode::Require);
            let name = server.server_name.as_ref().unwrap_or(&origin.host);
            let mut connector = MakeRustlsConnect::new(rustls::ClientConfig::clone(tls));
            let tls = MakeTlsConnect::<Socket>::make_tls_connect(&mut connector, name);
            let tls = tls.map_err(|error| unreachable(origin, error))?;
            start_session(&config, socket, tls, has_warned).await
        }
    };
    session.map_err(|error| login_error(&error, origin))
}

async fn connect(origin: &Origin) -> io::Result<TcpStream> {
    let socket = TcpStream::connect((origin.host.as_str(), origin.port)).await?;
    socket.set_nodelay(true)?;
    Ok(socket)
}

async fn start_session<T>(
    config: &Config,
    socket: Socket,
    tls: T,
    has_warned: &Arc<AtomicBool>,
) -> Result<Session, Error>
where
    T: TlsConnect<Socket>,
    T::Stream: Send + 'static,
{
    let (client, connection) = config.connect_raw(socket, tls).await?;
    let driver = tokio::spawn(drive(connection, has_warned.clone()));
    Ok((client, AbortOnDropHandle::new(driver)))
}

/// Moves the connection's bytes. A warning is noted before the reply that follows it is passed on.
async fn drive<T: AsyncRead + AsyncWrite + Unpin>(
    mut connection: tokio_postgres::Connection<Socket, T>,
    has_warned: Arc<AtomicBool>,
) {
    while let Some(message) = poll_fn(|context| connection.poll_message(context)).await {
        match message {
            Ok(AsyncMessage::Notice(notice)) if casts_doubt_on_commit(&notice) => {
                tracing::debug!("PostgreSQL warns: {}", notice.message());
                has_warned.store(true, Ordering::Release);
            }
            Ok(_) => {}
            Err(error) => {
                tracing::debug!("a connection to PostgreSQL ended: {}", describe(&error));
                return;
            }
        }
    }
}

/// A cancelled wait has no code of its own, and its text is translated. So every warning counts, but
/// for the one about wraparound, which can come with each transaction for days.
fn casts_doubt_on_commit(notice: &DbError) -> bool {
    notice.parsed_severity() == Some(Severity::Warning)
        && notice.routine() != Some("GetNewTransactionId")
}

fn unreachable(origin: &Origin, cause: impl std::fmt::Display) -> StoreError {
    Fault::Unavailable.because(format!("cannot connect to PostgreSQL at {origin}: {cause}"))
}

fn login_error(error: &Error, origin: &Origin) -> StoreError {
    let cause = describe(error);
    let io_error = error.source().and_then(|source| source.downcast_ref());
    let is_bad_certificate =
        io_error.is_some_and(|error: &io::Error| error.kind() == io::ErrorKind::InvalidData);
    let code = error.code().map(SqlState::code).unwrap_or_default();

    // The library has no code for a missing password or a server without TLS, nor PgBouncer for any.
    let fix = if code.starts_with("28") || cause.contains("password") {
        "check `store.username`, `store.password` and the server's pg_hba.conf"
    } else if code == SqlState::INVALID_CATALOG_NAME.code() {
        "create the database, or correct `store.url`"
    } else if cause.contains("does not support TLS") {
        "turn on its `ssl`, or on a network that you trust add `?sslmode=disable` to `store.url`"
    } else if is_bad_certificate && origin.tls.is_some() {
        "give its CA in `store.ca`, and the name on its certificate in `store.server_name`"
    } else {
        return unreachable(origin, cause);
    };
    Fault::Unfit.because(format!(
        "cannot log in to PostgreSQL at {origin}: {cause}; {fix}"
    ))
}
