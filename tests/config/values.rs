//! What valid configs mean.

use std::fs;

use onceward::config::{Location, Sources};
use onceward::request::naming::Basis;
use tracing::level_filters::LevelFilter;

use crate::load;

#[test]
fn the_log_level_is_info_unless_set() {
    assert_eq!(load("").log.level, LevelFilter::INFO);
    for (word, level) in [
        ("error", LevelFilter::ERROR),
        ("warn", LevelFilter::WARN),
        ("info", LevelFilter::INFO),
        ("DEBUG", LevelFilter::DEBUG),
    ] {
        assert_eq!(load(&format!("log.level = '{word}'")).log.level, level);
    }
}

#[test]
fn auth_is_optional_even_beside_a_verifier() {
    let jwt = "jwt = { secret = 's', issuer = 'i', audience = 'a' }";
    let url = "auth_url = { url = 'http://127.0.0.1:9', account = 'json:/id' }";
    for (client, basis) in [
        ("", Basis::Default),
        ("auth = 'static'", Basis::Static),
        ("auth = 'rotating'", Basis::Unverified),
        ("auth = 'none'", Basis::Everyone),
        (jwt, Basis::Default),
        (&format!("auth = 'static'\n{jwt}"), Basis::Static),
        (&format!("auth = 'rotating'\n{jwt}"), Basis::TokensOnly),
        (url, Basis::AuthUrl("json:/id".parse().unwrap())),
        (
            "account = 'header:X-Id'",
            Basis::Account("header:X-Id".parse().unwrap()),
        ),
    ] {
        let naming = load(&format!("[client]\n{client}")).client.naming;
        assert_eq!(naming.basis, basis, "{client}");
        assert_eq!(naming.tokens.is_some(), client.contains("jwt"), "{client}");
    }
}

#[test]
fn shared_keys_are_long_unless_the_operator_says_otherwise() {
    for (toml, min_length) in [
        ("", 1),
        ("client.auth = 'rotating'", 20),
        ("client.auth = 'rotating'\ndefaults.key_min_length = 5", 5),
    ] {
        let key = load(toml).routes.default.naming.key;
        assert_eq!(key.min_length, min_length, "{toml}");
    }
}

#[test]
fn a_header_or_a_cookie_can_be_ignored() {
    let settings = load("defaults.ignore = ['header:X-Tenant', 'cookie:visit']");
    let rule = settings.routes.default;
    assert!(rule.headers.ignored.contains(&"x-tenant".to_owned()));
    assert!(
        rule.naming
            .ignore
            .contains(&"cookie:visit".parse().unwrap())
    );
}

/// Stores hold these digests, and a proxy with another digest refuses to start on them.
#[test]
fn the_digest_of_the_client_rules_never_changes() {
    let jwt = "auth = 'rotating'\njwt = { secret = 's', issuer = 'i', audience = 'a' }";
    let url = "auth = 'rotating'\nauth_url = { url = 'http://127.0.0.1:9', account = 'json:/id' }";
    let own = "auth = 'static'\ncredentials = ['query:k', 'header:B', 'header:b']\nscope = []";
    for (client, digest) in [
        ("auth = 'none'", "db385bba3d3a"),
        ("", "9103701b3d5e"),
        ("auth = 'static'", "9103701b3d5e"),
        ("auth = 'rotating'", "ba641aa0a676"),
        ("auth = 'rotating'\naccount = 'header:X-Id'", "a575e802bd28"),
        (jwt, "f48f0c564196"),
        (url, "47fa20c8813d"),
        (own, "38cf55e775e6"),
    ] {
        let toml = format!("upstream.url = 'http://127.0.0.1:9'\n[client]\n{client}");
        let settings = Sources::default().parse(&toml).unwrap();
        assert_eq!(settings.client.digest(), digest, "{client}");
    }
}

#[test]
fn a_flag_replaces_its_setting_even_if_that_is_wrong() {
    let sources = Sources {
        durability: None,
        file: None,
        upstream: Some("http://127.0.0.1:9".into()),
        client_auth: Some("none".into()),
        listen: Some("127.0.0.1:7".into()),
        store: Some("folder".into()),
    };
    let toml = "
        listen = 8080
        upstream.url = '${NOT_SET_ANYWHERE}'
        client.auth = 'neither'
        store = { url = 'redis://127.0.0.1:9', password = '${NOT_SET_ANYWHERE}' }
    ";
    let settings = sources.parse(toml).unwrap();
    assert_eq!(settings.server.listen.port(), 7);
    assert_eq!(settings.routes.default.target.urls[0].origin.port, 9);
    let folder = Location::Embedded("folder".into());
    assert!(settings.store.location.is_same(&folder));
}

#[test]
fn operators_commands_need_only_the_store_the_orders_and_the_log() {
    let folder = tempfile::tempdir().unwrap();
    let secret = "0123456789abcdef0123456789abcdef";
    fs::write(folder.path().join("s"), format!("\u{feff}{secret}\r\n")).unwrap();
    let toml = "
        misspelt = 1
        store.secret = { file = 's' }
        orders.states = 'paid'
        log.audit = false
        admin = { token = '${NOT_SET_ANYWHERE}', misspelt = 1 }
        webhook = [{ secret = { file = 'missing' }, ttl = 2020-01-01 }]
    ";
    let file = folder.path().join("onceward.toml");
    fs::write(&file, toml).unwrap();
    let sources = Sources {
        file: Some(file.clone()),
        ..Sources::default()
    };
    let settings = sources.load_for_operator().unwrap();
    assert_eq!(settings.store.secrets, [secret]);
    let beside_the_file = Location::Embedded(folder.path().join("onceward-data"));
    assert!(settings.store.location.is_same(&beside_the_file));
    assert_eq!(settings.order_states, ["paid"]);
    assert!(!settings.log.audit);

    fs::write(&file, "store.pth = 'data'").unwrap();
    let mistakes = sources.load_for_operator().err().unwrap().to_string();
    assert!(mistakes.contains("did you mean `path`?"), "{mistakes}");
}

#[test]
fn a_reload_notices_any_change_to_redis_but_not_a_new_secret() {
    let url = "[store]\nurl = 'redis://127.0.0.1:9'\n";
    let before = load(url).store.location;
    let new_secret = load(&format!("{url}secret = '{}'", "s".repeat(32)));
    assert!(new_secret.store.location.is_same(&before));
    for change in [
        "prefix = 'a'",
        "password = 'a'",
        "replicas = 1",
        "timeout = '1s'",
    ] {
        let after = load(&format!("{url}{change}")).store.location;
        assert!(!after.is_same(&before), "{change}");
    }
}

/// The name is stored with the endpoint's events.
#[test]
fn numbers_in_a_query_keep_their_spelling_in_the_endpoints_name() {
    let digits = "9".repeat(50);
    let webhook = "[[webhook]]\npath = '/h'\nprovider = 'mollie-classic'\n";
    let bare = load(&format!("{webhook}query = {{ a = +5, b = {digits} }}"));
    let quoted = load(&format!("{webhook}query = {{ a = '+5', b = '{digits}' }}"));
    assert_eq!(bare.webhooks[0].name, quoted.webhooks[0].name);
}
