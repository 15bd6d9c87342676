//! The coupon rules as plain functions: no I/O, no async, no clock, no randomness.
//!
//! Callers fetch the state, pass it in with the time, and store what comes back.

pub mod basket;
pub mod cost;
pub mod coupon_type;
mod digest;
pub mod group;
mod id;
mod invalid;
pub mod json;
pub mod limits;
mod money;
pub mod order;
pub mod pricing;
pub mod statistics;
pub mod template;
mod time;
pub mod wallet;

pub use digest::Digest;
pub use id::Id;
pub use invalid::{Invalid, InvalidKind};
pub use money::{Currency, Money, Percent};
pub use time::{Timestamp, is_news, time_zone};
