//! The embedded store on a machine that misbehaves. `machine_faults.c` makes the faults.

#![cfg(target_os = "linux")]

use std::fs;
use std::process::Command;

use crate::support::*;

fn start_on_faulty_machine(site: &Site) -> Proxy {
    site.write("faults.c", include_str!("machine_faults.c"));
    let mut compiler = Command::new("cc");
    compiler.args(["-shared", "-fPIC", "-o", "faults.so", "faults.c"]);
    compiler.current_dir(site.path(""));
    assert!(compiler.status().unwrap().success());

    site.configure("");
    let mut command = site.command(&["serve"]);
    command.env("LD_PRELOAD", site.path("faults.so"));
    Proxy::spawn(command, None).listening()
}

#[test]
fn a_clock_that_jumps_ahead_expires_no_key() {
    let site = Site::new(Store::Embedded);
    let proxy = start_on_faulty_machine(&site);
    let first = proxy.pay("k").send().ran(201);
    let uuid = proxy.pay("0b9f6a52-7c1e-4d3a-9f48-2e6d5c8b1a70");
    uuid.send().ran(201);
    let under_new_credentials = uuid.without("authorization").token("sk_test_replaced");
    site.lose_answer(&proxy.pay("lost"));
    let retry_all = || {
        proxy.pay("k").send().replays(&first);
        proxy.pay("lost").send().unknown();
        let refusal = under_new_credentials.send();
        assert_eq!(refusal.error(), Some("credentials_changed"));
    };

    site.write("clock-ahead", "");
    proxy.logged(&["clock has jumped"]);
    // Expired rows are swept several times in this while.
    linger();
    retry_all();
    let during = proxy.pay("during").send().ran(201);

    fs::remove_file(site.path("clock-ahead")).unwrap();
    retry_all();
    proxy.pay("during").send().replays(&during);
    assert_eq!(site.backend.executions(), 4);
}

#[test]
fn a_stalled_disk_shows_in_store_up() {
    let site = Site::new(Store::Embedded);
    let proxy = start_on_faulty_machine(&site);
    proxy.wait_for_metric("onceward_store_up", 1.0);

    site.write("disk-stalled", "");
    let payment = proxy.pay("k").spawn();
    proxy.wait_for_metric("onceward_store_up", 0.0);
    assert_eq!(proxy.admin("/api/summary").send().json()["store_up"], false);
    assert_eq!(site.backend.executions(), 0);

    fs::remove_file(site.path("disk-stalled")).unwrap();
    payment.answer().ran(201);
    proxy.wait_for_metric("onceward_store_up", 1.0);
    proxy.logged(&["stalled", "disk"]);
}

#[test]
fn a_claim_waits_for_the_disk_and_a_save_does_not() {
    let site = Site::new(Store::Embedded);
    let proxy = start_on_faulty_machine(&site);
    let (hold, first) = site.hold(&proxy.pay("first"));

    site.write("disk-stalled", "");
    hold.open();
    first.answer().ran(201);
    let second = proxy.pay("second").spawn();
    linger();
    assert_eq!(site.backend.executions(), 1);

    fs::remove_file(site.path("disk-stalled")).unwrap();
    second.answer().ran(201);
}
