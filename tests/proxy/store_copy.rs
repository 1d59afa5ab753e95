//! `onceward store copy`: its guards, secrets and backups.

use std::fs::{self, File};

use crate::store_copy_support::{KEY, OTHER_KEY, database_in, insert_row};
use crate::support::*;

const OLD_SECRET: &str = "an-old-secret-that-is-long-enough-to-use";
const NEW_SECRET: &str = "a-new-secret-that-is-long-enough-to-use";

#[test]
fn a_move_stops_a_running_proxy_and_its_payment_in_flight_is_not_sent_again() {
    let (site, mut old) = start(Store::Embedded, "");
    let first = old.pay(KEY).send().ran(201);
    let (_hold, _pending) = site.hold(&old.pay(OTHER_KEY));

    let output = site.run("store copy --to new");
    assert_mentions(&output.stderr, &["still runs", "unknown", "Copying about"]);
    let setting = format!("path = {:?}", site.path("new").canonicalize().unwrap());
    assert_mentions(&output.stdout, &["[store]", &setting]);
    let late = old.pay("key-of-a-late-payment").send();
    late.refused(503, "store_unavailable");

    let new = site.start("store.path = 'new'");
    new.pay(KEY).send().replays(&first);
    new.pay(OTHER_KEY).send().unknown();
    assert_eq!(site.backend.executions(), 2);

    old.kill();
    site.configure("");
    assert_mentions(&site.refusal_to_start(), &["was moved", "new"]);
}

#[test]
fn a_store_that_has_served_is_never_overwritten_and_a_move_has_one_target() {
    let (site, mut proxy) = start(Store::Embedded, "");
    let first = proxy.pay(KEY).send().ran(201);
    proxy.stop();
    site.start("store.path = 'other'").stop();
    site.configure("");
    assert_mentions(&site.fails("store copy --to other"), &["has served"]);
    // The first release leaves rows and no marker.
    let other = database_in(&site, "other");
    other.execute("DELETE FROM marker", []).unwrap();
    assert_mentions(&site.fails("store copy --to other"), &["has served"]);
    assert_mentions(&site.fails("store copy --to onceward-data"), &["itself"]);
    assert_mentions(&site.fails("store copy --to localhost:6379"), &["redis://"]);
    assert_mentions(&site.fails("store copy --to none.toml"), &["check --to"]);

    site.run("store copy --to new");
    assert_mentions(&site.run("store copy --to new").stdout, &["already"]);
    assert_mentions(&site.fails("store copy --to second"), &["was moved"]);
    let rival = site.fails("store copy --store other --to new");
    assert_mentions(&rival, &["holds a moved store"]);

    let mut new = site.start("store.path = 'new'");
    new.pay(KEY).send().replays(&first);
    new.stop();
    site.configure("");
    assert_mentions(&site.fails("store copy --to new"), &["has served"]);
}

#[test]
fn a_backup_leaves_the_source_in_use_and_serves_only_after_accept_loss() {
    let (site, mut proxy) = start(Store::Embedded, "");
    proxy.pay(KEY).send().ran(201);
    site.run("store copy --to backup --backup");
    let second = proxy.pay(OTHER_KEY).send().ran(201);
    let copied = site.show("store copy --to backup --backup");
    assert_has(&copied, json!({ "backup": true }));
    proxy.stop();

    std::os::unix::fs::symlink(site.path("backup"), site.path("alias")).unwrap();
    site.configure("store.path = 'backup'");
    assert_mentions(&site.fails("store copy --to alias"), &["itself"]);
    assert_mentions(&site.refusal_to_start(), &["is a backup"]);
    assert_mentions(&site.run("store copy --to restored").stdout, &["backup"]);

    site.configure("store.path = 'restored'");
    assert_mentions(&site.refusal_to_start(), &["is a backup"]);
    site.run("store accept-loss");
    site.serve().pay(OTHER_KEY).send().replays(&second);
}

#[test]
fn an_old_secret_can_be_retired_at_once() {
    let (site, mut proxy) = start(Store::Embedded, "");
    let in_the_clear = proxy.pay(KEY).send().ran(201);
    proxy.stop();
    let mut proxy = site.start(&format!("store.secret = '{OLD_SECRET}'"));
    let encrypted = proxy.pay(OTHER_KEY).send().ran(201);
    proxy.stop();

    site.configure(&format!("store.secret = ['{NEW_SECRET}', '{OLD_SECRET}']"));
    let output = site.run("store copy --to new");
    assert_hides(output.stdout + &output.stderr, &[OLD_SECRET, NEW_SECRET]);
    let plain_rows = "SELECT count(*) FROM rows WHERE substr(bytes, 2, 1) < x'02'";
    let count = database_in(&site, "new").query_row(plain_rows, [], |row| row.get(0));
    assert_eq!(count, Ok(0));

    let proxy = site.start(&format!(
        "store = {{ path = 'new', secret = '{NEW_SECRET}' }}"
    ));
    proxy.pay(KEY).send().replays(&in_the_clear);
    proxy.pay(OTHER_KEY).send().replays(&encrypted);
}

#[test]
fn a_row_that_cannot_be_decrypted_stops_the_move_until_its_secret_is_given() {
    let (site, mut proxy) = start(Store::Embedded, &format!("store.secret = '{OLD_SECRET}'"));
    let first = proxy.pay(KEY).send().ran(201);
    proxy.stop();
    let both = format!("store.secret = ['{NEW_SECRET}', '{OLD_SECRET}']");
    site.start(&both).stop();

    site.configure(&format!("store.secret = '{NEW_SECRET}'"));
    let error = site.fails("store copy --to new");
    assert_mentions(&error, &["cannot be read", "add that secret", "again"]);
    assert_mentions(&site.refusal_to_start(), &["was moved"]);
    site.configure(&format!(
        "store = {{ path = 'new', secret = '{NEW_SECRET}' }}"
    ));
    assert_mentions(&site.refusal_to_start(), &["has not ended"]);

    let target = database_in(&site, "new");
    insert_row(&target, [2; 23], b"\x02\x00left by an earlier copy");
    site.configure(&both);
    site.run("store copy --to new");
    let left = "SELECT count(*) FROM rows WHERE version = -7";
    assert_eq!(target.query_row(left, [], |row| row.get(0)), Ok(0));
    let proxy = site.start(&format!(
        "store = {{ path = 'new', secret = '{NEW_SECRET}' }}"
    ));
    proxy.pay(KEY).send().replays(&first);
}

#[test]
fn the_first_release_must_be_stopped_and_is_then_kept_out_of_both_stores() {
    let (site, mut proxy) = start(Store::Embedded, "");
    proxy.stop();
    site.database().execute("DELETE FROM marker", []).unwrap();
    let lock = File::open(site.path("onceward-data/onceward.lock")).unwrap();
    lock.lock().unwrap();
    assert_mentions(&site.fails("store copy --to new"), &["0.1.0", "stop it"]);

    lock.unlock().unwrap();
    site.run("store copy --to new");
    // That release reads this row at its start, and refuses any format but 1.
    let format = "SELECT hex(substr(bytes, 1, 1)) FROM rows WHERE id = zeroblob(23)";
    let format_in = |folder| database_in(&site, folder).query_row(format, [], |row| row.get(0));
    assert_eq!(format_in("onceward-data"), Ok("02".to_owned()));
    assert_eq!(format_in("new"), Ok("02".to_owned()));
    site.start("store.path = 'new'").stop();
    assert_eq!(format_in("new"), Ok("01".to_owned()));
}

#[test]
fn a_damaged_row_is_not_given_a_new_checksum() {
    let (site, mut proxy) = start(Store::Embedded, "");
    proxy.pay(KEY).send().ran(201);
    proxy.stop();
    let damage = "UPDATE rows SET checksum = 1 WHERE substr(id, 1, 1) = x'01'";
    site.database().execute(damage, []).unwrap();
    fs::create_dir(site.path("new")).unwrap();
    assert_mentions(&site.fails("store copy --to new"), &["source", "checksum"]);
}
