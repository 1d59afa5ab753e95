//! Finds a value by its JSON Pointer, in one pass and without building the document.
//!
//! A [`Pointer`] is parsed once, from the config. `find` then gives the value's text as it was
//! written, so that a number loses no digit.

use std::fmt;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::without_byte_order_mark;

/// A JSON Pointer, as defined in RFC 6901.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pointer {
    /// The member names and array indexes that lead to the value, unescaped.
    pub(crate) steps: Vec<String>,
}

impl Pointer {
    pub fn parse(text: &str) -> Option<Self> {
        if text.is_empty() {
            return Some(Self::root());
        }
        let steps = text.strip_prefix('/')?.split('/').map(unescape).collect();
        Some(Self { steps })
    }

    /// Points to the whole document.
    pub fn root() -> Self {
        Self { steps: Vec::new() }
    }

    /// Points to a member of the document's own object.
    pub fn member(name: &str) -> Self {
        Self {
            steps: vec![name.to_owned()],
        }
    }

    /// Calls `found` with the text of each value at this pointer. There are several if a member on
    /// the way is repeated.
    pub fn find<'a>(
        &self,
        body: &'a [u8],
        mut found: impl FnMut(&'a str),
    ) -> serde_json::Result<()> {
        let mut reader = serde_json::Deserializer::from_slice(without_byte_order_mark(body));
        let search = Search {
            steps: &self.steps,
            found: &mut found,
        };
        search.deserialize(&mut reader)?;
        reader.end()
    }

    /// Collects what [`Pointer::find`] finds.
    pub fn find_all<'a>(&self, body: &'a [u8]) -> serde_json::Result<Vec<&'a str>> {
        let mut texts = Vec::new();
        self.find(body, |text| texts.push(text))?;
        Ok(texts)
    }
}

impl fmt::Display for Pointer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for step in &self.steps {
            write!(f, "/{}", escape(step))?;
        }
        Ok(())
    }
}

fn escape(step: &str) -> String {
    step.replace('~', "~0").replace('/', "~1")
}

fn unescape(step: &str) -> String {
    step.replace("~1", "/").replace("~0", "~")
}

/// Follows the remaining steps into one value, and skips everything else in it.
struct Search<'p, 'a> {
    steps: &'p [String],
    found: &'p mut dyn FnMut(&'a str),
}

impl<'a> Search<'_, 'a> {
    fn one_step_down(&mut self) -> Search<'_, 'a> {
        Search {
            steps: &self.steps[1..],
            found: self.found,
        }
    }
}

impl<'a> DeserializeSeed<'a> for Search<'_, 'a> {
    type Value = ();

    fn deserialize<D: Deserializer<'a>>(self, reader: D) -> Result<(), D::Error> {
        if !self.steps.is_empty() {
            return reader.deserialize_any(self);
        }
        let value = <&RawValue>::deserialize(reader)?;
        (self.found)(value.get());
        Ok(())
    }
}

/// The visitor runs only while at least one step remains.
impl<'a> Visitor<'a> for Search<'_, 'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_map<M: MapAccess<'a>>(mut self, mut members: M) -> Result<(), M::Error> {
        while let Some(is_wanted) = members.next_key_seed(NameEquals(&self.steps[0]))? {
            if is_wanted {
                members.next_value_seed(self.one_step_down())?;
            } else {
                members.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }

    fn visit_seq<S: SeqAccess<'a>>(mut self, mut items: S) -> Result<(), S::Error> {
        let wanted_index = self.steps[0].parse::<usize>().ok();
        for index in 0.. {
            let has_item = if wanted_index == Some(index) {
                items.next_element_seed(self.one_step_down())?.is_some()
            } else {
                items.next_element::<IgnoredAny>()?.is_some()
            };
            if !has_item {
                break;
            }
        }
        Ok(())
    }

    // A pointer that runs into a scalar finds nothing, which is not an error.

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_bool<E>(self, _: bool) -> Result<(), E> {
        Ok(())
    }

    fn visit_i64<E>(self, _: i64) -> Result<(), E> {
        Ok(())
    }

    fn visit_u64<E>(self, _: u64) -> Result<(), E> {
        Ok(())
    }

    fn visit_f64<E>(self, _: f64) -> Result<(), E> {
        Ok(())
    }

    fn visit_str<E>(self, _: &str) -> Result<(), E> {
        Ok(())
    }
}

/// Reads a member's name and says whether it is this one, without copying it.
struct NameEquals<'p>(&'p str);

impl<'a> DeserializeSeed<'a> for NameEquals<'_> {
    type Value = bool;

    fn deserialize<D: Deserializer<'a>>(self, reader: D) -> Result<bool, D::Error> {
        reader.deserialize_bytes(self)
    }
}

impl Visitor<'_> for NameEquals<'_> {
    type Value = bool;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a member's name")
    }

    fn visit_bytes<E>(self, name: &[u8]) -> Result<bool, E> {
        Ok(name == self.0.as_bytes())
    }
}
