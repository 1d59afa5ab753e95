//! The life of a record and of an order: every state, and every transition between them.
//!
//! Nothing here does I/O, reads a clock or imports another module of this crate. The engine loads a
//! row, asks a function here what follows, and writes what it is told to.
//!
//! | File | Question that it answers |
//! |---|---|
//! | [`arrival`] | A request has come. Is it sent, replayed, made to wait or refused? |
//! | [`retry`] | Is a request a retry of this record, another request, or can that not be told? |
//! | [`guard`] | Has it been tried under other credentials, or under earlier rules? |
//! | [`binding`] | An event's id or body is not signed. Which event is it, and may it pass? |
//! | [`variants`] | An event has come in another API version. Is it a copy, or another delivery? |
//! | [`redirect`] | Is it the next hop of a stored redirect? |
//! | [`history`] | Which earlier rules does the store remember? |
//! | [`fleet`] | Which proxies run on the store, and may another join them? |
//! | [`breaker`] | Which server gets it, and is the upstream well enough to spend a key on? |
//! | [`claim`] | What is written before a request is sent, and what if it is not sent after all? |
//! | [`finish`] | The backend has answered, or has not. What does the record become? |
//! | [`save`] | Someone else has written since the claim. Whose record stays? |
//! | [`lookup`] | An outcome is unknown. What does the backend's account of it settle? |
//! | [`backlog`] | Which unknown outcome is looked up next in the background, and when? |
//! | [`verdict`] | What may an operator do? |
//! | [`timeline`] | Which steps of an order or an event are kept for operators? |
//! | [`index`] | Which records does a search for a value or a key lead to? |
//! | [`order`] | Who holds an order, and has it moved? |
//! | [`turn`] | An order is free. Is this checkout or event sent, stopped, skipped or parked? |
//! | [`payments`] | Is an event the twin of a checkout, or for a second payment? |
//! | [`queue`] | Where does an event wait, and what follows a failed delivery? |
//! | [`round`] | Which event of an order is delivered next, and when? |
//! | [`retention`] | How long is a row kept, and in which index? |
//! | [`share`] | A limit is reached. Who may still have some of it? |
//! | [`descriptors`] | How many connections and requests do the file descriptors allow? |
//! | [`clock_jump`] | The wall clock has jumped. Which time may rows expire by? |
//! | [`capacity`] | The store is filling up. What does it stop taking? |
//! | [`marker`] | Does the store still hold all that it was given? |
//! | [`copy`] | May this store be moved or backed up to that one? |
//! | [`switchover`] | A replica of the store is missing. May its primary still be written to? |
//!
//! The other files hold the types that those functions take and return.

pub mod answer;
pub mod arrival;
pub mod backlog;
pub mod binding;
pub mod breaker;
pub mod capacity;
pub mod claim;
pub mod clock_jump;
pub mod copy;
pub mod descriptors;
pub mod details;
pub mod digest;
pub mod finish;
pub mod fleet;
pub mod guard;
pub mod history;
pub mod id;
pub mod index;
pub mod lookup;
pub mod marker;
pub mod order;
pub mod outcome;
pub mod payments;
pub mod policy;
pub mod problem;
pub mod queue;
pub mod record;
pub mod redirect;
pub mod retention;
pub mod retry;
pub mod round;
pub mod save;
pub mod share;
pub mod switchover;
#[cfg(test)]
mod tests;
pub mod time;
pub mod timeline;
pub mod totals;
pub mod trace;
pub mod turn;
pub mod variants;
pub mod verdict;
pub mod version;
pub mod work;
