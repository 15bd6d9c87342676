//! `loadtest compare`: the same traffic against Kupon and the usual designs, on this host.

mod baskets;
mod checkouts;
mod overload;
mod results;
mod rounds;
mod servers;

pub use servers::debian_postgres;

use crate::market::Market;
use crate::measure::fresh_name;
use crate::seed;
use anyhow::{Context, Result, ensure};
use results::Results;
use servers::Servers;
use std::os::unix::fs::PermissionsExt;
use std::{path::PathBuf, time::Duration};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Part {
    Cold,
    /// Hot baskets, and their latency with and without an issue
    Hot,
    Checkouts,
    Overload,
}

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    market: Market,
    /// The length of a round
    #[arg(long, default_value = "2s", value_parser = crate::parse_duration)]
    duration: Duration,
    /// Each figure is the median of so many rounds
    #[arg(long, default_value_t = 9, value_parser = clap::value_parser!(u64).range(1..=99))]
    rounds: u64,
    /// The parts to run [default: all]
    #[arg(long, value_delimiter = ',', conflicts_with = "fdb")]
    only: Vec<Part>,
    /// Compare checkouts on this throwaway FoundationDB instead. The run leaves its keys there
    #[arg(long, value_name = "CLUSTER_FILE")]
    fdb: Option<PathBuf>,
    /// Write the results to this file too
    #[arg(long)]
    json: Option<PathBuf>,
    /// Where the servers keep their data meanwhile. It must be a real disk, or no write waits for one
    #[arg(long, default_value = "/var/tmp")]
    data: PathBuf,
    /// The kupon binary [default: the one beside this program]
    #[arg(long)]
    kupon: Option<PathBuf>,
    #[arg(long, default_value = "redis-server")]
    redis_server: PathBuf,
    /// The folder with initdb and postgres [default: the newest in /usr/lib/postgresql]
    #[arg(long)]
    postgres_bin: Option<PathBuf>,
}

/// Fails on a wrong answer, not on a missed target.
pub async fn run(options: Options) -> Result<bool> {
    ensure!(options.fdb.is_none() || cfg!(feature = "fdb"), "--fdb: build with `--workspace --features fdb`");
    options.json.as_deref().map(crate::files::check_writable).transpose()?;
    // PostgreSQL may run as another user, who has to pass through it.
    let mut folder = tempfile::Builder::new();
    let folder =
        folder.prefix("kupon-compare-").permissions(PermissionsExt::from_mode(0o711)).tempdir_in(&options.data);
    let folder = folder.context("--data")?;
    let servers =
        Servers { options: &options, folder: &folder.path().canonicalize()?, namespace: fresh_name("compare") };
    let mut results = Results::default();
    eprintln!("Loading {} coupons into each design", options.market.coupons);
    if options.fdb.is_some() {
        let kupon = servers.kupon(&[]).await?;
        seed::fill(&kupon.target.api()?, options.market).await?;
        checkouts::on_foundationdb(&servers, &kupon, &mut results).await?;
        kupon.stop().await?;
    } else {
        on_embedded(&servers, &mut results).await?;
    }
    println!("\n{results}");
    if let Some(path) = &options.json {
        std::fs::write(path, serde_json::to_vec_pretty(&results)?)?;
    }
    Ok(true)
}

async fn on_embedded(servers: &Servers<'_>, results: &mut Results) -> Result<()> {
    let (options, redis, postgres) = (servers.options, servers.redis().await?, servers.postgres().await?);
    let runs = |part| options.only.is_empty() || options.only.contains(&part);
    let uncached = servers.kupon(&["--cache", "0"]).await?;
    seed::fill(&uncached.target.api()?, options.market).await?;
    baskets::check_agreement(options, &uncached, [&redis, &postgres]).await?;
    if runs(Part::Cold) {
        baskets::cold(options, &uncached, &postgres, results).await?;
    }
    uncached.stop().await?;

    let (kupon, ceiling) = (servers.kupon(&[]).await?, servers.baseline("ceiling", String::new(), None).await?);
    if runs(Part::Hot) {
        let peak = baskets::hot(options, &kupon, &ceiling, &redis, results).await?;
        baskets::latency(options, &kupon, &ceiling, peak, results).await?;
    }
    if runs(Part::Checkouts) {
        checkouts::against_postgres(options, &kupon, &postgres, results).await?;
    }
    for contender in [kupon, ceiling, redis, postgres] {
        contender.stop().await?;
    }
    if runs(Part::Overload) { overload::run(servers, results).await } else { Ok(()) }
}
