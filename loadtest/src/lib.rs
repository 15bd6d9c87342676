//! Load tests and fault runs, which know Kupon by its HTTP API and its command line. Its code is
//! linked for the baselines and the pricing benchmark.

pub mod api;
pub mod baselines;
pub mod black_friday;
pub mod catalog;
pub mod chaos;
pub mod compare;
pub mod deliveries;
mod engine;
mod files;
pub mod history;
mod host;
pub mod interrupt;
mod market;
pub mod measure;
pub mod pricing;
pub mod recompute;
pub mod replay;
pub mod seed;
pub mod soak;
mod table;
pub mod targeting;
pub mod triggers;

use anyhow::{Result, ensure};
use std::time::Duration;

fn parse_duration(text: &str) -> Result<Duration> {
    let duration = humantime::parse_duration(text)?;
    ensure!((Duration::from_millis(10)..=Duration::from_secs(24 * 3_600)).contains(&duration), "give 10ms to 24h");
    Ok(duration)
}

fn now() -> kupon_domain::Timestamp {
    kupon_domain::Timestamp::from_millis(0).plus(std::time::UNIX_EPOCH.elapsed().unwrap_or_default())
}
