//! An id that is not signed cannot be used up by another body.

use crate::support::*;

const GITHUB: &str = "[[webhook]]\npath = '/hooks'\nprovider = 'github'\n";
const SIGNED: &str = "secret = '${WEBHOOK_SECRET}'\n";

on_each_store!(
    a_captured_body_does_not_use_up_the_id_of_an_event_to_come,
    copies_of_two_bodies_under_one_id_are_each_delivered_once,
    an_event_stays_a_copy_when_the_body_that_came_before_it_is_forgotten,
    an_event_that_was_stored_by_its_id_alone_still_matches,
);

fn event(proxy: &Proxy, id: &str, body: &str) -> Request {
    let signature = format!("sha256={}", hex_hmac(WEBHOOK_SECRET, body));
    proxy
        .post("/hooks")
        .json(body)
        .header("x-hub-signature-256", &signature)
        .header("x-github-delivery", id)
}

fn a_captured_body_does_not_use_up_the_id_of_an_event_to_come(store: Store) {
    let (site, proxy) = start(store, &format!("{GITHUB}{SIGNED}"));
    event(&proxy, "2", r#"{"order":1}"#).send().ran(201);
    let genuine = event(&proxy, "2", r#"{"order":2}"#);
    genuine.send().ran(201);
    assert_eq!(site.backend.last().body, genuine.body);
    genuine.send().acknowledged();
    assert_eq!(site.backend.executions(), 2);
    assert_eq!(site.list("events find --id 2").len(), 2);
    assert_eq!(site.list("events list --state done").len(), 2);
}

fn copies_of_two_bodies_under_one_id_are_each_delivered_once(store: Store) {
    let (site, proxy) = start(store, &format!("{GITHUB}{SIGNED}deliver = 'queue'"));
    let other = site.second_instance();
    let instances = [&proxy, other.as_ref().unwrap_or(&proxy)];
    let bodies = ["[1]", "[2]"];
    let copies = (0..20).map(|copy| event(instances[copy % 2], "1", bodies[copy / 2 % 2]));
    for answer in send_all(copies, 20) {
        answer.acknowledged();
    }
    site.wait_for_events("done", 2);
    linger();
    assert_eq!(site.backend.executions(), 2);
}

fn an_event_stays_a_copy_when_the_body_that_came_before_it_is_forgotten(store: Store) {
    let (site, proxy) = start(store, &format!("{GITHUB}{SIGNED}"));
    site.backend.script([Reply::status(500)]);
    event(&proxy, "1", "[1]").send().ran(500);
    let genuine = event(&proxy, "1", "[2]");
    genuine.send().ran(201);
    genuine.send().acknowledged();
    assert_eq!(site.backend.executions(), 2);
}

/// `trust_id` stores events as the first release did.
fn an_event_that_was_stored_by_its_id_alone_still_matches(store: Store) {
    let trusting = format!("{GITHUB}{SIGNED}trust_id = true");
    let (site, proxy) = start(store, &trusting);
    event(&proxy, "early", "[1]").send().ran(201);
    event(&proxy, "early", "[2]").send().acknowledged();
    drop(proxy);

    let proxy = site.start(&format!("{GITHUB}{SIGNED}"));
    event(&proxy, "early", "[1]").send().acknowledged();
    assert_eq!(site.backend.executions(), 1);
    event(&proxy, "late", "[1]").send().ran(201);
    drop(proxy);

    let proxy = site.start(&trusting);
    event(&proxy, "late", "[1]").send().acknowledged();
    assert_eq!(site.backend.executions(), 2);
}

#[test]
fn only_an_id_that_could_be_put_on_another_body_is_bound() {
    let site = Site::new(Store::Embedded);
    let covered = "signature = { header = 'S', message = '{header:Id}.{body}' }";
    let uncovered = "signature.header = 'S'";
    for (provider, settings, is_bound) in [
        ("github", String::new(), true),
        ("shopify", String::new(), true),
        ("modern-treasury", String::new(), true),
        ("razorpay", String::new(), true),
        ("woocommerce", String::new(), false),
        ("mercado-pago", String::new(), false),
        ("stripe", String::new(), false),
        ("github", "id = 'json:/id'".into(), false),
        ("mercado-pago", "id = 'json:/id'".into(), true),
        ("stripe", "id = ['query:shop', 'json:/id']".into(), false),
        ("stripe", "id = ['query:shop', 'json:/type']".into(), true),
        ("custom", format!("{covered}\nid = 'header:Id'"), false),
        ("custom", format!("{uncovered}\nid = 'header:Id'"), true),
        (
            "custom",
            format!("{uncovered}\nid.first_of = ['json:/id', 'header:Id']"),
            true,
        ),
    ] {
        site.configure(&format!(
            "{}{SIGNED}{settings}",
            GITHUB.replace("github", provider)
        ));
        let rules = site.run("check").stdout;
        assert_eq!(
            rules.contains("bound to the body"),
            is_bound,
            "{provider} {settings}"
        );
    }
}

/// The first release took such an event for a copy whatever its body.
#[test]
fn an_unsigned_id_of_ones_own_draws_a_warning_until_the_config_says_whether_to_trust_it() {
    let custom = GITHUB.replace("github", "custom");
    let config = format!("{custom}{SIGNED}id = 'header:Id'\nsignature.header = 'S'\n");
    let (_site, proxy) = start(Store::Embedded, &config);
    proxy.logged(&["delivered again", "trust_id"]);

    let (_site, proxy) = start(Store::Embedded, &format!("{config}trust_id = false"));
    assert_hides(proxy.log(), &["trust_id"]);
}
