//! The commit path: a shard's decided change goes to an actor that checks and writes many in one transaction.
//!
//! This is where limits are enforced. A change brings all that its decision rested on, and the transaction leaves it
//! out unless the store still agrees. So safety rests on that transaction alone, never on which actor runs it.

mod batch;
mod change;
mod committer;

pub(crate) use change::Verdict;
pub use change::{Change, Take};
pub(crate) use committer::Committers;
