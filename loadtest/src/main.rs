use clap::Parser;
use loadtest::{
    baselines, black_friday, catalog, chaos, compare, deliveries, measure, pricing, recompute, replay, seed, soak,
    targeting, triggers,
};
use std::process::ExitCode;

/// The same as Kupon's, for the baselines' sake.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Load and fault runs against Kupon. Exits non-zero if a check fails.
#[derive(Parser)]
enum Command {
    /// Fill a deployment with a made-up market, through the public import
    Seed(seed::Options),
    /// Send a compressed Black Friday, or recorded requests, then audit and write a report
    BlackFriday(black_friday::Options),
    /// Measure one kind of work on a seeded deployment
    Measure(measure::Options),
    /// Import products and purchases into a seeded deployment, and time the lists and the top sellers
    Catalog(catalog::Options),
    /// Load followers into a seeded deployment, and time events on their way to them. Replaces its fatigue caps
    Triggers(triggers::Options),
    /// Import deliveries, and time searches and incoming events
    Deliveries(deliveries::Options),
    /// Import files into an empty deployment, and check its lists, top sellers and deliveries by plain recomputation
    Recompute(recompute::Options),
    /// Learn from recorded baskets, run demands, and count who then buys from each demand's seller
    Targeting(targeting::Options),
    /// Start Kupon, Redis and PostgreSQL on this host, and send the same traffic to each
    Compare(compare::Options),
    /// Time the pricing rules alone
    Pricing,
    /// Send recorded baskets through a running server, and compare with recorded redemptions
    Replay(replay::Options),
    /// Start a cluster on this host, break it under checkout load, and audit what happened
    Chaos(chaos::processes::Options),
    /// Start Kupon on this host with short retentions, keep a steady load on it, and see what keeps growing
    Soak(soak::Options),
    /// What `compare` starts
    #[command(hide = true)]
    Baseline(baselines::Options),
}

#[tokio::main]
async fn main() -> ExitCode {
    let command = Command::parse();
    let run = async {
        match command {
            Command::Seed(options) => seed::run(options).await,
            Command::BlackFriday(options) => black_friday::run(options).await,
            Command::Measure(options) => measure::run(options).await,
            Command::Catalog(options) => catalog::run(options).await,
            Command::Triggers(options) => triggers::run(options).await,
            Command::Deliveries(options) => deliveries::run(options).await,
            Command::Recompute(options) => recompute::run(options).await,
            Command::Targeting(options) => targeting::run(options).await,
            Command::Compare(options) => compare::run(options).await,
            Command::Pricing => pricing::run(),
            Command::Replay(options) => replay::run(options).await,
            Command::Chaos(options) => chaos::processes::run(options).await,
            Command::Soak(options) => soak::run(options).await,
            Command::Baseline(options) => baselines::run(options).await,
        }
    };
    match loadtest::interrupt::unless_interrupted(run).await {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
