//! Under overload, a well-behaved client is served, and the proxy recovers by itself.

use crate::support::*;

const KIB: usize = 1024;

fn start_with_open_files(open_files: usize) -> (Site, Proxy) {
    let site = Site::new(Store::Embedded);
    site.configure("");
    let command = site.command_after(&format!("ulimit -n {open_files}"), &["serve"]);
    let proxy = Proxy::spawn(command, None).listening();
    (site, proxy)
}

fn answered(pending: &[Pending]) -> usize {
    pending.iter().filter(|each| each.is_answered()).count()
}

#[test]
fn a_slow_backend_is_refused_before_the_descriptors_run_out() {
    let (site, proxy) = start_with_open_files(256);
    proxy.logged(&["limit on open files allows 56 of the 20000"]);
    let hold = Hold::default();
    let slow = Reply::charge().held(&hold);
    site.backend.rule(move |seen| match &*seen.target {
        "/slow" => slow.clone(),
        _ => Reply::charge(),
    });
    let payment = |key: usize| proxy.pay(&key.to_string()).at("/slow");
    let held: Vec<_> = (0..42).map(|key| payment(key).spawn()).collect();
    site.backend.wait_for_executions(42);
    // Their connections to the backend stay open, and go on counting.
    held.into_iter().for_each(Pending::hang_up);
    proxy.wait_for_metric("onceward_connections", 0.0);
    for key in 42..300 {
        payment(key).send().refused(503, "overloaded");
    }
    assert_eq!(proxy.admin("/healthz").send().status, 200);
    proxy.pay("k").token("bob").send().ran(201);
    assert_eq!(site.backend.executions(), 43);

    hold.open();
    payment(299).retry().ran(201);
    assert_hides(proxy.log(), &["Too many open files"]);
}

#[test]
fn idle_connections_give_way_on_both_listeners() {
    let (site, proxy) = start_with_open_files(256);
    let (hold, busy) = site.hold(&proxy.pay("busy"));
    let mut idle: Vec<_> = (0..120).map(|_| Raw::connect(&proxy)).collect();
    idle[1].try_write("POST / HTTP/1.1\r\nHost:").ok();
    let _idle_admin: Vec<_> = (0..260)
        .map(|_| Raw::connect_to(proxy.admin_address))
        .collect();

    assert_eq!(proxy.admin("/healthz").send().status, 200);
    proxy.pay("k").send().ran(201);
    assert!(proxy.metric("onceward_connections", &[]) <= 56.0);
    hold.open();
    busy.answer().ran(201);
    assert_hides(
        proxy.log(),
        &["Too many open files", "closing new connections"],
    );
}

#[test]
fn a_connection_is_closed_if_every_other_is_busy() {
    let (site, proxy) = start(Store::Embedded, "limits.connections = 1");
    let (hold, busy) = site.hold(&proxy.pay("busy"));
    assert!(proxy.get("/").try_send().is_err());
    hold.open();
    busy.answer().ran(201);
    proxy.wait_for_metric("onceward_connections", 0.0);
    proxy.get("/").send().ran(201);
}

#[test]
fn one_client_may_fill_in_flight_but_not_keep_another_out() {
    let (site, proxy) = start(Store::Embedded, "limits.in_flight = 4");
    let _held = ["a", "b", "c", "d"].map(|key| site.hold(&proxy.pay(key)));
    proxy.pay("e").send().refused(503, "overloaded");
    proxy.pay("e").token("bob").send().ran(201);
    proxy.pay("e").send().refused(503, "overloaded");
    assert_eq!(site.backend.executions(), 5);
}

#[test]
fn one_client_may_fill_waiters_but_not_keep_another_from_waiting() {
    let (site, proxy) = start(Store::Embedded, "limits.waiters = 4\ndefaults.wait = '2m'");
    let _greedy = site.hold(&proxy.pay("k"));
    let duplicates: Vec<_> = (0..6).map(|_| proxy.pay("k").spawn()).collect();
    wait_until("two refusals", || answered(&duplicates) == 2);

    let payment = proxy.pay("own").token("bob");
    let (hold, first) = site.hold(&payment);
    let duplicate = payment.spawn();
    linger();
    hold.open();
    duplicate.answer().replays(&first.answer());
}

#[test]
fn a_stranger_may_fill_buffered_but_not_keep_a_client_out() {
    let (site, proxy) = start(
        Store::Embedded,
        "limits = { buffered = '512KiB', request = '512KiB' }",
    );
    let upload = |key, size| proxy.pay(key).body("text/plain", vec![b'x'; size]);
    let stranger = |key, size| upload(key, size).without("authorization");
    let _held = site.hold(&stranger("a", 512 * KIB));
    stranger("b", 100 * KIB).send().refused(503, "overloaded");
    upload("c", 100 * KIB).send().ran(201);
    // Behind a balancer, strangers differ only in this.
    let forwarded = stranger("d", 100 * KIB).header("x-forwarded-for", "192.0.2.1");
    forwarded.send().ran(201);
}

on_each_store!(a_slow_endpoint_may_fill_the_deliveries_but_not_hold_up_another);

fn a_slow_endpoint_may_fill_the_deliveries_but_not_hold_up_another(store: Store) {
    let slow_webhook = WEBHOOK.replace("/hooks", "/slow");
    let (site, proxy) = start(
        store,
        &format!(
            "queue.concurrency = 4\n{WEBHOOK}deliver = 'queue'\n{slow_webhook}deliver = 'queue'"
        ),
    );
    let hold = Hold::default();
    let slow = Reply::status(200).held(&hold);
    site.backend.rule(move |seen| match &*seen.target {
        "/slow" => slow.clone(),
        _ => Reply::status(200),
    });
    let event = |number: usize| proxy.event(json!({"id": format!("evt_{number}")}));
    let delivered_to = |target: &str| {
        let seen = site.backend.seen();
        seen.iter().filter(|seen| seen.target == target).count()
    };
    for number in 0..12 {
        assert_eq!(event(number).at("/slow").send().status, 200);
    }
    site.backend.wait_for_executions(4);
    for number in 0..5 {
        assert_eq!(event(number).send().status, 200);
    }
    wait_until("the other endpoint's events", || {
        delivered_to("/hooks") == 5
    });
    assert_eq!(delivered_to("/slow"), 4);

    hold.open();
    site.wait_for_events("done", 12 + 5);
    assert_eq!([delivered_to("/slow"), delivered_to("/hooks")], [12, 5]);
}

#[test]
fn the_embedded_store_is_released_once_payments_are_saved() {
    let site = Site::new(Store::Embedded);
    let admin_port = Port::free();
    let mut old = site.start(&format!("admin.listen = '127.0.0.1:{}'", admin_port.number));
    let (poll_hold, poll) = site.hold(&old.get("/poll"));
    let (hold, payment) = site.hold(&old.pay("k"));
    let mut upload = Raw::begin_payment(&old, 2, "Idempotency-Key: up\r\nExpect: 100-continue\r\n");
    assert!(upload.head().starts_with("http/1.1 100"));
    old.signal("TERM");
    old.logged(&["draining"]);
    assert_mentions(&site.refusal_to_start(), &["in use"]);

    hold.open();
    let first = payment.answer().ran(201);
    linger();
    upload.write("{}");
    assert!(upload.head().starts_with("http/1.1 201"));
    old.logged(&["released the store"]);
    let new = site.serve();
    new.pay("k").send().replays(&first);
    let second = new.pay("second").send().ran(201);

    poll_hold.open();
    poll.answer().ran(201);
    assert_eq!(old.exit_code(), Some(0));
    new.pay("second").send().replays(&second);
    assert_mentions(&site.refusal_to_start(), &["in use"]);
    assert_eq!(site.backend.executions(), 4);
}

#[test]
#[ignore = "needs redis-server"]
fn a_proxy_is_not_ready_until_it_has_reached_its_store() {
    let mut site = Site::new(Store::Redis);
    site.redis().kill();
    let proxy = site.start("");
    let readiness = proxy.admin("/readyz").send();
    assert_eq!(readiness.status, 503);
    assert_mentions(&readiness.text(), &["store has not been reached"]);
    assert_eq!(proxy.admin("/healthz").send().status, 200);

    site.redis().restart();
    proxy.admin("/readyz").send_until(Answer::is_success);
    proxy.pay("k").retry().ran(201);
}

#[test]
#[cfg(target_os = "linux")]
fn only_a_large_protected_body_moves_to_another_thread() {
    let (site, mut proxy) = start(Store::Embedded, "workers = 1");
    let large = vec![b'x'; 300 * KIB];
    proxy.pay("small").send().ran(201);
    let unprotected = proxy.post("/files").body("text/plain", large.clone());
    unprotected.send().ran(201);
    assert!(!proxy.thread_names().contains("large-bodies"));

    let payment = proxy.pay("k").body("text/plain", large.clone());
    let (hold, gone) = site.hold(&payment.clone().http2());
    assert!(proxy.thread_names().contains("large-bodies"));
    assert!(site.backend.last().body == large);
    gone.hang_up();
    proxy.signal("TERM");
    linger();
    hold.open();
    assert_eq!(proxy.exit_code(), Some(0));
    payment.via(&site.serve()).send().replayed(201);
    assert_eq!(site.backend.executions(), 3);
}
