//! `loadtest soak`: a steady load on a node with short retentions, to see what keeps growing.

use crate::host::{free_address, resident_bytes, spawn, wait_for_http};
use crate::market::{self, User};
use crate::{api::connect, seed, table};
use anyhow::{Result, ensure};
use futures::{TryStreamExt, stream};
use kupon_client::Client;
use serde_json::{Value, json};
use std::path::{Path, PathBuf};
use std::{collections::BTreeMap, time::Duration};
use tokio::{process::Command, time::Instant};

const KEY: &str = "soak-key";
const SAMPLES: u32 = 10;
const PRODUCTS: u64 = 1_000;
/// A visit is a basket and a view; of so many, one also changes a price and places an order.
const VISITS_PER_ORDER: u64 = 5;
const VISITS_AT_ONCE: usize = 64;
/// The kinds of record that an order leaves behind.
const OF_ORDERS: [&str; 5] = ["order", "ledger", "ledger-index", "log sales", "interest"];
/// From the middle of the run to its end. Each round also leaves a type, a job and their like.
const GROWTH_MAX: f64 = 1.15;
const BYTES_PER_ROUND_MAX: u64 = 4_000;

#[derive(clap::Args)]
pub struct Options {
    #[arg(long, default_value = "20m", value_parser = crate::parse_duration)]
    duration: Duration,
    /// How often a new campaign goes to every user. Coupons, logs and views last about as long
    #[arg(long, default_value = "20s", value_parser = crate::parse_duration)]
    round: Duration,
    /// Visits a second
    #[arg(long, default_value_t = 1_000, value_parser = crate::measure::positive_count)]
    rate: u64,
    /// The `kupon` program [default: the one beside this]
    #[arg(long)]
    kupon: Option<PathBuf>,
}

struct Sample {
    memory: u64,
    of_orders: u64,
    others: BTreeMap<String, u64>,
}

async fn visit(api: &Client, (round, users): (u32, u64), number: u64, until: &str) -> Result<()> {
    let (user, product) = (User(number).to_string(), format!("p{}", market::draw(number, round.into(), PRODUCTS)));
    let basket =
        json!({"currency": "TRY", "lines": [{"id": "a", "product_id": product, "seller_id": "s", "total": 50_000}]});
    api.post(&["users", &user, "basket"], &basket).await?;
    let view = json!({"expires_at": until});
    api.put(&["users", &user, "relations", "view", &product], &view).await?;
    if number.is_multiple_of(VISITS_PER_ORDER) {
        let listing =
            json!({"name": product, "currency": "TRY", "price": 1 + market::draw(number, round.into(), users)});
        api.put(&["products", &product], &listing).await?;
        let order = json!({"basket": basket, "coupons": [format!("round-{round}")]});
        api.put(&["users", &user, "orders", &round.to_string()], &order).await?;
    }
    Ok(())
}

async fn run_round(api: &Client, options: &Options, round: u32) -> Result<()> {
    let (id, users) = (format!("round-{round}"), (options.rate as f64 * options.round.as_secs_f64()).ceil() as u64);
    let (started, until) =
        (Instant::now(), &crate::now().plus(2 * options.round + Duration::from_secs(30)).to_string());
    seed::import_types(api, [market::campaign(&id, json!({"group": "soak", "ends_at": until}))]).await?;
    api.import("coupons", seed::audience((0..users).map(|user| (User(user), &id)))).await?;
    let on_time = async |number| {
        tokio::time::sleep_until(started + Duration::from_secs_f64(number as f64 / options.rate as f64)).await;
        visit(api, (round, users), number, until).await
    };
    stream::iter((0..users).map(Ok)).try_for_each_concurrent(VISITS_AT_ONCE, on_time).await
}

/// A backup says how much there is of each kind of record.
async fn sample(kupon: &Path, url: &str, folder: &Path, pid: u32) -> Result<Sample> {
    let (memory, mut backup) = (resident_bytes(pid)?, Command::new(kupon));
    let output =
        backup.args(["backup", "--json", "--url", url, "--key", KEY]).arg(folder.join("backup")).output().await?;
    ensure!(output.status.success(), "kupon backup: {}", String::from_utf8_lossy(&output.stderr));
    let mut others: BTreeMap<String, u64> =
        serde_json::from_value(serde_json::from_slice::<Value>(&output.stdout)?["bytes"].take())?;
    Ok(Sample { memory, of_orders: OF_ORDERS.iter().filter_map(|kind| others.remove(*kind)).sum(), others })
}

/// Says whether memory, and all records but those of orders, stay flat.
pub async fn run(options: Options) -> Result<bool> {
    let (folder, address) = (tempfile::tempdir()?, free_address()?);
    let (kupon, url) = (
        options.kupon.clone().unwrap_or(std::env::current_exe()?.with_file_name("kupon")),
        format!("http://{address}"),
    );
    let (mut serve, log, brief) =
        (Command::new(&kupon), folder.path().join("kupon.log"), humantime::format_duration(options.round).to_string());
    serve.env_clear().args(["serve", "--key", KEY, "--listen", &address.to_string(), "--archive-after", "0s"]);
    serve.args(["--keep-archive", &brief, "--event-log-age", &brief]).arg("--data").arg(folder.path().join("data"));
    let mut node = spawn(&mut serve, &log)?;
    wait_for_http(&mut node, &log, address).await?;
    let (api, mut samples) = (connect(&url, KEY)?, Vec::new());
    api.put(&["groups", "soak"], &json!({"limit": crate::measure::LIMIT})).await?;
    let rounds = (options.duration.div_duration_f64(options.round) as u32).div_ceil(SAMPLES).max(1);
    for nth in 0..SAMPLES {
        for round in nth * rounds..(nth + 1) * rounds {
            run_round(&api, &options, round).await?;
        }
        samples.push(sample(&kupon, &url, folder.path(), node.id().unwrap_or_default()).await?);
    }
    let recount = api.act(&["verify"]).await?;
    println!("{} orders, and {} mismatches in their recount", recount["orders"], recount["mismatch_count"]);
    Ok(report(&samples, rounds) && recount["mismatch_count"] == 0)
}

fn report(samples: &[Sample], rounds_per_sample: u32) -> bool {
    let rows = samples.iter().zip(1..).map(|(it, nth)| {
        let sizes =
            [it.memory, it.of_orders, it.others.values().sum()].map(|bytes| format!("{:.1}", bytes as f64 / 1e6));
        [(nth * rounds_per_sample).to_string()].into_iter().chain(sizes).collect()
    });
    println!("{}", table::plain(["round", "memory, MB", "records of orders, MB", "other records, MB"], rows));
    let (early, late) = samples.split_at(samples.len() / 2 + 1);
    let slack = BYTES_PER_ROUND_MAX * u64::from(rounds_per_sample * SAMPLES / 2);
    // Against the least of the late samples, since what is deleted by the round goes up and down.
    let grows = |size: &dyn Fn(&Sample) -> u64| {
        let (before, after) =
            (early.iter().map(size).max().unwrap_or(0), late[late.len() - 2..].iter().map(size).min().unwrap_or(0));
        after as f64 > before as f64 * GROWTH_MAX + slack as f64
    };
    let kinds =
        late[late.len() - 1].others.keys().filter(|kind| grows(&|it| it.others.get(*kind).copied().unwrap_or(0)));
    let growing = Vec::from_iter(kinds.map(String::as_str).chain(grows(&|it| it.memory).then_some("memory")));
    growing.iter().for_each(|what| println!("Still growing: {what}"));
    growing.is_empty()
}
