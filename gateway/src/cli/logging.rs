//! The process's log.

use anyhow::{Context, Result, ensure};
use std::io::IsTerminal;
use tracing::{Level, level_filters::LevelFilter};
use tracing_subscriber::{EnvFilter, filter::filter_fn, layer::SubscriberExt, util::SubscriberInitExt};

pub fn start(filter: &str, as_json: bool) -> Result<()> {
    // A bare word that is no level would be taken for a module's name, and silence all else.
    let is_clear = |part: &str| part.contains('=') || part.parse::<LevelFilter>().is_ok();
    ensure!(filter.split(',').all(is_clear), "--log: give a level such as info, then any MODULE=LEVEL, with commas");
    let filter = EnvFilter::try_new(filter).context("--log")?;
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr);
    // At the finer levels libraries print headers, URLs and frames, and so keys and secrets.
    let is_safe = filter_fn(|event| *event.level() <= Level::INFO || event.target().starts_with("kupon"));
    if as_json {
        logs.json().finish().with(is_safe).init()
    } else {
        logs.with_ansi(std::io::stderr().is_terminal()).finish().with(is_safe).init()
    }
    Ok(())
}
