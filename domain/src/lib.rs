//! The coupon rules as plain functions: no I/O, no async, no clock, no randomness.
//!
//! Callers fetch the state, pass it in with the time, and store what comes back.

pub mod basket;
pub mod catalog;
pub mod cost;
pub mod coupon_type;
pub mod delivery;
pub mod demand;
pub mod erasure;
pub mod group;
mod id;
mod invalid;
pub mod json;
pub mod limits;
mod money;
pub mod order;
pub mod pricing;
pub mod relation;
pub mod statistics;
pub mod template;
mod time;
pub mod trigger;
pub mod wallet;
pub mod webhook;
pub mod wheel;

pub use id::Id;
pub use invalid::{Invalid, InvalidKind};
pub use money::{Currency, Money, Percent};
pub use time::Timestamp;
