//! `onceward store copy` to and from Redis.

use crate::store_copy_support::{KEY, OTHER_KEY, add_rows, assert_every_row_survives};
use crate::support::*;

/// On a busy machine a sync can outlast the default timeout.
const PATIENT: &str = "timeout = '60s'\n";

fn write_cluster_config(site: &Site, cluster: &Cluster) {
    let store = format!("{}replicas = 0\n{PATIENT}", cluster.as_store());
    site.write("cluster.toml", store);
}

#[test]
#[ignore = "needs redis-server"]
fn every_row_survives_a_move_through_redis_and_a_cluster() {
    let redis = RedisServer::start(&[]);
    let cluster = Cluster::start(0);
    let moves = [
        "store copy --to redis.toml",
        "store copy --config redis.toml --to cluster.toml",
        "store copy --config cluster.toml --to last",
    ];
    assert_every_row_survives(&moves, |site| {
        let store = format!("[store]\nurl = '{}'\n{PATIENT}", redis.url());
        site.write("redis.toml", store);
        write_cluster_config(site, &cluster);
    });
}

#[test]
#[ignore = "needs redis-server"]
fn a_url_takes_the_prefix_and_an_acl_user_is_told_what_it_lacks() {
    let (mut site, proxy) = start(Store::Redis, "store.prefix = 'shop:'");
    let first = proxy.pay(KEY).send().ran(201);
    let target = RedisServer::start(&[]);
    target.run(
        "ACL SETUSER mover on >hunter2 ~shop:* +info +config|get +script|load +evalsha +get +set \
         +exists +scan +zadd +zrem +zrange +zcount +wait",
    );
    let url = target.url().replace("//", "//mover:hunter2@");
    let copy = format!("store copy --to {url}");

    let error = site.fails(&copy);
    assert_mentions(&error, &["the target", "+pttl +zmscore +unlink"]);
    assert_hides(error, &["hunter2"]);
    proxy.pay(OTHER_KEY).send().ran(201);

    target.run("ACL SETUSER mover +pttl +zmscore +unlink");
    target.run("ZADD shop:queued 1 left-by-an-earlier-copy");
    let stale_row = format!("shop:{}", "\u{2}".repeat(23));
    target.run(&format!("SET {stale_row} left-by-an-earlier-copy"));
    target.run("SET shop:new:marker of-another-store");
    let output = site.run(&copy);
    assert_mentions(&output.stderr, &["still runs"]);
    assert_mentions(&output.stdout, &["prefix = \"shop:\"", "password"]);
    assert_hides(output.stdout + &output.stderr, &["hunter2"]);
    assert_hides(site.stored_bytes(), &["hunter2"]);
    assert_eq!(
        target.query::<u8>(&format!("EXISTS shop:queued {stale_row}")),
        0
    );
    assert_eq!(target.query::<u8>("EXISTS shop:new:marker"), 1);

    let late = proxy.pay("key-of-a-late-payment").send();
    late.refused(503, "store_unavailable");
    site.redis().kill();
    let proxy = site.start(&format!("store = {{ url = '{url}', prefix = 'shop:' }}"));
    proxy.pay(KEY).send().replays(&first);
}

#[test]
#[ignore = "needs redis-server"]
fn a_full_store_can_move_but_only_to_one_with_room() {
    let (mut site, mut proxy) = start(Store::Redis, "");
    let first = proxy.pay(KEY).send().ran(201);
    proxy.stop();
    site.redis().run("CONFIG SET maxmemory 1");
    let target = RedisServer::start(&["--maxmemory", "1"]);
    let copy = format!("store copy --to {}", target.url());
    assert_mentions(&site.fails(&copy), &["too small", "maxmemory"]);
    assert_mentions(
        &site.redis().query::<String>("GET onceward:marker"),
        &["serving"],
    );

    target.run("CONFIG SET maxmemory 0");
    site.run(&copy);
    let proxy = site.start(&format!("store.url = '{}'", target.url()));
    proxy.pay(KEY).send().replays(&first);
}

/// Backs the Cluster up, and calls `disturb` while the first batch is held back. The copy must fail.
fn disturbed_backup(site: &Site, relay: &Relay, disturb: impl FnOnce()) -> String {
    let delay = relay.delay_command(b"xxxxxxxx", 0);
    std::thread::scope(|scope| {
        let line = "store copy --config cluster.toml --to relay.toml --backup";
        let mut command = site.command(&line.split(' ').collect::<Vec<_>>());
        let copy = scope.spawn(move || command.output().unwrap());
        wait_until("the first batch", || relay.has_met_the_command());
        disturb();
        delay.cancel();
        let output = copy.join().unwrap();
        assert_eq!(output.status.code(), Some(1), "{output:?}");
        String::from_utf8(output.stderr).unwrap()
    })
}

#[test]
#[ignore = "needs redis-server"]
fn a_copy_that_could_lack_rows_fails() {
    let (site, mut proxy) = start(Store::Embedded, "");
    proxy.stop();
    add_rows(&site);
    let cluster = Cluster::start(0);
    write_cluster_config(&site, &cluster);
    site.run("store copy --to cluster.toml");
    let target = RedisServer::start(&[]);
    let relay = Relay::to(&target);
    site.write(
        "relay.toml",
        format!("[store]\nurl = '{}'\n{PATIENT}", relay.url()),
    );
    site.configure(&format!("[store]\nurl = '{}'\n{PATIENT}", target.url()));

    let emptied_target = disturbed_backup(&site, &relay, || {
        assert_mentions(&site.refusal_to_start(), &["has not ended"]);
        target.run("FLUSHALL");
    });
    assert_mentions(&emptied_target, &["the target", "lost data"]);
    assert_eq!(target.query::<u64>("DBSIZE"), 0);

    cluster.move_a_slot(|| {
        let error = site.fails("store copy --config cluster.toml --to elsewhere");
        assert_mentions(&error, &["moving slots"]);
    });
    let moved_slot = disturbed_backup(&site, &relay, || {
        // Once the copy has read ahead, the whole move falls between two steps of its scan.
        linger();
        cluster.move_a_slot(|| {});
    });
    assert_mentions(&moved_slot, &["the source", "could miss rows"]);

    let emptied_source = disturbed_backup(&site, &relay, || cluster.nodes[1].run("FLUSHALL"));
    assert_mentions(&emptied_source, &["the source has lost data"]);
    assert_mentions(&site.refusal_to_start(), &["has not ended"]);
}
