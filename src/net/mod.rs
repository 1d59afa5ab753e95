//! Opens and accepts TCP connections, plain or over TLS.
//!
//! The config turns each URL into an [`Origin`], whose `connect` gives a [`Stream`]. Listeners
//! call [`accept`].

pub mod client;
mod origin;
mod tls;

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};

pub use self::origin::{Origin, OriginError, Stream};
pub use self::tls::{Identity, client_tls, server_tls};

/// The pause after a failure to accept, which keeps the loop from spinning and flooding the log.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(200);

/// Waits for the next connection. Failures are retried, because their usual cause is a lack of
/// file descriptors, which ends as other connections close.
pub async fn accept(listener: &TcpListener) -> (TcpStream, SocketAddr) {
    loop {
        match listener.accept().await {
            Ok(accepted) => return accepted,
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {
                tracing::debug!("a client left before its connection was accepted");
            }
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
            }
        }
    }
}
