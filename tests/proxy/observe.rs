//! `mode = "observe"` forwards everything, and reports what enforcing would have done.

use crate::support::*;

on_both_stores!(observing_forwards_everything_and_reports_what_it_would_have_stopped);

fn observing_forwards_everything_and_reports_what_it_would_have_stopped(store: Store) {
    let (site, proxy) = start(store, "defaults = { mode = 'observe', required = true }\nlimits.request = '1KiB'");
    let first = proxy.pay("k").send().ran(201);
    proxy.wait_for_metric("onceward_in_flight", 0.0);
    for (request, outcome) in [
        (proxy.pay("k"), "would_replayed"),
        (proxy.pay("k").json("{}"), "would_key_reused"),
        (proxy.post("/v1/charges"), "would_key_missing"),
        (proxy.pay(&"k".repeat(300)), "would_key_invalid"),
        (proxy.pay("k").without("authorization"), "would_client_unidentified"),
        (proxy.pay("large").body("text/plain", vec![b'x'; 100_000]), "would_body_too_large"),
    ] {
        request.send().ran(201);
        assert_eq!(site.backend.last().body, request.body);
        proxy.audited(outcome);
    }
    assert_eq!(proxy.metric("onceward_requests_total", &["outcome=\"would_replayed\""]), 1.0);

    site.configure("limits.request = '1KiB'");
    proxy.reload("ok");
    proxy.pay("k").send().replays(&first);
}

#[test]
fn observing_holds_back_no_duplicate_and_no_answer() {
    let (site, proxy) = start(Store::Embedded, "defaults = { mode = 'observe', wait = '2m' }");
    let _in_flight = site.hold(&proxy.pay("running"));
    proxy.pay("running").send().ran(201);

    site.backend.script([Reply::status(503).body("maintenance")]);
    assert_eq!(proxy.pay("unknown").send().ran(503).body, "maintenance");
    proxy.pay("unknown").send().ran(201);
}

#[test]
fn an_observed_endpoint_delivers_copies_and_forgeries() {
    let (_site, proxy) = start(Store::Embedded, &format!("{WEBHOOK}mode = 'observe'"));
    let event = proxy.event(json!({"id": "evt_1"}));
    event.send().ran(201);
    proxy.wait_for_metric("onceward_in_flight", 0.0);
    event.send().ran(201);
    event.signed("whsec_guessed", now()).send().ran(201);
    proxy.audited("would_replayed");
    proxy.audited("would_signature_invalid");
}

#[test]
#[ignore = "needs redis-server"]
fn observing_forwards_with_the_store_down() {
    let (mut site, proxy) = start(Store::Redis, &format!("defaults.mode = 'observe'\n{WEBHOOK}mode = 'observe'"));
    site.redis().kill();
    proxy.pay("k").send().ran(201);
    proxy.event(json!({"id": "evt_1"})).send().ran(201);
    proxy.audited("would_store_unavailable");
}
