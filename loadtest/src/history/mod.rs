//! The history checker: holds what clients were told against what a deployment shows at the end.
//!
//! It trusts no counter of Kupon's, and recounts from the replies. [`check`] is a plain function of a history, the
//! [`Rules`] and a [`State`], with no clock or network, so that a simulation can call it as the load runs do. Only
//! [`State::read`] speaks HTTP.

mod check;
mod record;
mod state;
#[cfg(test)]
mod tests;
mod timeline;

pub use check::{Tally, check, check_limit};
pub use record::{Call, Coupon, Outcome, Request, Rules, Step, Terms, Told};
pub use state::{Applied, Group, Order, READS_AT_ONCE, State, Wallet, read_order};
pub use timeline::{Life, lives};
