//! `loadtest catalog`: imports products and purchases into a seeded deployment, then times the reads.

mod paths;

use crate::api::{Target, wait_for_items};
use crate::engine::{Kind, Record};
use crate::market::{self, Market};
use crate::measure::{self, BASKET_CONNECTIONS, Pace, Paced, Shoppers, positive_count, report_rate};
use crate::{seed, table};
use anyhow::Result;
use kupon_client::Client;
use serde_json::json;
use std::time::{Duration, Instant};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    market: Market,
    #[arg(long, default_value = "1M", value_parser = positive_count)]
    products: u64,
    #[arg(long, default_value = "2M", value_parser = positive_count)]
    purchases: u64,
    /// Skip the imports, which an earlier run has made
    #[arg(long)]
    reads_only: bool,
    /// Of each kind of read
    #[arg(long, default_value = "10s", value_parser = crate::parse_duration)]
    duration: Duration,
}

/// Fails unless every request succeeds.
pub async fn run(Options { target, market, products, purchases, reads_only, duration }: Options) -> Result<bool> {
    let api = target.reach().await?;
    seed::check(&api, market).await?;
    if !reads_only {
        import(&api, products, purchases).await?;
    }
    let mut rows = Vec::new();
    let mut note = |what: &str, kind, record: Record| {
        let (rate, figures) = (format!("{:.0}", record.served_per_second()), record.of(kind));
        rows.push(vec![what.into(), rate, format!("{:.2}", figures.p50_ms), format!("{:.2}", figures.p99_ms)]);
    };
    for (what, rate, path) in paths::all(products) {
        let pace = Pace { rate, ..Pace::flat_out(duration) };
        note(what, Kind::Other, measure::send_all(&target, BASKET_CONNECTIONS, &mut Paced::reads(pace, path))?);
    }
    let hot = measure::warm(&target, market, Shoppers::hot(market))?;
    let baskets = &mut Paced::baskets(market, hot, Pace::flat_out(duration));
    note("Hot baskets, flat out", Kind::Basket, measure::send_all(&target, BASKET_CONNECTIONS, baskets)?);
    println!("{}", table::plain(["", "a second", "p50 ms", "p99 ms"], rows));
    Ok(true)
}

/// Each import is timed from the start of its upload until a write made after it can be read.
async fn import(api: &Client, products: u64, purchases: u64) -> Result<()> {
    let name = measure::fresh_name("last");
    let (file, started) = (market::products_file(products), Instant::now());
    api.import("products", file).await?;
    let last = json!({"name": name, "currency": "TRY", "price": 1, "seller_id": "seller-0", "categories": [name]});
    api.put(&["products", &name], &last).await?;
    wait_for_items(api, &["coupon-types", &market::type_id(0), "products"], &[("category", &name)], 1).await?;
    report_rate("products were imported", products, started.elapsed());

    let (file, started) = (market::purchases_file(&name, purchases, products, crate::now()), Instant::now());
    api.import("purchases", file).await?;
    let last = json!({"purchases": [{"id": name, "product_id": name, "at": "2020-01-01T00:00:00Z"}]});
    api.post(&["purchases"], &last).await?;
    wait_for_items(api, &["top-sellers"], &[("category", &name)], 1).await?;
    report_rate("purchases were imported", purchases, started.elapsed());
    Ok(())
}
