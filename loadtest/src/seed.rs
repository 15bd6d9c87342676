//! `loadtest seed`: fills a deployment with the made-up market, through the public import.

use crate::api::Target;
use crate::market::{self, Market, TYPES, TYPICAL_WALLET, User};
use anyhow::{Result, ensure};
use flate2::{Compression, write::GzEncoder};
use indicatif::{ProgressBar, ProgressStyle};
use kupon_client::Client;
use serde_json::Value;
use std::io::{BufWriter, Write};
use std::time::{Duration, Instant};

/// The server stores a file until it is loaded, so a large market goes in many.
const USERS_PER_FILE: u64 = 250_000;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    market: Market,
}

pub async fn run(Options { target, market }: Options) -> Result<bool> {
    let took = fill(&target.reach().await?, market).await?;
    let (coupons, users, rate) = (market.coupons, market.users(), market.coupons as f64 / took.as_secs_f64());
    println!("Seeded {coupons} coupons of {TYPES} types for {users} users in {took:.1?}, {rate:.0} a second");
    Ok(true)
}

/// Running it again gives nobody a second coupon.
pub async fn fill(api: &Client, market: Market) -> Result<Duration> {
    let started = Instant::now();
    import_types(api, (0..TYPES).map(market::terms)).await?;
    let style = ProgressStyle::with_template("{wide_bar} {human_pos} of {human_len} coupons, {eta} left")?;
    let bar = ProgressBar::new(market.coupons).with_style(style);
    let endings: Vec<_> = (0..TYPES).map(|number| format!(",{}\n", market::type_id(number))).collect();
    for first in (0..market.users()).step_by(USERS_PER_FILE as usize) {
        let users = first..market.users().min(first + USERS_PER_FILE);
        let mut file = BufWriter::with_capacity(1 << 16, GzEncoder::new(Vec::new(), Compression::fast()));
        file.write_all(b"user_id,type\n")?;
        for user in users.clone().map(User) {
            let id = user.to_string();
            for number in user.wallet() {
                file.write_all(id.as_bytes())?;
                file.write_all(endings[number as usize].as_bytes())?;
            }
        }
        let rows = api.import("coupons", file.into_inner()?.finish()?).await?;
        ensure!(rows == (users.end - first) * TYPICAL_WALLET, "the server counted {rows} rows for the users {users:?}");
        bar.inc(rows);
    }
    bar.finish_and_clear();
    Ok(started.elapsed())
}

pub async fn import_types(api: &Client, types: impl IntoIterator<Item = Value>) -> Result<u64> {
    api.import("coupon-types", types.into_iter().map(|terms| format!("{terms}\n")).collect::<String>()).await
}

/// A file for the import of coupons.
pub fn audience<T: std::fmt::Display>(coupons: impl IntoIterator<Item = (User, T)>) -> Vec<u8> {
    let mut file = b"user_id,type\n".to_vec();
    coupons.into_iter().for_each(|(user, type_id)| _ = writeln!(file, "{user},{type_id}"));
    file
}

/// Refuses a deployment that lacks the market, where every basket would find an empty wallet and be quick.
pub async fn check(api: &Client, market: Market) -> Result<()> {
    let last = User(market.users() - 1);
    let coupons = api.list(&["users", &last.to_string(), "coupons"], &[]).await?;
    ensure!(
        coupons.len() as u64 >= last.wallet_size(),
        "the deployment does not hold a market of {0} coupons; run `loadtest seed --coupons {0}`, or name its size",
        market.coupons
    );
    Ok(())
}
