//! The rules, with no I/O and no clock: who and what a request is, and what its record then allows.

pub mod answer;
pub mod condition;
pub mod decide;
pub mod dialect;
pub mod encoding;
pub mod fingerprint;
pub mod form;
pub mod headers;
pub mod id;
pub mod json;
pub mod key;
pub mod lookup;
pub mod multipart;
pub mod order;
pub mod path;
pub mod policy;
pub mod problem;
pub mod record;
pub mod seal;
pub mod selector;
pub mod signature;
pub mod text;
pub mod time;
