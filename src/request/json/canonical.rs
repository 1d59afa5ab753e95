//! Rewrites JSON so that member order, spacing and escapes vanish, while every digit stays.
//!
//! The result is hashed into fingerprints, so it is part of the stored format:
//!
//! | Value | Canonical form |
//! |---|---|
//! | String | `"`, the length as four little-endian bytes, and the unescaped text |
//! | Number or literal | The text as written, and `,` |
//! | Array | `[`, the items with `_` for an ignored one, and `]` |
//! | Object | `{`, the name and value of each member that is not ignored, sorted, and `}` |
//! | Large object | `#`, and the hash of the form above |
//!
//! `fingerprint/format.rs` says how members are sorted, and which objects are large.
//!
//! serde cannot do this in one pass, because it shows a number's text only to a reader that parses
//! each level again.

use smallvec::SmallVec;

use super::members::{self, Member};
use super::tokens::Tokens;
use super::{CanonicalError, Pointer, without_byte_order_mark};
use crate::request::fingerprint::format::name_checksum;

/// The size of the quote and the length that precede a string's text.
const STRING_HEAD_BYTES: usize = 5;

/// Returns the canonical form of `body`, without the values that `ignore` points to.
pub fn canonical(
    body: &[u8],
    ignore: &[&Pointer],
    max_depth: usize,
) -> Result<Vec<u8>, CanonicalError> {
    let text = without_byte_order_mark(body);
    let mut writer = Writer {
        tokens: Tokens::new(text),
        output: Vec::with_capacity(2 * text.len() + 64),
        members: SmallVec::new(),
        depth_left: max_depth,
    };
    writer.value(&Ignored::new(ignore))?;
    if writer.tokens.peek().is_some() {
        return Err(CanonicalError::NotJson);
    }
    Ok(writer.output)
}

/// A recursive-descent parser. Each method reads one kind of value, and appends its canonical form.
struct Writer<'a> {
    tokens: Tokens<'a>,
    output: Vec<u8>,
    /// The members of every object that is still open, outermost first.
    members: SmallVec<[Member; 32]>,
    depth_left: usize,
}

impl Writer<'_> {
    fn value(&mut self, ignored: &Ignored) -> Result<(), CanonicalError> {
        match self.tokens.peek() {
            Some(b'{') => self.object(ignored),
            Some(b'[') => self.array(ignored),
            Some(b'"') => self.string(),
            _ => self.scalar(),
        }
    }

    fn object(&mut self, ignored: &Ignored) -> Result<(), CanonicalError> {
        self.descend(b'{')?;
        let object_start = self.output.len();
        let first_member = self.members.len();
        while !self.tokens.accept(b'}') {
            if self.members.len() > first_member {
                self.tokens.expect(b',')?;
            }
            self.member(ignored)?;
        }
        let members = &mut self.members[first_member..];
        members::finish_object(&mut self.output, object_start, members)?;
        self.members.truncate(first_member);
        self.depth_left += 1;
        Ok(())
    }

    fn member(&mut self, ignored: &Ignored) -> Result<(), CanonicalError> {
        let start = self.output.len();
        self.string()?;
        self.tokens.expect(b':')?;
        let value_start = self.output.len();
        let name = &self.output[start + STRING_HEAD_BYTES..];
        let checksum = name_checksum(name);

        let ignored_below = ignored.below(|step| step.as_bytes() == name);
        self.value(&ignored_below)?;
        if ignored_below.ends_here() {
            // The name stays until the object ends, so that a repetition of it is still noticed.
            self.output.truncate(value_start);
        }
        self.members.push(Member {
            checksum,
            start: start as u32,
            value_start: value_start as u32,
            end: self.output.len() as u32,
        });
        Ok(())
    }

    fn array(&mut self, ignored: &Ignored) -> Result<(), CanonicalError> {
        self.descend(b'[')?;
        self.output.push(b'[');
        let mut index: usize = 0;
        while !self.tokens.accept(b']') {
            if index > 0 {
                self.tokens.expect(b',')?;
            }
            let start = self.output.len();
            let ignored_below = ignored.below(|step| step.parse() == Ok(index));
            self.value(&ignored_below)?;
            if ignored_below.ends_here() {
                // A placeholder stays, so that later items keep their positions.
                self.output.truncate(start);
                self.output.push(b'_');
            }
            index += 1;
        }
        self.output.push(b']');
        self.depth_left += 1;
        Ok(())
    }

    /// Reads the bracket that opens an object or array. The limit on depth protects the stack.
    fn descend(&mut self, bracket: u8) -> Result<(), CanonicalError> {
        if self.depth_left == 0 {
            return Err(CanonicalError::TooDeep);
        }
        self.depth_left -= 1;
        self.tokens.expect(bracket)
    }

    fn string(&mut self) -> Result<(), CanonicalError> {
        let text = self.tokens.string()?;
        let length = text.len() as u32;
        self.output.push(b'"');
        self.output.extend_from_slice(&length.to_le_bytes());
        self.output.extend_from_slice(&text);
        Ok(())
    }

    fn scalar(&mut self) -> Result<(), CanonicalError> {
        let scalar = self.tokens.scalar()?;
        self.output.extend_from_slice(scalar);
        self.output.push(b',');
        Ok(())
    }
}

/// The remaining steps of each ignored pointer that leads to or through the current value.
struct Ignored<'p>(SmallVec<[&'p [String]; 2]>);

impl<'p> Ignored<'p> {
    fn new(pointers: &[&'p Pointer]) -> Self {
        Self(pointers.iter().map(|pointer| &pointer.steps[..]).collect())
    }

    /// Follows the pointers one step down, into a member or item of the current value.
    fn below(&self, leads_to_child: impl Fn(&str) -> bool) -> Self {
        let mut below = SmallVec::new();
        for steps in &self.0 {
            if let Some((step, rest)) = steps.split_first()
                && leads_to_child(step)
            {
                below.push(rest);
            }
        }
        Self(below)
    }

    /// Whether a pointer ends at the current value, which is then ignored as a whole.
    fn ends_here(&self) -> bool {
        self.0.iter().any(|steps| steps.is_empty())
    }
}
