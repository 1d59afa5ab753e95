//! The real proxy, run inside the demo on a temporary store.

use std::io;
use std::net::SocketAddr;
use std::path::Path;

use tempfile::TempDir;

use crate::config::{Mistakes, Sources};
use crate::proxy::{Server, StartError};

pub struct Proxy {
    server: Server,
    /// Dropping this deletes the store.
    store_folder: TempDir,
}

pub struct ProxyConfig {
    pub listen: SocketAddr,
    pub admin_listen: SocketAddr,
    pub backend: SocketAddr,
    pub admin_token: String,
    pub webhook_secret: String,
}

#[derive(Debug, thiserror::Error)]
pub enum ProxyError {
    #[error("cannot make a temporary folder: {0}. Set TMPDIR to a writable one")]
    TemporaryFolder(io::Error),
    #[error(transparent)]
    Config(#[from] Mistakes),
    #[error(transparent)]
    Start(#[from] StartError),
}

impl Proxy {
    pub async fn start(config: &ProxyConfig) -> Result<Self, ProxyError> {
        let store_folder =
            TempDir::with_prefix("onceward-demo-").map_err(ProxyError::TemporaryFolder)?;
        let toml = config.to_toml(store_folder.path());
        let settings = Sources::default().parse(&toml)?;
        let server = Server::start(settings).await?;
        Ok(Self {
            server,
            store_folder,
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.server.address
    }

    /// Finishes the requests in flight, and then deletes the store.
    pub async fn stop(self) {
        self.server.drain().await;
        drop(self.store_folder);
    }
}

impl ProxyConfig {
    fn to_toml(&self, store_folder: &Path) -> String {
        let Self {
            listen,
            admin_listen,
            backend,
            admin_token,
            webhook_secret,
        } = self;
        // A `${` in the path is escaped, since a config reads it as an environment variable.
        let store_path = store_folder.to_string_lossy().replace("${", "$${");
        let quoted_store_path = toml::Value::from(store_path);
        format!(
            r#"
            listen = "{listen}"
            workers = 1
            upstream = {{ url = "http://{backend}" }}
            store = {{ path = {quoted_store_path} }}
            admin = {{ listen = "{admin_listen}", token = "{admin_token}" }}
            log = {{ audit = false }}

            [[route]]
            path = "/v1/charges"
            keep = ["json:/reference", "json:/amount", "form:reference", "form:amount"]

            [route.lookup]
            path = "/v1/charges?reference={{header:Idempotency-Key}}"
            result = "json:/data/0"
            status = 201

            [[webhook]]
            path = "/hooks/stripe"
            provider = "stripe"
            secret = "{webhook_secret}"
            # The printed curl line is signed once, and should still work tomorrow.
            tolerance = "7d"
            "#
        )
    }
}
