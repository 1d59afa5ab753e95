use super::build::*;
use super::check;
use crate::rules::details::{Details, client_tag};
use crate::rules::record::Record;
use crate::rules::work::{OrderClaim, Summary};

/// The details of a request that keeps its invoice, and works on the order with this name.
fn details(order: &str) -> Details {
    let claim = OrderClaim {
        name: order.into(),
        ..order_claim(None)
    };
    Details::of(&Summary {
        keep: vec![("json:/invoice".into(), "in_1".into())],
        order: Some(claim),
        ..summary()
    })
}

#[test]
fn a_client_is_tagged_by_the_start_of_its_digest() {
    assert_eq!(&client_tag(b"0123456789abcdef"), b"01234567");
}

#[test]
fn an_order_with_no_name_is_left_out() {
    let order = |name| details(name).order.map(|order| order.id);
    check([
        ("named", order("7"), Some(order_id(7))),
        ("nameless", order(""), None),
    ]);
}

#[test]
fn kept_values_and_the_parts_of_an_order_are_indexed() {
    check([
        ("one part", details("7").indexed_values(), vec!["in_1"]),
        (
            "two",
            details("north 7").indexed_values(),
            vec!["in_1", "north", "7"],
        ),
    ]);
}

#[test]
fn a_search_finds_a_record_by_whole_values() {
    let details = details("north 7");
    check([
        ("its key", details.mentions("key"), true),
        ("its order", details.mentions("north 7"), true),
        ("a part of that", details.mentions("north"), true),
        ("a kept value", details.mentions("in_1"), true),
        ("the start of one", details.mentions("in_"), false),
    ]);
}

#[test]
fn a_record_keeps_its_details_once_it_is_done() {
    let key = |record: Record| record.details()?.key.clone();
    check([
        ("running", key(running(request())), Some("key".into())),
        ("done", key(done(None)), Some("key".into())),
        ("released", key(Record::Released), None),
    ]);
}
