//! Reads a body that carries its own signature. That signature covers some fields only, so a
//! captured body could be given others that a backend's parser would read in their place. Whatever
//! can be read in two ways is refused.

use std::borrow::Cow;
use std::fmt;

use bytes::Bytes;
use http::HeaderMap;
use serde::de::{self, Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::{Rejection, headers};
use crate::request::form;

/// Far above any real event's, and bounds the work that an unverified body can cause.
const MAX_FIELDS: usize = 1000;
const MAX_BODY_BYTES: usize = 1024 * 1024;

pub const MALFORMED: Rejection = Rejection(
    "The body is not this provider's event. Have it sent as JSON or as a form; \
     SOAP is not supported.",
);
const AMBIGUOUS: Rejection = Rejection(
    "A signed field is repeated or misspelled, so the backend might read another value. \
     Send it once.",
);

/// The members of one JSON object or the fields of a form, repeats included.
#[derive(Default)]
pub struct Fields<'a>(Vec<(String, Field<'a>)>);

enum Field<'a> {
    Json(&'a RawValue),
    Form(String),
}

pub enum Format {
    Json,
    Form,
}

impl<'a> Fields<'a> {
    pub fn of_body(headers: &HeaderMap, body: &'a [u8]) -> Result<(Format, Fields<'a>), Rejection> {
        if body.len() > MAX_BODY_BYTES {
            return Err(Rejection(
                "The body is over 1 MiB, which is more than this provider sends.",
            ));
        }
        let text = str::from_utf8(body).map_err(|_| MALFORMED)?.trim();
        let is_json = text.starts_with('{');
        // One body can be both a JSON object and a form, each telling another story.
        let content_type = headers::only(headers, &["content-type"])?
            .unwrap_or_default()
            .to_ascii_lowercase();
        let other_formats = [
            "multipart",
            "xml",
            if is_json { "urlencoded" } else { "json" },
        ];
        if other_formats
            .iter()
            .any(|format| content_type.contains(format))
        {
            return Err(Rejection(
                "The Content-Type does not fit the body. Have it sent as JSON or as a form.",
            ));
        }
        if is_json {
            Ok((Format::Json, Self::of_json(text)?))
        } else {
            Ok((Format::Form, Self::of_form(text)?))
        }
    }

    pub fn of_json(text: &'a str) -> Result<Fields<'a>, Rejection> {
        serde_json::from_str(text).map_err(|_| MALFORMED)
    }

    fn of_form(text: &str) -> Result<Fields<'a>, Rejection> {
        // Some parsers also split at semicolons.
        let is_plain =
            text.starts_with(|first: char| first.is_ascii_alphabetic()) && !text.contains(';');
        if !is_plain || text.split('&').nth(MAX_FIELDS).is_some() {
            return Err(MALFORMED);
        }
        let mut fields = Vec::new();
        for (name, value) in form::fields(text.as_bytes()) {
            let name = String::from_utf8_lossy(&name).into_owned();
            let value = String::from_utf8_lossy(&value).into_owned();
            fields.push((name, Field::Form(value)));
        }
        Ok(Fields(fields))
    }

    pub fn has(&self, name: &str) -> bool {
        !matches!(self.only(name), Ok(None))
    }

    /// A string, number or boolean as text. It is empty where the field is absent or null.
    pub fn text(&self, name: &str) -> Result<Cow<'_, str>, Rejection> {
        match self.only(name)? {
            None => Ok("".into()),
            Some(Field::Form(text)) => Ok(text.into()),
            Some(Field::Json(json)) => match json.get() {
                "null" => Ok("".into()),
                text if text.starts_with(['"', '{', '[']) => serde_json::from_str(text)
                    .map(Cow::Owned)
                    .map_err(|_| MALFORMED),
                text => Ok(text.into()),
            },
        }
    }

    /// A JSON member, unless it is absent or null.
    pub fn json<T: Deserialize<'a>>(&self, name: &str) -> Result<Option<T>, Rejection> {
        match self.only(name)? {
            None => Ok(None),
            Some(Field::Json(json)) => serde_json::from_str(json.get()).map_err(|_| MALFORMED),
            Some(Field::Form(_)) => Err(MALFORMED),
        }
    }

    /// A form's fields as the members of a JSON object.
    pub fn form_members(&self) -> Map<String, Value> {
        let members = self.0.iter().filter_map(|(name, field)| match field {
            Field::Form(text) => Some((name.clone(), Value::from(text.as_str()))),
            Field::Json(_) => None,
        });
        members.collect()
    }

    fn only(&self, name: &str) -> Result<Option<&Field<'a>>, Rejection> {
        let mut alike = self
            .0
            .iter()
            .filter(|(other, _)| could_be_read_as(other, name));
        match (alike.next(), alike.next()) {
            (None, _) => Ok(None),
            (Some((spelling, field)), None) if spelling == name => Ok(Some(field)),
            _ => Err(AMBIGUOUS),
        }
    }
}

/// Go and .NET ignore the case of a name, PHP rewrites its punctuation, and many parsers take
/// `name[x]` for `name`.
fn could_be_read_as(spelling: &str, name: &str) -> bool {
    fn letters(text: &str) -> impl Iterator<Item = char> {
        text.chars()
            .filter(|c| c.is_alphanumeric())
            .flat_map(char::to_uppercase)
            .flat_map(char::to_lowercase)
    }
    let stem = spelling
        .split(['[', '\0'])
        .find(|part| !part.is_empty())
        .unwrap_or_default();
    letters(spelling).eq(letters(name)) || letters(stem).eq(letters(name))
}

pub fn document(json: Value) -> Bytes {
    json.to_string().into()
}

impl<'a> Deserialize<'a> for Fields<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Fields::default())
    }
}

impl<'a> Visitor<'a> for Fields<'a> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut object: A) -> Result<Self, A::Error> {
        while let Some((name, value)) = object.next_entry()? {
            if self.0.len() == MAX_FIELDS {
                return Err(de::Error::custom("too many members"));
            }
            self.0.push((name, Field::Json(value)));
        }
        Ok(self)
    }
}
