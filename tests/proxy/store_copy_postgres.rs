//! `onceward store copy` to and from PostgreSQL.

use crate::store_copy_support::{KEY, OTHER_KEY, assert_every_row_survives};
use crate::support::*;

#[test]
#[ignore = "needs PostgreSQL"]
fn every_row_survives_a_move_through_postgres() {
    let postgres = PostgresSchema::new();
    let moves = [
        "store copy --to postgres.toml",
        "store copy --config postgres.toml --to last",
    ];
    assert_every_row_survives(&moves, |site| {
        site.write("postgres.toml", postgres.as_store());
        // The move replaces a backup, which has rows that the source lacks.
        site.run("store copy --to postgres.toml --backup");
        postgres.sql(
            r"INSERT INTO rows (id, version, bytes)
            SELECT '\x01'::bytea || substr(sha256(int4send(n)), 1, 22), 1, '\x0100'
            FROM generate_series(1, 1000) n",
        );
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_move_stops_a_running_proxy_and_a_url_takes_the_prefix() {
    let (site, old) = start(Store::Postgres, "");
    let first = old.pay(KEY).send().ran(201);
    let (_hold, _pending) = site.hold(&old.pay(OTHER_KEY));

    let target = PostgresServer::start("");
    let url = format!("{}?sslmode=disable", target.url());
    let printed = site.run(&format!("store copy --to {url}")).stdout;
    assert_mentions(&printed, &[&url, &site.postgres().name]);
    let late = old.pay("key-of-a-late-payment").send();
    late.refused(503, "store_unavailable");
    assert_mentions(&site.refusal_to_start(), &["was moved", "PostgreSQL at"]);

    let new = site.start(&format!("store.url = '{url}'"));
    new.pay(KEY).send().replays(&first);
    assert_eq!(site.list("records list").len(), 1);
    assert_eq!(site.backend.executions(), 2);
}
