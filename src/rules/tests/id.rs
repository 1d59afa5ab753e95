//! The hashes here were worked out with Python's `hashlib`. They are part of the stored format.

use crate::rules::id::{Hasher, Id, Kind};

const RECORD: &str = "010e74b5e69b8c84ea21c0d8e5bbf54c7e2a46520ff6ea";

#[test]
fn lists_with_the_same_bytes_hash_apart() {
    for (parts, expected) in [
        (&[][..], "e3b0c44298fc1c149afbf4c8996fb924"),
        (&[""], "df3f619804a92fdb4057192dc43dd748"),
        (&["abc"], "3da9865b43fa2ec490f78da9db16acd5"),
        (&["ab", "c"], "60014a36d7b05b0730e42a8b96faa1ff"),
        (&["a", "bc"], "47ea6f805c5b663e33012cd34184e139"),
    ] {
        assert_eq!(hex::encode(Hasher::of(parts)), expected, "{parts:?}");
    }
}

#[test]
fn a_part_may_come_in_pieces() {
    let mut hasher = Hasher::default();
    hasher.count(3).more(b"a").more(b"bc");
    assert_eq!(
        hex::encode(hasher.finish()),
        "3da9865b43fa2ec490f78da9db16acd5"
    );
}

#[test]
fn an_id_names_its_kind_its_key_and_its_owner() {
    for (id, kind, text) in [
        (Id::new(Kind::Record, &[1; 16], ["k"]), Kind::Record, RECORD),
        (
            Id::new(Kind::Record, &[2; 16], ["k"]),
            Kind::Record,
            "010e74b5e69b8c23af455d7502eb17c433d14093748417",
        ),
        (
            Id::new(Kind::Event, &[1; 16], ["k"]),
            Kind::Event,
            "020e74b5e69b8c84ea21c0d8e5bbf54c7e2a46520ff6ea",
        ),
        (
            Id::order(["7"]),
            Kind::Order,
            "03c15dd4e49ac522f54e985cdeda468ed277a825dbc7a6",
        ),
        (
            Id::new(Kind::Guard, &[1; 16], ["k"]),
            Kind::Guard,
            "040e74b5e69b8c84ea21c0d8e5bbf54c7e2a46520ff6ea",
        ),
        (
            Id::RULE_HISTORY,
            Kind::Meta,
            "0000000000000000000000000000000000000000000001",
        ),
        (
            Id::FLEET,
            Kind::Meta,
            "0000000000000000000000000000000000000000000002",
        ),
        (
            Id::TOTALS,
            Kind::History,
            "0500000000000000000000000000000000000000000001",
        ),
        (
            Id::OWNERS,
            Kind::History,
            "0500000000000000000000000000000000000000000002",
        ),
        (
            Id::ACTIONS,
            Kind::History,
            "0500000000000000000000000000000000000000000003",
        ),
        (
            Id::HEADER,
            Kind::Meta,
            "0000000000000000000000000000000000000000000000",
        ),
    ] {
        assert_eq!(id.to_string(), text);
        assert_eq!(format!("{id:?}"), text);
        assert_eq!(hex::encode(id.as_bytes()), text);
        assert_eq!(hex::encode(id.digest()), text[14..]);
        assert_eq!(id.kind(), kind);
        assert_eq!(text.parse(), Ok(id));
    }
}

#[test]
fn a_key_is_found_without_its_owner() {
    assert_eq!(
        hex::encode(Id::prefix(Kind::Record, ["k"])),
        "010e74b5e69b8c"
    );
}

#[test]
fn each_hop_has_its_own_id_under_the_same_key() {
    let first: Id = RECORD.parse().unwrap();
    let second = first.next_hop();
    assert_eq!(
        second.to_string(),
        "010e74b5e69b8cb12fd1811af7282968fbd38b156acb03"
    );
    assert_eq!(
        second.next_hop().to_string(),
        "010e74b5e69b8c0c58a1a8381d15f6aba7b74553c22030"
    );
}

#[test]
fn what_is_not_an_id_is_refused() {
    let too_long = format!("{RECORD}00");
    let unknown_kind = format!("06{}", &RECORD[2..]);
    for text in ["", "order-7", &RECORD[..44], &too_long, &unknown_kind] {
        let error = text.parse::<Id>().unwrap_err();
        assert!(error.to_string().contains("46 hex digits"), "{error}");
    }
}
