//! The rules as tables, one file for each. `scripts/mutants` checks that they miss nothing.
//!
//! A row holds a name, what the rules make of a state and an input, and the expected result.

mod answer;
mod arrival;
mod backlog;
mod binding;
mod breaker;
mod build;
mod build_names;
mod capacity;
mod claim;
mod clock_jump;
mod copy;
mod descriptors;
mod details;
mod digest;
mod erase;
mod finish;
mod fleet;
mod guard;
mod history;
mod id;
mod index;
mod lookup;
mod marker;
mod order;
mod order_release;
mod outcome;
mod payments;
mod problem;
mod queue;
mod record;
mod redirect;
mod retention;
mod retry;
mod round;
mod save;
mod share;
mod switchover;
mod time;
mod timeline;
mod turn;
mod unclear;
mod variants;
mod verdict;
mod version;
mod work;

use std::fmt::Debug;

/// Checks rows of a name, a result and the expected result. It reports every row that fails.
#[track_caller]
fn check<T: Debug + PartialEq>(rows: impl IntoIterator<Item = (&'static str, T, T)>) {
    let mut report = String::new();
    for (name, actual, expected) in rows {
        if actual != expected {
            report += &format!("\n{name}\n    expected {expected:?}\n    got      {actual:?}");
        }
    }
    assert!(report.is_empty(), "{report}");
}
