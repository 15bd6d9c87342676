//! If this, then that: events, the recipes that answer them, and what keeps shoppers from being spammed.

pub mod action;
mod audience;
pub mod capture;
mod definition;
mod event;
mod fatigue;
mod filter;
mod outcome;
pub mod own;
mod profile;
pub mod results;

pub use audience::Who;
pub use definition::{Recipe, RecipeSpec, Variant};
pub use event::{Event, EventSpec};
pub use fatigue::{Fatigue, FatigueLevel};
pub use filter::{Filter, Member, SUPPRESS};
pub use outcome::{Message, Outcome, Skip, Step, Verdict, Withheld};
pub use profile::Profile;
