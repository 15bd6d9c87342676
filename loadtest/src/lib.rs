//! Replays and fault runs. It knows Kupon only by its HTTP API and its command line.

pub mod api;
pub mod chaos;
pub mod replay;
