//! PayPal: RSA over `TRANSMISSION-ID|TIME|WEBHOOK-ID|CRC32(BODY)`, by a certificate that the
//! request points to.

use std::time::Duration;

use aws_lc_rs::signature::{ParsedPublicKey, RSA_PKCS1_2048_8192_SHA256};
use http::uri::Authority;
use http::{HeaderMap, Uri};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::mac::Encoding;
use super::timestamp::check_age;
use super::{Rejection, Verified, WeakSignature, headers};

const HOSTS: [&str; 4] = [
    "api.paypal.com",
    "api-m.paypal.com",
    "api.sandbox.paypal.com",
    "api-m.sandbox.paypal.com",
];
/// Elsewhere on PayPal's hosts, an answer might echo text of the sender's choosing.
const CERTIFICATES_PATH: &str = "/v1/notifications/certs/";
const HTTPS_PORT: u16 = 443;

/// The key of a signing certificate. It is trusted for where it came from, so its issuer and dates
/// do not count.
#[derive(Debug)]
pub struct Certificate(ParsedPublicKey);

impl Certificate {
    /// Takes the first certificate of a chain.
    pub fn from_pem(pem: &[u8]) -> Result<Certificate, Rejection> {
        public_key(pem).map(Certificate).ok_or(Rejection(
            "The signing certificate is not a PEM certificate with an RSA key.",
        ))
    }
}

fn public_key(pem: &[u8]) -> Option<ParsedPublicKey> {
    let der = CertificateDer::from_pem_slice(pem).ok()?;
    let anchor = webpki::anchor_from_trusted_cert(&der).ok()?;
    let key_info = webpki::spki_for_anchor(&anchor);
    ParsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, key_info).ok()
}

pub struct Paypal {
    pub webhook_id: String,
    pub trust: Trust,
    /// It must cover PayPal's retries, since PayPal does not promise to sign one afresh.
    pub tolerance: Duration,
}

/// Where the signing certificate comes from.
pub enum Trust {
    Pinned(Certificate),
    Hosts(Vec<CertificateHost>),
}

impl Trust {
    /// Trusts the certificates on PayPal's own hosts, live and sandbox.
    pub fn paypal_hosts() -> Self {
        Self::Hosts(
            HOSTS
                .into_iter()
                .filter_map(CertificateHost::parse)
                .collect(),
        )
    }
}

/// A host from which certificates may be fetched.
#[derive(PartialEq)]
pub struct CertificateHost {
    name: String,
    port: u16,
}

impl CertificateHost {
    /// Reads `host` or `host:port`, and nothing more.
    pub fn parse(text: &str) -> Option<CertificateHost> {
        let authority: Authority = text.parse().ok()?;
        let name = authority.host();
        let port = match text.strip_prefix(name)? {
            "" => HTTPS_PORT,
            rest => rest.strip_prefix(':')?.parse().ok()?,
        };
        if name.is_empty() || name.contains('*') {
            return None;
        }
        Some(CertificateHost {
            name: name.to_ascii_lowercase(),
            port,
        })
    }

    fn serves_certificates_at(&self, path: &str) -> bool {
        if !HOSTS.contains(&self.name.as_str()) {
            return true;
        }
        let Some(id) = path.strip_prefix(CERTIFICATES_PATH) else {
            return false;
        };
        id.bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    }
}

fn is_allowed(url: &Uri, allowed: &[CertificateHost]) -> bool {
    if url.scheme_str() != Some("https") || url.query().is_some() {
        return false;
    }
    let authority = url.authority().map_or("", Authority::as_str);
    let Some(host) = CertificateHost::parse(authority) else {
        return false;
    };
    allowed.contains(&host) && host.serves_certificates_at(url.path())
}

impl Paypal {
    pub(super) fn certificate_url(&self, headers: &HeaderMap) -> Result<Option<Uri>, Rejection> {
        let Trust::Hosts(allowed) = &self.trust else {
            return Ok(None);
        };
        match needed(headers, "paypal-cert-url")?.parse() {
            Ok(url) if is_allowed(&url, allowed) => Ok(Some(url)),
            _ => Err(Rejection(
                "PayPal-Cert-Url is not the https address of a certificate on an allowed host. \
                 See `cert_hosts`.",
            )),
        }
    }

    pub(super) fn verify(
        &self,
        headers: &HeaderMap,
        body: &[u8],
        fetched: Option<&Certificate>,
        now_secs: u64,
    ) -> Result<Verified, Rejection> {
        let signature = needed(headers, "paypal-transmission-sig")?;
        let id = needed(headers, "paypal-transmission-id")?;
        let time = needed(headers, "paypal-transmission-time")?;
        if headers::only(headers, &["paypal-auth-algo"])?
            .is_some_and(|name| name != "SHA256withRSA")
        {
            return Err(Rejection("PayPal-Auth-Algo must be SHA256withRSA."));
        }
        let Certificate(key) = match &self.trust {
            Trust::Pinned(pinned) => pinned,
            Trust::Hosts(_) => {
                fetched.ok_or(Rejection("The signing certificate could not be fetched."))?
            }
        };
        let message = format!("{id}|{time}|{}|{}", self.webhook_id, crc32fast::hash(body));
        let signature = Encoding::Base64.decode(signature).unwrap_or_default();
        if key.verify_sig(message.as_bytes(), &signature).is_err() {
            return Err(Rejection(
                "The signature does not match. Check `webhook_id` and any pinned `cert`, \
                 and that nothing before the proxy changes the request.",
            ));
        }
        check_age(unix_seconds(time)?, now_secs, self.tolerance)?;
        // Anyone can make another body with the same CRC32.
        Ok(Verified {
            weak_signature: Some(WeakSignature::of(message.as_bytes(), Some(self.tolerance))),
            ..Verified::default()
        })
    }
}

fn needed<'a>(headers: &'a HeaderMap, name: &str) -> Result<&'a str, Rejection> {
    headers::only(headers, &[name])?.ok_or(Rejection(
        "One of PayPal-Transmission-Sig, -Id, -Time and PayPal-Cert-Url is missing. \
         Check that PayPal is the sender.",
    ))
}

fn unix_seconds(time: &str) -> Result<u64, Rejection> {
    let seconds = time
        .parse::<jiff::Timestamp>()
        .ok()
        .and_then(|time| time.as_second().try_into().ok());
    seconds.ok_or(Rejection(
        "PayPal-Transmission-Time is not an RFC 3339 time.",
    ))
}
