//! A payment waits for its claim, and not for its save's confirmation. No promise is weaker for that.

use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use crate::support::*;

const NO_WAIT: &str = "defaults.wait = '0s'";

/// Short enough to be stored as it is, so that a relay can tell the save by it.
const ANSWER: &str = "zq-answer";

fn start_behind(relay: &Relay, settings: &str) -> (Site, Proxy) {
    let store = format!("store = {{ url = '{}', timeout = '20s' }}", relay.url());
    start(Store::Embedded, &format!("{store}\n{settings}"))
}

/// Holds the next save in the relay, until the result is cancelled.
fn delay_save(site: &Site, relay: &Relay, reply: Reply) -> CancellationToken {
    site.backend.script([reply.body(ANSWER)]);
    relay.delay_command(ANSWER.as_bytes(), 0)
}

fn a_kill_straight_after_an_answer_loses_no_save(store: Store) {
    let (site, mut proxy) = start(store, NO_WAIT);
    for number in 0..10 {
        let key = format!("key-{number}");
        let first = proxy.pay(&key).retry().ran(201);
        proxy.kill();
        proxy = site.serve();
        proxy.pay(&key).send().replays(&first);
    }
    assert_eq!(site.backend.executions(), 10);
}

fn a_retry_straight_after_an_answer_is_replayed_by_any_instance(store: Store) {
    let (site, proxy) = start(store, NO_WAIT);
    let second = site.second_instance();
    let other = second.as_ref().unwrap_or(&proxy);
    for number in 0..100 {
        let key = format!("key-{number}");
        let first = proxy.pay(&key).send().ran(201);
        other.pay(&key).send().replays(&first);
    }
    assert_eq!(site.backend.executions(), 100);
}

fn a_save_that_is_still_to_be_confirmed_keeps_no_payment_out(store: Store) {
    let (site, proxy) = start(store, "limits.in_flight = 1");
    for number in 0..20 {
        proxy.pay(&format!("key-{number}")).send().ran(201);
    }
    assert_eq!(site.backend.executions(), 20);
}

fn an_operators_answer_for_a_running_payment_is_the_only_one_given(store: Store) {
    let (site, proxy) = start(store, "");
    let sent = Instant::now();
    let (hold, first) = site.hold(&proxy.pay("k"));
    let id = id_of(&site.list("records find --key k")[0]).to_owned();
    site.write("answer.json", r#"{"id": "ch_found"}"#);
    site.run(&format!(
        "records resolve {id} --force --status 200 --body answer.json"
    ));
    // The owner had the record to itself for as long as it might have answered early.
    assert!(sent.elapsed() >= Duration::from_millis(2900));
    hold.open();
    let first = first.answer();
    assert_eq!(first.json()["id"], "ch_found");
    assert_eq!(proxy.pay("k").send().text(), first.text());
}

on_each_store!(
    a_kill_straight_after_an_answer_loses_no_save,
    a_retry_straight_after_an_answer_is_replayed_by_any_instance,
    a_save_that_is_still_to_be_confirmed_keeps_no_payment_out,
    an_operators_answer_for_a_running_payment_is_the_only_one_given,
);

#[test]
#[ignore = "needs redis-server"]
fn an_answer_is_given_before_its_save_is_confirmed_and_a_stop_waits_for_that() {
    let redis = RedisServer::start(&[]);
    let relay = Relay::to(&redis);
    let (site, mut proxy) = start_behind(&relay, NO_WAIT);
    let delay = delay_save(&site, &relay, Reply::status(201));
    let first = proxy.pay("k").send().ran(201);
    wait_until("the save to be held", || relay.has_met_the_command());

    // The first try is lost, so only a proxy that is still there can make the save.
    proxy.signal("TERM");
    linger();
    redis.run("CLIENT KILL TYPE normal");
    delay.cancel();
    assert_eq!(proxy.exit_code(), Some(0));
    site.serve().pay("k").send().replays(&first);
}

#[test]
#[ignore = "needs redis-server"]
fn a_retry_that_overtakes_the_save_looks_again() {
    let redis = RedisServer::start(&[]);
    let relay = Relay::to(&redis);
    let (site, proxy) = start_behind(&relay, "");
    let other_relay = Relay::to(&redis);
    let other = site.start(&format!(
        "store = {{ url = '{}', timeout = '20s' }}\n{NO_WAIT}",
        other_relay.url()
    ));
    other.pay("warm").retry().ran(201);

    let save = delay_save(&site, &relay, Reply::status(201));
    let first = proxy.pay("overtaken").send().ran(201);
    // The retry's claim meets the running record, and the save lands while that reply travels.
    let conflict = other_relay.delay_reply(b"overtaken");
    let retry = other.pay("overtaken").spawn();
    wait_until("the claim's reply", || other_relay.has_met_the_reply());
    save.cancel();
    proxy.pay("overtaken").send().replays(&first);
    conflict.cancel();
    retry.answer().replays(&first);
}

#[test]
fn a_duplicate_is_refused_only_once_a_save_has_had_time_to_arrive() {
    let (site, proxy) = start(Store::Embedded, NO_WAIT);
    let _running = site.hold(&proxy.pay("k"));
    for _ in 0..3 {
        let sent = Instant::now();
        proxy.pay("k").send().refused(409, "in_progress");
        assert!(sent.elapsed() >= Duration::from_millis(50));
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_answer_does_not_wait_for_postgres_to_commit_its_save() {
    let server = PostgresServer::start("");
    let store = format!("store = {{ url = '{}', timeout = '20s' }}", server.url());
    let (site, proxy) = start(Store::Embedded, &store);
    proxy.pay("warm").retry().ran(201);
    // Only an update waits, and only while the lock is held.
    server.sql(
        "CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS
             'BEGIN PERFORM pg_advisory_xact_lock_shared(7); RETURN NEW; END';
         CREATE TRIGGER stall BEFORE UPDATE ON onceward.rows FOR EACH ROW
             WHEN (length(NEW.bytes) > 0) EXECUTE FUNCTION stall()",
    );
    let lock = server.hold("SELECT pg_advisory_lock(7)");
    let first = proxy.pay("k").send().ran(201);
    server.wait_for_waiters("advisory", 1);
    drop(lock);
    proxy.pay("k").send().replays(&first);
    assert_eq!(site.backend.executions(), 2);
}

#[test]
#[ignore = "needs redis-server"]
fn a_redirect_waits_for_its_save_since_the_next_hop_builds_on_it() {
    let redis = RedisServer::start(&[]);
    let relay = Relay::to(&redis);
    let (site, proxy) = start_behind(&relay, "");
    let redirect = Reply::status(307).header("location", "/v2/charges");
    let delay = delay_save(&site, &relay, redirect);
    let payment = proxy.pay("k").spawn();
    wait_until("the save to be held", || relay.has_met_the_command());
    linger();
    assert!(!payment.is_answered());
    delay.cancel();
    payment.answer().ran(307);
}

#[test]
#[ignore = "needs redis-server"]
fn no_save_is_written_behind_a_wait() {
    let redis = Replicated::start(1, &[]);
    let store = format!(
        "store = {{ url = '{}', timeout = '60s' }}",
        redis.primary.url()
    );
    let (site, mut proxy) = start(Store::Embedded, &format!("workers = 1\n{store}\n{NO_WAIT}"));
    proxy.pay("warm").retry().ran(201);
    let (hold, payment) = site.hold(&proxy.pay("k"));

    // Another payment's claim now waits for a replica that does not answer.
    redis.replicas[0].signal("STOP");
    let _blocked = proxy.pay("blocked").spawn();
    wait_until("a WAIT to block", || {
        let clients: String = redis.primary.query("INFO clients");
        !clients.contains("blocked_clients:0")
    });
    hold.open();
    let first = payment.answer().ran(201);
    proxy.kill();
    redis.replicas[0].signal("CONT");
    site.serve().pay("k").retry().replays(&first);
}
