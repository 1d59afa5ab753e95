//! The embedded store's files.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::*;

#[test]
fn a_second_serve_on_the_same_folder_is_refused() {
    let (site, proxy) = start(Store::Embedded, "");
    assert_mentions(&site.refusal_to_start(), &["onceward-data"]);
    proxy.pay("k").send().ran(201);
}

#[test]
fn only_their_owner_can_read_the_files() {
    let site = Site::new(Store::Embedded);
    site.configure("");
    let proxy = Proxy::spawn(site.command_after("umask 0", &["serve"]), None).listening();
    proxy.pay("k").send().ran(201);
    let files = site.embedded_files();
    assert!(!files.is_empty());
    for file in files {
        assert_eq!(
            fs::metadata(&file).unwrap().permissions().mode() & 0o777,
            0o600,
            "{file:?}"
        );
    }
}

#[test]
fn the_container_image_has_no_default_store() {
    let site = Site::new(Store::Embedded);
    site.configure("");
    let mut proxy = Proxy::spawn(
        site.command_after("export ONCEWARD_NO_DEFAULT_STORE=1", &["serve"]),
        None,
    );
    assert_eq!(proxy.exit_code(), Some(1));
    assert_mentions(&proxy.log(), &["store"]);
    assert!(!site.path("onceward-data").exists());
}

/// Pays under the keys `0` to `199`, stops the proxy, and overwrites its database from `offset` on.
fn damaged_from(offset: usize) -> Site {
    let (site, mut proxy) = start(Store::Embedded, "");
    assert!(
        send_all((0..200).map(|key| proxy.pay(&key.to_string())), 16)
            .iter()
            .all(Answer::is_success)
    );
    proxy.stop();
    // This moves what is still in the write-ahead log into the database itself.
    drop(
        site.database()
            .query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(())),
    );
    let file = site.database_file();
    let mut bytes = fs::read(&file).unwrap();
    bytes[offset..].fill(0x5a);
    fs::write(file, bytes).unwrap();
    site
}

#[test]
fn a_file_that_is_no_database_is_named_and_left_alone() {
    let site = damaged_from(0);
    let damaged = site.stored_bytes();
    assert_mentions(&site.refusal_to_start(), &["onceward-data"]);
    assert_mentions(&site.fails("check --store"), &["onceward-data"]);
    assert!(site.stored_bytes() == damaged);
}

#[test]
fn damaged_records_are_never_taken_for_absent() {
    // The first pages, which say what the file holds, stay whole.
    let site = damaged_from(32 * 1024);
    let log = match Proxy::spawn(site.command(&["serve"]), None).listening_or_log() {
        Err(log) => log,
        Ok(proxy) => {
            let answers = send_all((0..200).map(|key| proxy.pay(&key.to_string())), 16);
            assert!(
                answers
                    .iter()
                    .any(|answer| answer.error() == Some("store_unavailable"))
            );
            proxy.logged(&["onceward-data"]);
            proxy.log()
        }
    };
    assert!(
        ["damaged", "malformed", "corrupt"]
            .iter()
            .any(|word| log.contains(word)),
        "{log}"
    );
    assert_eq!(site.backend.executions(), 200);
}

#[test]
fn a_full_disk_forwards_nothing_and_forgets_nothing() {
    let site = Site::new(Store::Embedded);
    site.configure("log.audit = false\ndefaults.wait = '0s'");
    // With the signal ignored, a write past the limit fails as it does on a full disk.
    let mut proxy = Proxy::spawn(
        site.command_after("trap '' XFSZ; ulimit -f 1024", &["serve"]),
        None,
    )
    .listening();
    let (mut paid, mut refused) = (Vec::new(), 0);
    while refused < 20 {
        let payment = proxy.pay(&(paid.len() + refused).to_string());
        let answer = payment.send();
        if answer.is_success() {
            paid.push(payment);
        } else {
            answer.refused(503, "store_unavailable");
            refused += 1;
        }
        assert_eq!(site.backend.executions(), paid.len());
        assert!(paid.len() < 10_000, "the disk never filled");
    }
    assert!(!paid.is_empty());
    proxy.logged(&["disk"]);
    proxy.get("/").send().ran(201);

    proxy.kill();
    let proxy = site.serve();
    send_all(paid.iter().map(|payment| payment.via(&proxy)), 16);
    proxy.pay("new").send().ran(201);
    assert_eq!(site.backend.executions(), paid.len() + 2);
}

#[test]
fn a_database_that_is_a_link_is_served_from_where_it_lies() {
    let (site, mut proxy) = start(Store::Embedded, "");
    let first = proxy.pay("k").send().ran(201);
    proxy.stop();
    let database = site.database_file();
    std::fs::rename(&database, site.path("elsewhere.db")).unwrap();
    std::os::unix::fs::symlink(site.path("elsewhere.db"), &database).unwrap();

    let proxy = site.serve();
    proxy.pay("k").send().replays(&first);
    proxy.pay("other").send().ran(201);
}
