//! Parked events that settle without an operator: a webhook's `lookup`, and `on_unknown = "retry"`.

use crate::support::*;

const LOOKUP: &str = "lookup = { path = '/handled?event={json:/id}', result = 'json:/data/0', \
    absent = { status = 200, 'json:/data' = [] }, release_after = '2s' }";
const ORDER: &str = "order = { id = 'json:/order', by = 'json:/type', to = { paid = 'paid' }, if_reached = 'deliver' }";

on_each_store!(
    an_event_that_is_found_is_done_and_moves_its_order,
    an_event_that_is_absent_goes_back_ahead_of_later_ones,
    under_retry_a_queued_event_is_sent_again_in_its_turn,
);

fn with_webhook(store: Store, queue: &str, webhook: &str) -> (Site, Proxy, Payments) {
    let config = format!(
        "orders.states = ['paid', 'refunded']\nqueue = {{ {queue} }}\n{WEBHOOK}give_up = '2s'\n{webhook}"
    );
    let (site, proxy) = start(store, &config);
    let payments = Payments::on(&site.backend);
    (site, proxy, payments)
}

fn event(proxy: &Proxy, id: &str) -> Request {
    proxy.event(json!({"id": id, "order": 7}))
}

fn an_event_that_is_found_is_done_and_moves_its_order(store: Store) {
    let webhook =
        format!("{ORDER}\n{LOOKUP}\nheaders.Authorization = 'Basic own'\nack.body = 'noted'");
    let (site, proxy, payments) = with_webhook(store, "", &webhook);
    let paid = |id| proxy.event(json!({"id": id, "order": 7, "type": "paid"}));
    payments.next(Fate::AnswerLost);
    paid("evt_1").token("the-senders").send().unknown();
    proxy.audited("looked_up");

    site.wait_for_events("done", 1);
    assert_eq!(paid("evt_1").send().acknowledged().text(), "noted");
    assert_eq!(site.show("orders show 7")["state"], "paid");
    assert_eq!(payments.handled("id"), ["evt_1"]);
    let asked = &payments.lookups()[0];
    assert_eq!(asked.target, "/handled?event=evt_1");
    assert_eq!(asked.header("authorization"), Some("Basic own"));
    assert_eq!(asked.header("host"), Some("shop.example"));
}

fn an_event_that_is_absent_goes_back_ahead_of_later_ones(store: Store) {
    // Without states, the later event could rightly pass while the first is parked.
    let order = ORDER.replace("paid = 'paid'", "paid = 'paid', refunded = 'refunded'");
    let webhook = format!("deliver = 'queue'\n{order}\n{LOOKUP}");
    let (site, proxy, payments) = with_webhook(store, "", &webhook);
    payments.next(Fate::NeverRan);
    for (id, kind) in [("evt_1", "paid"), ("evt_2", "refunded")] {
        let event = json!({"id": id, "order": 7, "type": kind});
        proxy.event(event).send().acknowledged();
    }
    site.wait_for_events("done", 2);
    proxy.audited("released");
    assert_eq!(payments.handled("id"), ["evt_1", "evt_2"]);
}

#[test]
fn a_direct_event_that_is_absent_is_delivered_though_its_sender_has_stopped() {
    let (site, proxy, payments) = with_webhook(Store::Embedded, "", LOOKUP);
    payments.next(Fate::NeverRan);
    event(&proxy, "evt_1").send().unknown();
    event(&proxy, "evt_1").send().acknowledged();
    site.wait_for_events("done", 1);
    assert_eq!(payments.handled("id"), ["evt_1"]);
    let mut seen = site.backend.seen();
    seen.retain(|seen| seen.method == "POST");
    assert!(seen.len() == 2 && seen[1].signed_at().is_some());
}

#[test]
fn another_events_result_settles_nothing() {
    let (site, proxy, payments) = with_webhook(Store::Embedded, "", LOOKUP);
    payments.answer_lookups(Some(Reply::json(200, json!({"data": [{"id": "evt_12"}]}))));
    payments.next(Fate::NeverRan);
    event(&proxy, "evt_1").send().unknown();
    site.wait_past_deadline(&site.wait_for_events("parked", 1)[0]);
    payments.wait_for_more_lookups(2);
    assert_eq!(site.list("events list --state parked").len(), 1);
    assert!(payments.handled("id").is_empty());
}

#[test]
fn another_service_does_not_get_the_webhooks_headers() {
    let service = Backend::start();
    service.always(Reply::json(200, json!({"id": "evt_1"})));
    let webhook = format!(
        "headers.Authorization = 'Basic own'\nlookup = {{ path = '/{{json:/id}}', upstream = '{}' }}",
        service.url()
    );
    let (site, proxy, payments) = with_webhook(Store::Embedded, "", &webhook);
    payments.next(Fate::AnswerLost);
    event(&proxy, "evt_1").send().unknown();
    site.wait_for_events("done", 1);
    assert_eq!(service.last().header("authorization"), None);
}

#[test]
fn under_retry_a_copy_sends_a_direct_event_again() {
    // This leaves no time in which the proxy would send it again by itself.
    let (site, proxy, payments) =
        with_webhook(Store::Embedded, "retry_for = '1ms'", "on_unknown = 'retry'");
    payments.next(Fate::NeverRan);
    event(&proxy, "evt_1").send().unknown();
    event(&proxy, "evt_1").send().ran(201);
    event(&proxy, "evt_1").send().replayed(201);
    site.wait_for_events("done", 1);
    assert_eq!(payments.handled("id"), ["evt_1"]);
}

fn under_retry_a_queued_event_is_sent_again_in_its_turn(store: Store) {
    let webhook = format!("deliver = 'queue'\non_unknown = 'retry'\n{ORDER}");
    let (site, proxy, payments) = with_webhook(store, "backoff = '100ms'", &webhook);
    payments.next(Fate::NeverRan);
    payments.next(Fate::NeverRan);
    for id in ["evt_1", "evt_2"] {
        event(&proxy, id).send().acknowledged();
    }
    // The proxy's own acknowledgement is a 200, and the backend's a 201.
    wait_until("the deliveries", || {
        let copy = event(&proxy, "evt_1").send().acknowledged();
        assert!(copy.status == 200 || copy.is_replay(), "{copy:?}");
        payments.handled("id").len() == 2
    });
    site.wait_for_events("done", 2);
    assert_eq!(payments.handled("id"), ["evt_1", "evt_2"]);
}

#[test]
fn under_retry_an_event_whose_owner_was_killed_is_sent_again() {
    let webhook = format!("{WEBHOOK}give_up = '1h'\non_unknown = 'retry'");
    let (site, mut proxy) = start(Store::Embedded, &webhook);
    let payments = Payments::on(&site.backend);
    payments.next(Fate::Held(Hold::default()));
    event(&proxy, "evt_1").spawn();
    wait_until("the event", || payments.handled("id").len() == 1);
    proxy.kill();

    let proxy = site.serve();
    proxy.audited("queued");
    site.wait_for_events("done", 1);
    assert_eq!(payments.handled("id"), ["evt_1", "evt_1"]);
}

#[test]
fn an_event_that_kept_failing_stays_parked() {
    let webhook = format!("deliver = 'queue'\non_unknown = 'retry'\n{LOOKUP}");
    let (site, proxy, payments) = with_webhook(Store::Embedded, "retry_for = '1ms'", &webhook);
    payments.next(Fate::FailsBefore);
    event(&proxy, "evt_1").send().acknowledged();
    let parked = site.wait_for_events("parked", 1).remove(0);
    assert_eq!(parked["cause"], "kept_failing");
    site.wait_past_deadline(&parked);
    payments.wait_for_more_lookups(2);
    assert_eq!(site.list("events list --state parked"), [parked]);
    assert!(payments.handled("id").is_empty());
}
