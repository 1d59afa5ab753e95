use std::sync::LazyLock;

use rcgen::{CertificateParams, KeyPair, PKCS_RSA_SHA256, SigningKey};

use super::*;

/// The standard check input, whose CRC32 is 3421780262: above what a signed 32-bit number holds.
const BODY: &str = "123456789";
const MESSAGE: &str = "afa30d40|2023-11-14T22:13:20Z|WEBHOOK1|3421780262";
const CERTIFICATE_URL: &str =
    "https://api.paypal.com/v1/notifications/certs/CERT-360caa42-fca2a594-1d93a270";

static KEY: LazyLock<KeyPair> = LazyLock::new(|| KeyPair::generate_for(&PKCS_RSA_SHA256).unwrap());
static SIGNATURE: LazyLock<String> =
    LazyLock::new(|| Encoding::Base64.encode(KEY.sign(MESSAGE.as_bytes()).unwrap()));

fn certificate_of(key: &KeyPair) -> Vec<u8> {
    CertificateParams::default()
        .self_signed(key)
        .unwrap()
        .pem()
        .into_bytes()
}

fn trusting(trust: Trust) -> Paypal {
    Paypal {
        webhook_id: "WEBHOOK1".into(),
        trust,
        tolerance: Duration::from_secs(60),
    }
}

fn fetching() -> Paypal {
    trusting(Trust::paypal_hosts())
}

fn fetching_from_own_hosts() -> Paypal {
    let hosts = ["Certs.example", "[::1]:8443"].map(|host| CertificateHost::parse(host).unwrap());
    trusting(Trust::Hosts(hosts.into()))
}

fn pinned_to(pem: &[u8]) -> Paypal {
    trusting(Trust::Pinned(Certificate::from_pem(pem).unwrap()))
}

fn pinned() -> Paypal {
    pinned_to(&certificate_of(&KEY))
}

fn signed() -> [(&'static str, &'static str); 3] {
    [
        ("paypal-transmission-id", "afa30d40"),
        ("paypal-transmission-time", "2023-11-14T22:13:20Z"),
        ("paypal-transmission-sig", &SIGNATURE),
    ]
}

fn fetches(paypal: Paypal, url: &str) -> bool {
    let found = Scheme::paypal(paypal).certificate_url(&header_map(&[("paypal-cert-url", url)]));
    found.is_ok_and(|found| found.unwrap() == url)
}

#[test]
fn paypal_signs_the_transmission_the_webhook_and_the_bodys_checksum() {
    assert_every_byte_counts(&Scheme::paypal(pinned()), &signed(), BODY, NOW);
    let other_webhook = Paypal {
        webhook_id: "WEBHOOK2".into(),
        ..pinned()
    };
    assert!(verify(&Scheme::paypal(other_webhook), &signed(), BODY).is_err());
}

#[test]
fn the_sender_cannot_choose_the_algorithm() {
    let scheme = Scheme::paypal(pinned());
    for name in ["SHA256withRSA", "SHA1withRSA", "none"] {
        let headers = [&signed()[..], &[("paypal-auth-algo", name)]].concat();
        let passes = verify(&scheme, &headers, BODY).is_ok();
        assert_eq!(passes, name == "SHA256withRSA", "{name}");
    }
}

#[test]
fn a_fetched_certificate_is_needed_unless_one_is_pinned() {
    let headers = header_map(&[&signed()[..], &[("paypal-cert-url", CERTIFICATE_URL)]].concat());
    let genuine = Certificate::from_pem(&certificate_of(&KEY)).unwrap();
    let fetching = Scheme::paypal(fetching());
    fetching
        .verify(
            &Message::new(&headers, BODY.as_bytes()),
            Some(&genuine),
            NOW,
        )
        .unwrap();
    assert!(
        fetching
            .verify(&Message::new(&headers, BODY.as_bytes()), None, NOW)
            .is_err()
    );

    let other = certificate_of(&KeyPair::generate_for(&PKCS_RSA_SHA256).unwrap());
    let pinned_to_other = Scheme::paypal(pinned_to(&other));
    assert_eq!(pinned_to_other.certificate_url(&headers), Ok(None));
    assert!(
        pinned_to_other
            .verify(
                &Message::new(&headers, BODY.as_bytes()),
                Some(&genuine),
                NOW
            )
            .is_err()
    );
}

#[test]
fn certificates_come_only_from_paypals_certificate_path() {
    assert!(fetches(fetching(), CERTIFICATE_URL));
    for (from, to) in [
        ("https", "http"),
        ("api.paypal.com", "api.paypal.com.example"),
        ("api.paypal.com", "notapi.paypal.com"),
        ("api.paypal.com", "api.paypal.com@host.example"),
        ("api.paypal.com", "user@api.paypal.com"),
        ("api.paypal.com", "api.paypal.com:8443"),
        ("api.paypal.com", "api.paypal.com:99999"),
        ("https://api.paypal.com", ""),
        ("notifications/certs", "echo"),
        ("CERT-", "../../echo/"),
        ("CERT-", "%2e%2e%2f"),
        ("a270", "a270?text=1"),
    ] {
        assert!(
            !fetches(fetching(), &CERTIFICATE_URL.replace(from, to)),
            "{to}"
        );
    }
}

#[test]
fn configured_hosts_replace_paypals_and_match_by_port() {
    assert!(
        fetches(fetching_from_own_hosts(), "https://certs.example:443/a.pem")
            && fetches(fetching_from_own_hosts(), "https://[::1]:8443/a.pem")
    );
    assert!(
        !fetches(fetching_from_own_hosts(), "https://[::1]/a.pem")
            && !fetches(fetching_from_own_hosts(), CERTIFICATE_URL)
    );
}

#[test]
fn the_transmission_time_is_checked() {
    let scheme = Scheme::paypal(pinned());
    verify_at(&scheme, &signed(), BODY, NOW + 60).unwrap();
    verify_at(&scheme, &signed(), BODY, NOW + 61).unwrap_err();
}

#[test]
fn only_a_certificate_with_an_rsa_key_is_read() {
    for pem in [
        Vec::new(),
        KEY.serialize_pem().into_bytes(),
        certificate_of(&KeyPair::generate().unwrap()),
    ] {
        assert!(Certificate::from_pem(&pem).is_err());
    }
}
