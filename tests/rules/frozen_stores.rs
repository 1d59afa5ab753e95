//! The fixtures of format 2 hold every kind of row and state, and each of their rows can be read.
//!
//! This reads those of the embedded store and PostgreSQL. `tests/fixtures/generate.py` filled Redis
//! by the same steps, and `tests/python/test_stored_data.py` serves from them all.

use std::collections::BTreeSet;
use std::path::Path;

use bytes::Bytes;
use onceward::rules::fleet::Fleet;
use onceward::rules::guard::Guard;
use onceward::rules::history::RuleHistory;
use onceward::rules::id::Id;
use onceward::rules::index::{Archived, Index, Owners};
use onceward::rules::order::Order;
use onceward::rules::record::Record;
use onceward::rules::timeline::Timeline;
use onceward::rules::totals::Totals;
use onceward::rules::variants::Roster;
use onceward::store::format::encryption::Keyring;
use onceward::store::format::{StoreHeader, Stored, decode};

const SECRET: &str = "the-secret-of-the-sealed-fixture-only";

const STATES: [&str; 8] = [
    "released", "barrier", "reserved", "running", "unknown", "queued", "skipped", "done",
];

type Reads = fn(Id, &Bytes, &Keyring) -> bool;

/// Each kind of row that is no record.
const OTHER_KINDS: [(&str, Reads); 11] = [
    ("order", reads::<Order>),
    ("guard", reads::<Guard>),
    ("roster", reads::<Roster>),
    ("rule history", reads::<RuleHistory>),
    ("fleet", reads::<Fleet>),
    ("timeline", reads::<Timeline>),
    ("index", reads::<Index>),
    ("owners", reads::<Owners>),
    ("archived", reads::<Archived>),
    ("totals", reads::<Totals>),
    ("header", reads_as_header),
];

fn reads<T: Stored>(id: Id, row: &Bytes, keyring: &Keyring) -> bool {
    decode::<T>(id, row, keyring).is_ok()
}

fn reads_as_header(id: Id, row: &Bytes, keyring: &Keyring) -> bool {
    id == Id::HEADER && reads::<StoreHeader>(id, row, keyring)
}

fn state_of(record: &Record) -> &'static str {
    match record {
        Record::Released => "released",
        Record::Barrier { .. } => "barrier",
        Record::Reserved { .. } => "reserved",
        Record::Running { .. } => "running",
        Record::Unknown(_) => "unknown",
        Record::Queued(_) => "queued",
        Record::Skipped(_) => "skipped",
        Record::Done(_) => "done",
    }
}

fn kind_of(id: Id, row: &Bytes, keyring: &Keyring) -> &'static str {
    if let Ok(record) = decode::<Record>(id, row, keyring) {
        return state_of(&record);
    }
    let found = OTHER_KINDS
        .iter()
        .find(|(_, reads)| reads(id, row, keyring));
    found.unwrap_or_else(|| panic!("{id} cannot be read")).0
}

/// Reads a copy, since SQLite writes beside a database that it opens.
fn embedded_rows(fixture: &Path) -> Vec<(Id, Bytes)> {
    let folder = tempfile::tempdir().unwrap();
    let copy = folder.path().join("onceward.db");
    std::fs::copy(fixture.join("onceward.db"), &copy).unwrap();
    let database = rusqlite::Connection::open(copy).unwrap();
    let mut select = database.prepare("SELECT id, bytes FROM rows").unwrap();
    let rows = select.query_map([], |row| {
        let id: Vec<u8> = row.get(0)?;
        let bytes: Vec<u8> = row.get(1)?;
        Ok((Id::from_bytes(&id).unwrap(), bytes.into()))
    });
    rows.unwrap().map(Result::unwrap).collect()
}

/// The last two values of each `INSERT` are the id and the bytes. The marker's ids are shorter.
fn postgres_rows(fixture: &Path) -> Vec<(Id, Bytes)> {
    let dump = std::fs::read_to_string(fixture.with_extension("sql")).unwrap();
    let mut rows = Vec::new();
    for insert in dump.lines().filter(|line| line.starts_with("INSERT")) {
        let mut values = insert.split(r"'\x").skip(1).map(|rest| {
            let (digits, _) = rest.split_once('\'').unwrap();
            hex::decode(digits).unwrap()
        });
        if let Some(id) = Id::from_bytes(&values.next().unwrap()) {
            rows.push((id, values.next().unwrap().into()));
        }
    }
    rows
}

fn assert_holds(store: &str, rows_of: fn(&Path) -> Vec<(Id, Bytes)>, expected: &BTreeSet<&str>) {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-2");
    let variants = [
        (store.to_owned(), vec![]),
        (format!("{store}-encrypted"), vec![SECRET.to_owned()]),
    ];
    for (name, secrets) in variants {
        let keyring = Keyring::new(&secrets).unwrap();
        let mut found = BTreeSet::new();
        for folder in ["", "interrupted", "extended"] {
            for (id, row) in rows_of(&fixtures.join(folder).join(&name)) {
                found.insert(kind_of(id, &row, &keyring));
            }
        }
        assert_eq!(&found, expected, "{name}");
    }
}

#[test]
fn the_fixtures_of_format_2_hold_every_kind_of_row_and_state() {
    let mut expected = BTreeSet::from(STATES);
    expected.extend(OTHER_KINDS.map(|(name, _)| name));
    assert_holds("postgres", postgres_rows, &expected);

    // The embedded store serves one proxy, and keeps no list of them.
    expected.remove("fleet");
    assert_holds("embedded", embedded_rows, &expected);
}
