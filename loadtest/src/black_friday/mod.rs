//! `loadtest black-friday`: a day's load in minutes, or recorded requests, and an audit of what came of it.

mod charts;
mod day;
mod giveaways;
mod page;
mod promotions;
mod recorded;
mod report;
mod shape;

use crate::history::{self, Rules, State};
use crate::market::{Market, parse_count};
use crate::measure::{self, OPEN_CONNECTIONS, positive_count};
use crate::{api::Target, files::check_writable, parse_duration, seed};
use anyhow::{Context, Result, ensure};
use day::Day;
use giveaways::Giveaways;
use promotions::Promotions;
use recorded::Recording;
use report::{Report, Thresholds};
use shape::Shape;
use std::{path::PathBuf, time::Duration};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    target: Target,
    /// The most requests in flight
    #[arg(long, default_value_t = OPEN_CONNECTIONS as u16, value_parser = clap::value_parser!(u16).range(1..))]
    connections: u16,
    /// Where the report goes, with .json and .html added
    #[arg(long, default_value = "black-friday")]
    report: PathBuf,
    #[command(flatten, next_help_heading = "The day")]
    plan: Plan,
    /// Send the requests in this NDJSON file instead of a made-up day
    #[arg(long, help_heading = "Recorded requests", conflicts_with_all = ["coupons", "duration", "peak", "shape", "rush", "bulk", "seed"])]
    recorded: Option<PathBuf>,
    /// How many times faster than they were recorded
    #[arg(long, help_heading = "Recorded requests", default_value_t = 1.0, requires = "recorded", value_parser = positive_number)]
    speed: f64,
    #[command(flatten, next_help_heading = "Thresholds, past which the run fails")]
    thresholds: Thresholds,
}

#[derive(clap::Args)]
struct Plan {
    #[command(flatten)]
    market: Market,
    /// How long the 24 hours take
    #[arg(long, default_value = "4m", value_parser = parse_duration)]
    duration: Duration,
    /// Baskets a second in the busiest hour
    #[arg(long, default_value = "10k", value_parser = positive_count)]
    peak: u64,
    /// A CSV file with each hour from 0 to 23 and its load [default: a typical Black Friday]
    #[arg(long)]
    shape: Option<PathBuf>,
    /// The column of --shape that holds the load [default: the one after `hour`]
    #[arg(long, requires = "shape")]
    column: Option<String>,
    /// The limit of the midnight coupon, for which five times as many shoppers race, or all. Also that of the
    /// coupon to collect, and the stock of the wheel's prize
    #[arg(long, default_value = "1000", value_parser = parse_count)]
    rush: u64,
    /// The users who are issued a campaign from 09:00 on, or all
    #[arg(long, default_value = "1M", value_parser = parse_count)]
    bulk: u64,
    /// Chooses the shoppers and what they do
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

fn positive_number(text: &str) -> Result<f64> {
    text.parse().ok().filter(|number| (1e-3..=1e9).contains(number)).context("give a number from 0.001 up")
}

enum Traffic {
    Day(Shape),
    Recorded(Recording),
}

/// Says whether the audit is clean and no threshold was passed.
pub async fn run(options: Options) -> Result<bool> {
    let Options { target, plan, thresholds, .. } = &options;
    ensure!(options.recorded.is_some() || options.speed == 1.0, "--speed goes with --recorded; a day has --duration");
    let traffic = match (&options.recorded, &plan.shape) {
        (Some(file), _) => Traffic::Recorded(Recording::read(file, options.speed)?),
        (_, Some(file)) => {
            Traffic::Day(Shape::read(file, plan.column.as_deref()).with_context(|| file.display().to_string())?)
        }
        _ => Traffic::Day(Shape::BLACK_FRIDAY),
    };
    let (api, connections) = (target.reach().await?, options.connections.into());
    if matches!(traffic, Traffic::Day(_)) {
        seed::check(&api, plan.market).await?;
    }
    let [json_path, html_path] = ["json", "html"].map(|extension| options.report.with_added_extension(extension));
    check_writable(&json_path).and_then(|()| check_writable(&html_path))?;
    let (record, history, promotions) = match traffic {
        Traffic::Recorded(mut recording) => {
            (measure::send(target, connections, &mut recording)?, recording.history, None)
        }
        Traffic::Day(shape) => {
            let promotions = Promotions::prepare(&api, plan).await?;
            let giveaways = Giveaways::prepare(&api, plan.rush).await?;
            let (bulk, mut day) = (promotions.issue_later(&api), Day::new(plan, shape, &promotions, giveaways));
            let record = measure::send(target, connections, &mut day)?;
            (record, day.history, Some((bulk.await?, promotions, day.giveaways)))
        }
    };
    let lives = history::lives(&history);
    eprintln!("Auditing {} orders; a node that is down gets a minute to come back", lives.len());
    let mut report = Report::new(&record, lives.len(), promotions.as_ref().map(|_| plan.duration));
    let audit = async {
        let coupons = promotions.iter().map(|(_, promotions, _)| promotions.rush(&history)).collect();
        let rules = Rules { coupons, all_users: None };
        let state = State::read(std::slice::from_ref(&api), &lives, &rules).await?;
        let mut violations = history::check(&history, &rules, &state);
        if let Some((bulk, promotions, giveaways)) = promotions {
            report.giveaways = Some(giveaways.audit(&api, &mut violations).await?);
            report.promotions = Some(promotions.audit(&api, &state, bulk, &mut violations).await?);
        }
        anyhow::Ok(violations)
    };
    let violations = audit.await;
    report.conclude(violations, thresholds);
    std::fs::write(&json_path, serde_json::to_vec_pretty(&report)?)?;
    std::fs::write(&html_path, page::render(&report)?)?;
    println!("{report}\nThe report is in {} and {}", html_path.display(), json_path.display());
    Ok(report.passed)
}
