//! `serve`'s overrides, and the small commands.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::*;

#[test]
fn flags_and_environment_variables_override_the_file() {
    let (site, other) = (Site::new(Store::Embedded), Backend::start());
    site.configure("");
    let flags = site.command(&[
        "serve",
        "--upstream",
        &other.url(),
        "--client-auth",
        "none",
        "--store",
        "elsewhere",
    ]);
    let first = Proxy::spawn(flags, None)
        .listening()
        .pay("k")
        .without("authorization")
        .send()
        .ran(201);

    let mut variables = site.command(&["serve"]);
    variables
        .env("ONCEWARD_UPSTREAM", other.url())
        .env("ONCEWARD_CLIENT_AUTH", "none")
        .env("ONCEWARD_STORE", "elsewhere");
    let proxy = Proxy::spawn(variables, None).listening();
    proxy.pay("k").send().replays(&first);
    proxy.pay("another").send().ran(201);
    assert_eq!((other.executions(), site.backend.executions()), (2, 0));
    assert!(!site.path("onceward-data").exists());
}

#[test]
fn a_taken_address_is_named() {
    let site = Site::new(Store::Embedded);
    let taken = format!("127.0.0.1:{}", site.backend.port());
    site.configure(&format!("admin.listen = '{taken}'"));
    assert_mentions(&site.refusal_to_start(), &[&taken]);
}

#[test]
fn health_tells_whether_the_proxy_listens_without_bothering_the_backend() {
    let port = Port::free();
    let (site, mut proxy) = start(
        Store::Embedded,
        &format!("admin.listen = '127.0.0.1:{}'", port.number),
    );
    site.run("health");
    proxy.stop();
    site.fails("health");
    assert_eq!(site.backend.executions(), 0);
}

#[test]
fn init_prints_each_example_without_its_link_to_the_schema() {
    let site = Site::new(Store::Embedded);
    let examples = [
        ("api", include_str!("../../config/stripe-style.toml")),
        ("shop", include_str!("../../config/shop.toml")),
        ("outbound", include_str!("../../config/outbound.toml")),
    ];
    for (name, example) in examples {
        let printed = site.run(&format!("init {name}")).stdout;
        assert_eq!(format!("#:schema ./schema.json\n{printed}"), example);
    }
    let unknown = site.try_run("init bank");
    assert_eq!((unknown.code, unknown.stdout.as_str()), (Some(2), ""));
    assert_mentions(&unknown.stderr, &["api, shop, outbound"]);
}

#[test]
fn what_init_prints_protects_a_backend() {
    let site = Site::new(Store::Embedded);
    let printed = site.run("init api").stdout;
    let proxy = site.start(&printed.replace("http://127.0.0.1:9000", &site.backend.url()));
    let first = proxy.pay("k").send().ran(201);
    proxy.pay("k").send().replays(&first);
    assert_eq!(site.backend.executions(), 1);
}

#[test]
fn secret_writes_a_usable_secret_once() {
    let site = Site::new(Store::Embedded);
    let [first, again, other] = ["one", "one", "two"].map(|name| {
        site.run(&format!("secret {name}"));
        fs::read(site.path(name)).unwrap()
    });
    assert!(first == again && first != other);
    assert_eq!(
        fs::metadata(site.path("one")).unwrap().permissions().mode() & 0o077,
        0
    );
    site.start("store.secret = { file = 'one' }")
        .pay("k")
        .send()
        .ran(201);
}
