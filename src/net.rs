//! Connections, plain or over TLS, and the certificates for both directions.

use std::fmt;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use http::Uri;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::WebPkiClientVerifier;
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_util::either::Either;

pub type Stream = Either<TcpStream, Box<TlsStream<TcpStream>>>;

/// Somewhere to connect to.
#[derive(Clone, Debug)]
pub struct Origin {
    pub host: String,
    pub port: u16,
    pub tls: Option<Arc<ClientConfig>>,
}

impl Origin {
    /// The scheme, host and port of a URL. `https` trusts `ca_pem`, or else the system's CAs.
    pub fn parse(url: &Uri, ca_pem: Option<&[u8]>) -> Result<Self, String> {
        Self::with_identity(url, ca_pem, None)
    }

    pub fn with_identity(url: &Uri, ca_pem: Option<&[u8]>, identity: Option<&Identity>) -> Result<Self, String> {
        let (default_port, tls) = match url.scheme_str() {
            Some("http") => (80, None),
            Some("https") => (443, Some(client_tls(ca_pem, identity)?)),
            _ => return Err("the URL must start with http:// or https://".into()),
        };
        let host = url.host().filter(|host| !host.is_empty()).ok_or("the URL has no host")?;
        let port = match url.authority().map_or("", |authority| authority.as_str()).strip_prefix(host) {
            Some("") => default_port,
            Some(_) => url.port_u16().ok_or("the URL's port must be a number up to 65535")?,
            None => return Err("the URL must not hold a user or password; send credentials in a header".into()),
        };
        Ok(Self { host: host.trim_matches(['[', ']']).to_owned(), port, tls })
    }

    /// Resolves the name each time, so that a moved service is found.
    pub async fn connect(&self) -> io::Result<Stream> {
        let socket = TcpStream::connect((self.host.as_str(), self.port)).await?;
        socket.set_nodelay(true)?;
        let Some(tls) = &self.tls else { return Ok(Either::Left(socket)) };
        let name = ServerName::try_from(self.host.clone()).map_err(io::Error::other)?;
        let stream = Box::pin(TlsConnector::from(tls.clone()).connect(name, socket)).await?;
        Ok(Either::Right(Box::new(stream)))
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port, .. } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

/// Outlasts failures, such as running out of files, which pass as other connections close.
pub async fn accept(listener: &TcpListener) -> (TcpStream, SocketAddr) {
    loop {
        match listener.accept().await {
            Ok(accepted) => return accepted,
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        }
    }
}

/// A certificate chain and its private key.
pub struct Identity {
    chain: Vec<CertificateDer<'static>>,
    key: PrivateKeyDer<'static>,
}

impl Identity {
    pub fn from_pem(cert: &[u8], key: &[u8]) -> Result<Self, String> {
        let key =
            PrivateKeyDer::from_pem_slice(key).map_err(|_| "`key` holds no unencrypted private key in PEM form")?;
        Ok(Self { chain: certificates(cert)?, key })
    }
}

fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, String> {
    let found = CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>().ok();
    found.filter(|found| !found.is_empty()).ok_or_else(|| "the file holds no certificate in PEM form".into())
}

fn roots(ca_pem: Option<&[u8]>) -> Result<Arc<RootCertStore>, String> {
    static SYSTEM: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        Arc::new(roots)
    });
    let Some(pem) = ca_pem else {
        let none = "this system has no CA certificates; install them, or name a file in `ca`";
        return if SYSTEM.is_empty() { Err(none.into()) } else { Ok(SYSTEM.clone()) };
    };
    let mut roots = RootCertStore::empty();
    for certificate in certificates(pem)? {
        roots.add(certificate).map_err(|error| format!("a CA certificate is not usable: {error}"))?;
    }
    Ok(Arc::new(roots))
}

fn crypto() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}

fn unusable(error: impl fmt::Display) -> String {
    format!("the certificate and key are not usable together: {error}")
}

pub fn client_tls(ca_pem: Option<&[u8]>, identity: Option<&Identity>) -> Result<Arc<ClientConfig>, String> {
    let builder =
        ClientConfig::builder_with_provider(crypto()).with_safe_default_protocol_versions().map_err(unusable)?;
    let builder = builder.with_root_certificates(roots(ca_pem)?);
    Ok(Arc::new(match identity {
        Some(Identity { chain, key }) => {
            builder.with_client_auth_cert(chain.clone(), key.clone_key()).map_err(unusable)?
        }
        None => builder.with_no_client_auth(),
    }))
}

pub fn server_tls(identity: Identity, client_ca_pem: Option<&[u8]>) -> Result<Arc<ServerConfig>, String> {
    let clients = match client_ca_pem {
        Some(_) => {
            WebPkiClientVerifier::builder_with_provider(roots(client_ca_pem)?, crypto()).build().map_err(unusable)?
        }
        None => WebPkiClientVerifier::no_client_auth(),
    };
    let builder =
        ServerConfig::builder_with_provider(crypto()).with_safe_default_protocol_versions().map_err(unusable)?;
    let builder = builder.with_client_cert_verifier(clients);
    let mut config = builder.with_single_cert(identity.chain, identity.key).map_err(unusable)?;
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(Arc::new(config))
}
