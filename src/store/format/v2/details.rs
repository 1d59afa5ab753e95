//! A finished record's details in format 2. Every payment pays for these bytes, so usual values are short.

use bytes::Bytes;
use http::Method;
use uuid::Uuid;
use uuid::fmt::Hyphenated;

use super::read::id;
use super::schema;
use super::write::copy;
use crate::rules::details::{ClientTag, Details, OrderName};
use crate::store::format::FormatError;

pub fn write(details: &Details) -> schema::Details {
    let uuid = details.key.as_deref().and_then(pack_uuid);
    let keep = details.keep.iter().cloned();
    let keep = keep.map(|(selector, value)| schema::KeptValue { selector, value });
    let order = details.order.as_ref();
    schema::Details {
        key: if uuid.is_some() {
            None
        } else {
            details.key.clone()
        },
        uuid: uuid.map(copy),
        method: (details.method != Method::POST).then(|| details.method.to_string()),
        path: details.path.clone(),
        client: details.client.map(u64::from_be_bytes),
        keep: keep.collect(),
        order: order.map(|order| copy(order.id.as_bytes())),
        order_name: order.map(|order| order.name.clone()).unwrap_or_default(),
        event_type: details.event_type.clone(),
    }
}

pub fn read(row: schema::Details) -> Result<Details, FormatError> {
    let method = match row.method {
        Some(name) => name.parse().map_err(|_| FormatError::Damaged)?,
        None => Method::POST,
    };
    let order = row.order.map(id).transpose()?.map(|id| OrderName {
        id,
        name: row.order_name,
    });
    let keep = row.keep.into_iter();
    Ok(Details {
        key: row.uuid.map(unpack_uuid).transpose()?.or(row.key),
        method,
        path: row.path,
        client: row.client.map(client),
        keep: keep.map(|kept| (kept.selector, kept.value)).collect(),
        order,
        event_type: row.event_type,
    })
}

pub fn client(stored: u64) -> ClientTag {
    stored.to_be_bytes()
}

/// `None` unless unpacking would give back this very text.
fn pack_uuid(key: &str) -> Option<Uuid> {
    if key.len() != Hyphenated::LENGTH || key.bytes().any(|byte| byte.is_ascii_uppercase()) {
        return None;
    }
    Uuid::try_parse(key).ok()
}

fn unpack_uuid(packed: Bytes) -> Result<String, FormatError> {
    let uuid = Uuid::from_slice(&packed).map_err(|_| FormatError::Damaged)?;
    Ok(uuid.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_packed_only_if_it_comes_back_as_it_was() {
        let uuid = "0b5f6c1e-9d2a-4c3b-8e7f-a1b2c3d4e5f6";
        assert_eq!(unpack_uuid(copy(pack_uuid(uuid).unwrap())).unwrap(), uuid);
        for other in [
            "0B5F6C1E-9D2A-4C3B-8E7F-A1B2C3D4E5F6",
            "0b5f6c1e9-d2a-4c3b-8e7f-a1b2c3d4e5f6",
            "0b5f6c1e-9d2a-4c3b-8e7f-a1b2c3d4e5g6",
            "0b5f6c1e-9d2a-4c3b-8e7f-a1b2c3d4e5f6-",
            "0b5f6c1e-9d2a-4c3b-8e7f-a1b2c3d4e5é",
            "order-1001",
        ] {
            assert_eq!(pack_uuid(other), None, "{other}");
        }
    }
}
