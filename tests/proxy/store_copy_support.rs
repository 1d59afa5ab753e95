//! What the tests of `onceward store copy` share.

use std::time::{Duration, Instant};

use onceward::store::List;

use crate::support::*;

pub const KEY: &str = "key-of-the-first-payment";
pub const OTHER_KEY: &str = "key-of-the-second-payment";

pub fn database_in(site: &Site, folder: &str) -> rusqlite::Connection {
    rusqlite::Connection::open(site.path(folder).join("onceward.db")).unwrap()
}

/// Adds a row to an embedded store. It is in no list, and is kept for ever.
pub fn insert_row(database: &rusqlite::Connection, id: [u8; 23], bytes: &[u8]) {
    let slot = [&id[..4], &id[19..]].concat().try_into().unwrap();
    let checksum = crc32fast::hash(&[&id, bytes].concat());
    let values = (i64::from_be_bytes(slot), &id[..], checksum, bytes);
    let insert = "INSERT INTO rows (slot, id, version, checksum, bytes) VALUES (?, ?, -7, ?, ?)";
    database.execute(insert, values).unwrap();
}

/// The id, version, list, due time and checksum of a row.
type RowFacts = (Vec<u8>, i64, Option<i64>, Option<i64>, i64);

/// Each row of an embedded store, with its expiry. The row at the id of zeros is labelled anew.
fn rows_in(site: &Site, folder: &str) -> Vec<(RowFacts, Option<i64>)> {
    let database = database_in(site, folder);
    let select = "SELECT id, version, list, due, checksum, expires FROM rows \
        WHERE id != zeroblob(23) ORDER BY id";
    let mut statement = database.prepare(select).unwrap();
    let rows = statement.query_map([], |row| {
        let facts = (
            row.get(0)?,
            row.get(1)?,
            row.get(2)?,
            row.get(3)?,
            row.get(4)?,
        );
        Ok((facts, row.get(5)?))
    });
    rows.unwrap().map(Result::unwrap).collect()
}

/// Adds rows to every shard and every list. Some are larger than a page of an export, and together
/// they fill more than the two batches that a copy reads ahead.
pub fn add_rows(site: &Site) {
    let database = site.database();
    database.execute_batch("BEGIN").unwrap();
    for number in 0..1500_usize {
        let list = List::ALL[number % List::ALL.len()];
        let mut id = [0xee; 23];
        id[0] = list.kind() as u8;
        id[1..9].copy_from_slice(&number.to_le_bytes());
        let mut bytes = vec![b'x'; if number % 200 == 0 { 3 << 20 } else { 50 }];
        bytes[..2].copy_from_slice(&[1, 0]);
        insert_row(&database, id, &bytes);
        // They are due in the year 2096, so no proxy looks at them.
        let enlist = "UPDATE rows SET list = ?, due = ? WHERE number = last_insert_rowid()";
        let due = 4_000_000_000_000 + number as i64;
        database.execute(enlist, (list as u8, due)).unwrap();
    }
    database.execute_batch("COMMIT").unwrap();
}

/// Compares two embedded stores. A row may have gained as much lifetime as the copies `took`.
fn assert_same_rows(site: &Site, source: &str, copy: &str, took: Duration) {
    let took = took.as_millis() as i64;
    let before = rows_in(site, source);
    let after = rows_in(site, copy);
    assert_eq!(before.len(), after.len());
    for ((facts, expiry), (new_facts, new_expiry)) in before.iter().zip(&after) {
        assert_eq!(facts, new_facts);
        assert_eq!(expiry.is_some(), new_expiry.is_some());
        let gained = new_expiry.unwrap_or_default() - expiry.unwrap_or_default();
        // Each store rounds to milliseconds.
        assert!((-10..took + 10).contains(&gained), "{gained} ms");
    }
}

/// Fills an embedded store with rows of every sort, and checks that the folder `last` has them all
/// after the commands in `moves`. `prepare` runs between the filling and the first of them.
pub fn assert_every_row_survives(moves: &[&str], prepare: impl FnOnce(&Site)) {
    let (site, mut proxy) = start(Store::Embedded, WEBHOOK);
    let first = proxy.pay(KEY).send().ran(201);
    site.lose_answer(&proxy.pay(OTHER_KEY));
    let parked = site.park(&proxy.event(json!({ "id": "evt_1" })));
    proxy.stop();
    add_rows(&site);
    prepare(&site);

    let began = Instant::now();
    for command in moves {
        site.run(command);
    }
    assert_same_rows(&site, "onceward-data", "last", began.elapsed());

    let added = "DELETE FROM rows WHERE version = -7";
    database_in(&site, "last").execute(added, []).unwrap();
    let proxy = site.start(&format!("store.path = 'last'\n{WEBHOOK}"));
    proxy.pay(KEY).send().replays(&first);
    proxy.pay(OTHER_KEY).send().unknown();
    assert_eq!(id_of(&site.wait_for_events("parked", 1)[0]), parked);
    assert_eq!(site.backend.executions(), 3);
}
