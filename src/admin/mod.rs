//! For operators: what is stored and how to settle it, shared by the commands and the admin listener.

mod act;
mod api;
mod browse;
mod listener;
mod view;

pub use self::act::{Action, Instruction, OrderEffect, Refusal};
pub use self::browse::Filter;
pub use self::listener::listen;
pub use self::view::{OrderView, State, View};
use crate::store::Ledger;
use crate::telemetry::Audit;

/// An operator's access to a store.
pub struct Desk<'a, S> {
    pub ledger: &'a Ledger<S>,
    pub audit: &'a Audit,
    pub order_states: &'a [String],
}
