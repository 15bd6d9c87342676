//! `loadtest measure`: one kind of work at a time, against a seeded deployment.

mod archive;
mod checkouts;
mod pace;
mod paced;

pub use checkouts::{Checkouts, LIMIT, Service, Stock};
pub use pace::Pace;
pub use paced::{LINES, Paced, Path, Shoppers};

use crate::engine::{self, Record, Script};
use crate::market::{self, Market, User, parse_count};
use crate::{api::Target, seed};
use anyhow::{Result, ensure};
use futures::FutureExt;
use serde_json::json;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

pub const BASKET_CONNECTIONS: usize = 64;
pub const CHECKOUT_CONNECTIONS: usize = 512;
/// For an open loop, where the connections must not be what holds the load back.
pub const OPEN_CONNECTIONS: usize = 8_192;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Work {
    /// Baskets of 5 lines on hot wallets of 20 coupons
    Baskets,
    /// The same from each user with 20 coupons at most once. Restart the nodes first, so that none is hot
    Cold,
    /// Orders on one hot group
    Checkouts,
    /// The same, with the groups of 200 sellers mixed in
    Sellers,
    /// Imports a campaign into existing wallets, beside baskets at --rate
    Issue,
    /// Ends a campaign, beside baskets at --rate. Start the nodes with --archive-after 0s
    Archive,
}

#[derive(clap::Args)]
pub struct Options {
    work: Work,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    market: Market,
    /// Requests a second, in an open loop [default: as many as are answered]
    #[arg(long, value_parser = positive_count, required_if_eq_any([("work", "issue"), ("work", "archive")]))]
    rate: Option<u64>,
    #[arg(long, default_value = "10s", value_parser = crate::parse_duration)]
    duration: Duration,
    /// The most requests in flight [default: 64 baskets, 512 orders, or 8192 with --rate]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    connections: Option<u16>,
    /// The users who send baskets to hot wallets
    #[arg(long, default_value_t = paced::HOT_SHOPPERS, value_parser = positive_count)]
    shoppers: u64,
    /// The orders to prepare coupons for, or the users to issue to
    #[arg(long, default_value = "250k", value_parser = positive_count)]
    count: u64,
    /// The coupons that each of those users has to archive
    #[arg(long, default_value = "1", value_parser = positive_count)]
    each: u64,
}

pub fn positive_count(text: &str) -> Result<u64, String> {
    Some(parse_count(text)?).filter(|&count| count > 0).ok_or_else(|| "must be at least 1".into())
}

/// Names what one run creates.
pub fn fresh_name(what: &str) -> String {
    format!("{what}-{:08x}", rand::random::<u32>())
}

pub fn report_rate(what: &str, count: u64, took: Duration) {
    println!("{count} {what} in {took:.1?}, {:.0} a second", count as f64 / took.as_secs_f64());
}

/// `times` is not empty.
pub fn report_times(what: &str, mut times: Vec<Duration>) {
    times.sort_unstable();
    let [p50, p99, max] = [50, 99, 100].map(|percent| times[(times.len() * percent).div_ceil(100) - 1]);
    println!("{what}: p50 {p50:.1?}, p99 {p99:.1?}, the slowest of {} {max:.1?}", times.len());
}

/// As `engine::run`, from async code.
pub fn send(target: &Target, connections: usize, script: &mut impl Script) -> Result<Record> {
    tokio::task::block_in_place(|| engine::run(target, connections, script))
}

/// Fails unless all succeed, so that no figure counts errors as work.
pub fn send_all(target: &Target, connections: usize, script: &mut impl Script) -> Result<Record> {
    let record = send(target, connections, script)?;
    let (counts, cause) = (record.counts(), record.first_failure.as_deref().unwrap_or_default());
    ensure!(counts.refused + counts.unserved() == 0, "not every request succeeded: {counts}. {cause}");
    Ok(record)
}

/// Makes these shoppers' wallets hot, with one basket from each.
pub fn warm(target: &Target, market: Market, shoppers: Shoppers) -> Result<Shoppers> {
    let (Shoppers::Typical(count) | Shoppers::First(count)) = shoppers;
    send_all(target, BASKET_CONNECTIONS, &mut Paced::baskets(market, shoppers, Pace::count(count))).map(|_| shoppers)
}

/// Sends `baskets` at `rate` for as long as `work` takes.
pub async fn beside<T: Send + 'static>(
    target: &Target,
    rate: f64,
    baskets: impl FnOnce(Pace) -> Paced,
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<(T, Record)> {
    let pace = Pace::steady(rate, Duration::MAX);
    let stop = pace.stop.clone();
    let work = tokio::spawn(work.inspect(move |_| stop.store(true, Relaxed)));
    let record = send(target, OPEN_CONNECTIONS, &mut baskets(pace))?;
    Ok((work.await??, record))
}

/// Gives a new campaign to the first `users` while `baskets` go on. Returns the coupons a second.
pub async fn issue_beside(
    target: &Target,
    users: u64,
    baskets: impl FnOnce(Pace) -> Paced,
    rate: f64,
) -> Result<(f64, Record)> {
    let (api, id) = (target.api()?, fresh_name("gift"));
    seed::import_types(&api, [market::campaign(&id, json!({"min_spend": 1_000_000}))]).await?;
    let file = seed::audience((0..users).map(|user| (User(user), &id)));
    let import = async move {
        let started = Instant::now();
        Ok(api.import("coupons", file).await? as f64 / started.elapsed().as_secs_f64())
    };
    beside(target, rate, baskets, import).await
}

/// Says whether every request succeeded.
pub async fn run(options: Options) -> Result<bool> {
    let Options { work, ref target, market, rate, duration, count, .. } = options;
    let api = target.reach().await?;
    seed::check(&api, market).await?;
    let pace = Pace { rate: rate.map(|rate| rate as f64), ..Pace::flat_out(duration) };
    let connections = |closed| options.connections.map_or(rate.map_or(closed, |_| OPEN_CONNECTIONS), usize::from);
    let (hot, users) = (Shoppers::Typical(options.shoppers.min(market.typical_users())), count.min(market.users()));
    let warm = |shoppers| warm(target, market, shoppers);
    let record = match work {
        Work::Baskets => {
            warm(hot)?;
            send(target, connections(BASKET_CONNECTIONS), &mut Paced::baskets(market, hot, pace))?
        }
        Work::Cold => {
            let (all, pace) =
                (Shoppers::Typical(market.typical_users()), Pace { requests_max: market.typical_users(), ..pace });
            send(target, connections(BASKET_CONNECTIONS), &mut Paced::baskets(market, all, pace))?
        }
        Work::Checkouts | Work::Sellers => {
            let mut stock = Stock::new(&fresh_name("hot"), users, count, work == Work::Sellers);
            stock.issue(&api).await?;
            warm(Shoppers::First(users))?;
            let record = send(target, connections(CHECKOUT_CONNECTIONS), &mut Checkouts::new(&mut stock, pace))?;
            stock.audit(&api).await.map(|()| record)?
        }
        Work::Issue => {
            warm(hot)?;
            let baskets = |pace| Paced::baskets(market, hot, pace);
            let (issued, record) = issue_beside(target, users, baskets, pace.rate.unwrap_or(1.0)).await?;
            println!("Issued {users} coupons, {issued:.0} a second");
            record
        }
        Work::Archive => {
            warm(hot)?;
            let baskets = |pace| Paced::baskets(market, hot, pace);
            let (moved, [calm, record]) = archive::archive_beside(target, (users, options.each), baskets, pace).await?;
            let (coupons, calm_p99) = (users * options.each, calm.of(engine::Kind::Basket).p99_ms);
            println!(
                "Archived {coupons} coupons, {moved:.0} a second. Just before, baskets had a p99 of {calm_p99:.2} ms"
            );
            record
        }
    };
    println!(
        "{:.0} served a second, for {:.1?}\n{}",
        record.served_per_second(),
        record.took,
        crate::table::of_kinds(&record.by_kind())
    );
    record.first_failure.iter().for_each(|cause| println!("The first failure: {cause}"));
    Ok(record.counts().unserved() + record.counts().refused == 0)
}
