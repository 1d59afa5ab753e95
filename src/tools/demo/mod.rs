//! A naive payment backend, the proxy in front of it, and a tour that shows the difference.

mod backend;
mod calls;
mod outage;
mod post;
mod proxy;
mod tour;

use std::io::{self, ErrorKind, Write};
use std::net::SocketAddr;

use tokio::net::TcpListener;

use self::backend::Backend;
use self::proxy::{Proxy, ProxyConfig, ProxyError};
use self::tour::{Tour, TourError};
use crate::net::client::reachable_address;
use crate::proxy::StopSignals;

/// Where the demo's three servers listen.
pub struct Addresses {
    pub proxy: SocketAddr,
    pub backend: SocketAddr,
    pub admin: SocketAddr,
}

#[derive(Debug, thiserror::Error)]
pub enum DemoError {
    #[error(
        "{address} is in use. Choose another address with {flag}; `{flag} {}` picks a free port",
        SocketAddr::new(address.ip(), 0)
    )]
    AddressInUse {
        address: SocketAddr,
        flag: &'static str,
    },
    #[error("cannot listen on {address}: {source}. Choose another address with {flag}")]
    CannotListen {
        address: SocketAddr,
        flag: &'static str,
        source: io::Error,
    },
    #[error(transparent)]
    Proxy(#[from] ProxyError),
    #[error(transparent)]
    Tour(#[from] TourError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Starts the backend and the proxy, prints the tour, and serves until a signal stops it.
pub async fn run(addresses: &Addresses) -> Result<(), DemoError> {
    let mut stop_signals = StopSignals::install()?;
    let mut backend = start_backend(addresses.backend).await?;

    // Both of the proxy's addresses are tried here first, so that an error names the demo's flag.
    // The proxy's own error would name a setting.
    let proxy_listener = bind(addresses.proxy, "--listen").await?;
    let admin_listener = bind(addresses.admin, "--admin-listen").await?;
    let admin_listen = admin_listener.local_addr()?;
    drop(proxy_listener);
    drop(admin_listener);

    let config = ProxyConfig {
        listen: addresses.proxy,
        admin_listen,
        backend: backend.address(),
        admin_token: random_token(),
        webhook_secret: format!("whsec_{}", random_token()),
    };
    let proxy = Proxy::start(&config).await?;
    let tour = Tour {
        backend: backend.address(),
        proxy: reachable_address(proxy.address()),
        admin: reachable_address(admin_listen),
        admin_token: config.admin_token,
        webhook_secret: config.webhook_secret,
    };
    let printed = tour.print(&mut backend).await;
    if printed.is_ok() {
        stop_signals.next().await;
    }
    proxy.stop().await;
    Ok(printed?)
}

/// Serves the backend alone, as a mock gateway, until a signal stops it.
pub async fn run_backend_only(listen: SocketAddr) -> Result<(), DemoError> {
    let mut stop_signals = StopSignals::install()?;
    let backend = start_backend(listen).await?;
    writeln!(
        io::stderr(),
        "The naive backend is listening on http://{}",
        backend.address()
    )?;
    stop_signals.next().await;
    Ok(())
}

async fn start_backend(listen: SocketAddr) -> Result<Backend, DemoError> {
    let listener = bind(listen, "--backend-listen").await?;
    Ok(Backend::start(listener)?)
}

/// Listens on an address. An error names `flag` as the way to choose another.
async fn bind(address: SocketAddr, flag: &'static str) -> Result<TcpListener, DemoError> {
    match TcpListener::bind(address).await {
        Ok(listener) => Ok(listener),
        Err(error) if error.kind() == ErrorKind::AddrInUse => {
            Err(DemoError::AddressInUse { address, flag })
        }
        Err(source) => Err(DemoError::CannotListen {
            address,
            flag,
            source,
        }),
    }
}

fn random_token() -> String {
    hex::encode(rand::random::<[u8; 12]>())
}
