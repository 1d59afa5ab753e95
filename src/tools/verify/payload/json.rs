//! Lists the values of a JSON body, and edits one of them.

use std::collections::{BTreeMap, VecDeque};

use serde_json::Value;
use serde_json::value::RawValue;

use crate::request::json::Pointer;

/// This is serde_json's own limit, so no body that counts as JSON is deeper.
const MAX_DEPTH: usize = 128;

/// Values with a longer pointer are not listed. A long name repeats in the pointer of everything
/// below it, so the pointers together could otherwise be far larger than the body.
const MAX_POINTER_BYTES: usize = 256;

const MAX_LEAVES: usize = 10_000;

/// A string or a number in a JSON body.
pub struct Leaf {
    pub pointer: Pointer,
    pub kind: LeafKind,
    /// A string's text without its quotes, or a number's digits.
    pub text: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum LeafKind {
    String,
    Number,
}

/// Whether the body is a JSON object or array.
pub fn is_document(body: &[u8]) -> bool {
    parse_document(body).is_some()
}

fn parse_document(body: &[u8]) -> Option<Value> {
    match serde_json::from_slice(body) {
        Ok(document @ (Value::Object(_) | Value::Array(_))) => Some(document),
        _ => None,
    }
}

/// Whether the pointer names the whole document, and not a value in it.
pub fn is_root(pointer: &Pointer) -> bool {
    pointer.steps.is_empty()
}

/// Lists a body's strings and numbers, the shallowest first. Returns `None` if it is not JSON.
pub fn leaves(body: &[u8]) -> Option<Vec<Leaf>> {
    let document = parse_document(body)?;
    let root = Pointer::root();

    let mut leaves = Vec::new();
    let mut pending = VecDeque::from([(root, &document)]);
    while let Some((pointer, value)) = pending.pop_front() {
        let room = MAX_LEAVES.saturating_sub(leaves.len() + pending.len());
        for (name, child) in children(value).into_iter().take(room) {
            let mut child_pointer = pointer.clone();
            child_pointer.steps.push(name);
            if child_pointer.to_string().len() <= MAX_POINTER_BYTES {
                pending.push_back((child_pointer, child));
            }
        }
        if let Some(leaf) = as_leaf(pointer, value) {
            leaves.push(leaf);
        }
    }
    Some(leaves)
}

/// An object's members by name, or an array's items by index.
fn children(value: &Value) -> Vec<(String, &Value)> {
    match value {
        Value::Object(members) => members
            .iter()
            .map(|(name, member)| (name.clone(), member))
            .collect(),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .map(|(index, item)| (index.to_string(), item))
            .collect(),
        _ => Vec::new(),
    }
}

fn as_leaf(pointer: Pointer, value: &Value) -> Option<Leaf> {
    match value {
        Value::String(text) => Some(Leaf {
            pointer,
            kind: LeafKind::String,
            text: text.clone(),
        }),
        Value::Number(number) => Some(Leaf {
            pointer,
            kind: LeafKind::Number,
            text: number.to_string(),
        }),
        _ => None,
    }
}

/// Sets the value at `pointer` to the JSON text `value`, or removes it if that is `None`.
/// Missing objects on the way are made. Returns `None` if the body has no such place.
///
/// Every other value keeps its spelling, so that no long number loses a digit.
pub fn set(body: &[u8], pointer: &Pointer, value: Option<String>) -> Option<Vec<u8>> {
    let steps = &pointer.steps;
    if steps.len() > MAX_DEPTH {
        return None;
    }
    let document = if body.is_empty() {
        "{}"
    } else {
        str::from_utf8(body).ok()?
    };
    let edited = set_at(document, steps, value)?;
    Some(edited.into_bytes())
}

fn set_at(document: &str, steps: &[String], value: Option<String>) -> Option<String> {
    let Some((step, later_steps)) = steps.split_first() else {
        return value;
    };

    if let Ok(mut items) = serde_json::from_str::<Vec<Box<RawValue>>>(document) {
        let index: usize = step.parse().ok()?;
        let item = items.get_mut(index)?;
        let edited = set_at(item.get(), later_steps, value)?;
        *item = RawValue::from_string(edited).ok()?;
        return serde_json::to_string(&items).ok();
    }

    let mut members: BTreeMap<String, Box<RawValue>> = serde_json::from_str(document).ok()?;
    let old_member = members.remove(step);
    // A removal is complete at the last step, or where the rest of the way does not exist.
    let is_removed = value.is_none() && (later_steps.is_empty() || old_member.is_none());
    if !is_removed {
        let old_text = old_member.as_deref().map_or("{}", RawValue::get);
        let edited = set_at(old_text, later_steps, value)?;
        members.insert(step.clone(), RawValue::from_string(edited).ok()?);
    }
    serde_json::to_string(&members).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edit(body: &str, pointer: &str, value: Option<&str>) -> Option<String> {
        let pointer = Pointer::parse(pointer).unwrap();
        let edited = set(body.as_bytes(), &pointer, value.map(str::to_owned))?;
        Some(String::from_utf8(edited).unwrap())
    }

    #[test]
    fn a_key_replaces_the_one_in_the_body_and_can_be_removed() {
        let key = Some(r#""new""#);
        assert_eq!(
            edit(r#"{"m":{"k":"old"}}"#, "/m/k", key).unwrap(),
            r#"{"m":{"k":"new"}}"#
        );
        assert_eq!(edit("", "/m/a~1b", key).unwrap(), r#"{"m":{"a/b":"new"}}"#);
        assert_eq!(
            edit(r#"{"k":"old","n":1.10}"#, "/k", None).unwrap(),
            r#"{"n":1.10}"#
        );
        assert_eq!(edit("a=1", "/k", key), None);
    }
}
