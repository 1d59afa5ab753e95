//! The shipped examples are safe as they stand.

use crate::support::*;

/// The example for calling a gateway, in front of one that ignores keys.
fn outbound() -> (Site, Proxy) {
    let site = Site::new(Store::Embedded);
    let example = include_str!("../../config/outbound.toml");
    let config = example
        .replace("https://api.gateway.example", &site.backend.url())
        .replace("[defaults]", "[defaults]\nwait = '100ms'");
    let proxy = site.start(&config);
    (site, proxy)
}

fn payment(proxy: &Proxy, api_key: &str) -> Request {
    let body = json!({"order_id": "1001", "attempt": 1});
    proxy.post("/v1/payments").token(api_key).json(body)
}

#[test]
fn outbound_neither_pays_nor_replays_for_another_api_key() {
    let (site, proxy) = outbound();
    let first = payment(&proxy, "sk_test").send().ran(201);
    payment(&proxy, "sk_test").send().replays(&first);
    let live = payment(&proxy, "sk_live").send();
    live.refused(502, "credentials_changed");
    assert_eq!(site.backend.executions(), 1);
}

#[test]
fn outbound_never_sends_an_unknown_outcome_again() {
    let (site, proxy) = outbound();
    let record = site.lose_answer(&payment(&proxy, "sk_live"));
    let retry = payment(&proxy, "sk_live").send().unknown();
    assert_eq!(retry.record(), record);
    assert_eq!(site.backend.executions(), 1);
}

fn attempt(proxy: &Proxy, number: u32) -> Request {
    payment(proxy, "sk_live").json(json!({"order_id": "1001", "attempt": number}))
}

#[test]
fn outbound_lets_a_new_attempt_follow_a_decline_but_not_a_payment() {
    let (site, proxy) = outbound();
    site.backend.script([Reply::status(402)]);
    attempt(&proxy, 1).send().ran(402);
    attempt(&proxy, 2).send().ran(201);
    attempt(&proxy, 3).send().refused(409, "order_state");
    assert_eq!(site.backend.executions(), 2);
}

#[test]
fn outbound_holds_a_new_attempt_while_an_earlier_one_is_unknown() {
    let (site, proxy) = outbound();
    site.lose_answer(&attempt(&proxy, 1));
    attempt(&proxy, 2).send().refused(409, "order_busy");
    assert_eq!(site.backend.executions(), 1);
}
