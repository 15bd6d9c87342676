//! `loadtest recompute`: imports files into an empty deployment, and holds its product lists, top sellers
//! and deliveries against the rules worked out plainly, without Kupon's index or scores.

mod deliveries;
mod lists;
mod top_sellers;

use crate::api::Target;
use crate::files::{read_csv, read_ndjson};
use anyhow::{Context, Result};
use kupon_client::Client;
use std::path::{Path, PathBuf};
use std::time::Duration;

const DIFFERENCES_SHOWN: usize = 20;
const SETTLINGS_MAX: usize = 30;
/// A list that is further behind than this says so.
const SETTLING_TIME: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("files").required(true).multiple(true).args(["products", "purchases", "deliveries"]))]
pub struct Options {
    #[command(flatten)]
    target: Target,
    /// Products, as CSV with commas and each id once
    #[arg(long, requires = "types")]
    products: Option<PathBuf>,
    /// Coupon types, as NDJSON
    #[arg(long, requires = "products")]
    types: Option<PathBuf>,
    /// Purchases, as CSV with commas and with their categories
    #[arg(long)]
    purchases: Option<PathBuf>,
    /// Delivery events, as CSV with commas. They are imported shuffled, and some twice
    #[arg(long)]
    deliveries: Option<PathBuf>,
}

async fn import(api: &Client, kind: &str, path: &Path) -> Result<()> {
    let rows = api.import(kind, std::fs::read(path).with_context(|| path.display().to_string())?).await?;
    println!("Imported {rows} {kind}");
    Ok(())
}

/// Returns once the list at `path` has all that was written before the call.
async fn settle(api: &Client, path: &[&str]) -> Result<()> {
    for _ in 0..SETTLINGS_MAX {
        tokio::time::sleep(SETTLING_TIME).await;
        if api.get(path).await?["stale"].is_null() {
            return Ok(());
        }
    }
    anyhow::bail!("/v1/{} stays stale", path.join("/"))
}

fn split(list: &Option<String>) -> Vec<&str> {
    list.iter().flat_map(|list| list.split('|')).map(str::trim).filter(|id| !id.is_empty()).collect()
}

/// Says whether all agree.
pub async fn run(Options { target, products, types, purchases, deliveries }: Options) -> Result<bool> {
    let (api, mut differences) = (target.reach().await?, Vec::new());
    if let Some((products, types)) = products.zip(types) {
        import(&api, "coupon-types", &types).await?;
        import(&api, "products", &products).await?;
        differences.extend(lists::check(&api, read_csv(&products)?, read_ndjson(&types)?).await?);
    }
    if let Some(purchases) = purchases {
        import(&api, "purchases", &purchases).await?;
        settle(&api, &["top-sellers"]).await?;
        differences.extend(top_sellers::check(&api, &read_csv(&purchases)?).await?);
    }
    if let Some(deliveries) = deliveries {
        let rows: Vec<deliveries::Row> = read_csv(&deliveries)?;
        println!("Imported {} delivery events", api.import("deliveries", deliveries::shuffled(&rows)).await?);
        settle(&api, &["deliveries"]).await?;
        differences.extend(deliveries::check(&api, &rows).await?);
    }
    differences.iter().take(DIFFERENCES_SHOWN).for_each(|difference| println!("{difference}"));
    println!("{} differences", differences.len());
    Ok(differences.is_empty())
}
