use std::time::Duration;

use http::Method;

use super::build::*;
use super::check;
use crate::rules::digest::RequestDigest;
use crate::rules::id::Id;
use crate::rules::work::{LookupInput, Summary};

#[test]
fn a_request_with_no_key_is_soon_forgotten() {
    let new = |key| Summary::new(key, &Method::POST, "/pay", TTL, CLAIMED);
    let keyed = Summary {
        digest: RequestDigest::default(),
        ..summary()
    };
    let keyless = Summary {
        key: None,
        ttl: Duration::from_secs(300),
        ..keyed.clone()
    };
    check([
        ("a key", new(Some("key".into())), keyed),
        ("no key", new(None), keyless),
    ]);
}

#[test]
fn a_record_that_moves_an_order_lasts_as_long_as_the_order() {
    let long_ttl = Summary {
        ttl: 100 * TTL,
        ..for_order(Some("paid"))
    };
    check([
        ("no order", summary().ttl_after_move(), TTL),
        ("no `to`", for_order(None).ttl_after_move(), TTL),
        (
            "a move",
            for_order(Some("paid")).ttl_after_move(),
            ORDER_RETENTION,
        ),
        ("a longer ttl", long_ttl.ttl_after_move(), 100 * TTL),
    ]);
}

#[test]
fn an_event_with_no_order_has_a_queue_to_itself() {
    let id: Id = "020e74b5e69b8c84ea21c0d8e5bbf54c7e2a46520ff6ea"
        .parse()
        .unwrap();
    let own: Id = "036d77fc4b47f43c055d6e9993071372a7dd7d32edc375"
        .parse()
        .unwrap();
    check([
        (
            "an order",
            waiting_of(for_order(None)).queue_id(id),
            order_id(7),
        ),
        ("no order", waiting().queue_id(id), own),
    ]);
}

#[test]
fn a_lookup_gets_the_value_of_its_own_selector() {
    let input = LookupInput {
        values: vec![
            ("json:/shop".into(), b"north".to_vec()),
            ("json:/order".into(), b"7".to_vec()),
        ],
        ..LookupInput::default()
    };
    check([
        (
            "the first",
            input.value("json:/shop"),
            Some(b"north".to_vec()),
        ),
        (
            "the second",
            input.value("json:/order"),
            Some(b"7".to_vec()),
        ),
        ("another", input.value("json:/card"), None),
    ]);
}
