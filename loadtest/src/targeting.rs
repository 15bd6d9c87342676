//! `loadtest targeting`: how many of those whom a demand targets go on to buy from its seller.

use crate::{api::Target, files::read_ndjson, measure::fresh_name};
use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use kupon_client::Client;
use kupon_domain::{Id, Timestamp, basket::BasketSpec};
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::{cmp::Reverse, io::Write, path::PathBuf, time::Duration};

/// Of the plain baseline, which counts each line bought from the seller.
const PLAIN_HALF_LIFE_MILLIS: f64 = 90.0 * 24.0 * 3_600_000.0;
const COUPON_AMOUNT: usize = 100;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    target: Target,
    /// NDJSON of `user_id`, `at` and `basket`, for an empty deployment
    #[arg(long)]
    baskets: PathBuf,
    /// The baskets before this instant are learnt, and the rest foretold
    #[arg(long)]
    split: Timestamp,
    /// So many of the most bought
    #[arg(long, default_value_t = 200)]
    sellers: usize,
    /// The percentage of all users that each demand pays for
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u8).range(1..=100))]
    share: u8,
}

#[derive(Deserialize)]
struct Visit {
    user_id: Id,
    at: Timestamp,
    basket: BasketSpec,
}

#[derive(Default)]
struct History {
    users: BTreeSet<Id>,
    /// Moved in time, so that the split falls now.
    purchases: Vec<u8>,
    sellers: BTreeMap<Id, Seller>,
}

#[derive(Default)]
struct Seller {
    lines: u64,
    plain_affinities: BTreeMap<Id, f64>,
    later_buyers: HashSet<Id>,
}

impl History {
    fn of(visits: Vec<Visit>, split: Timestamp) -> Result<Self> {
        let (mut history, now) = (Self::default(), crate::now().millis());
        for (number, Visit { user_id, at, basket }) in visits.into_iter().enumerate() {
            let age = split.millis() - at.millis();
            for line in basket.check().with_context(|| format!("basket {}", number + 1))?.lines {
                let Some((product_id, seller_id)) = line.product_id.zip(line.seller_id) else {
                    continue;
                };
                let seller = history.sellers.entry(seller_id.clone()).or_default();
                if age <= 0 {
                    seller.later_buyers.insert(user_id.clone());
                    continue;
                }
                seller.lines += 1;
                *seller.plain_affinities.entry(user_id.clone()).or_default() +=
                    (-age as f64 / PLAIN_HALF_LIFE_MILLIS).exp2();
                let purchase = json!({
                    "id": format!("{number}-{}", line.id), "product_id": product_id, "categories": line.categories,
                    "at": Timestamp::from_millis(now - age), "user_id": user_id, "seller_id": seller_id, "brand_id": line.brand_id,
                });
                writeln!(history.purchases, "{purchase}")?;
            }
            history.users.insert(user_id);
        }
        Ok(history)
    }
}

/// Returns the id of the type, once its coupons are issued.
async fn run_demand(api: &Client, seller: &Id, coupons: usize) -> Result<String> {
    let terms = json!({"name": "Offer", "currency": "USD", "discount": {"amount": COUPON_AMOUNT}, "ends_at": "2099-01-01T00:00:00Z"});
    let (id, demand) =
        (fresh_name("ask"), json!({"seller_id": seller, "budget": coupons * COUPON_AMOUNT, "terms": terms}));
    api.put(&["demands", &id], &demand).await?;
    api.act(&["demands", &id, "approve"]).await?;
    let demand =
        api.poll(api.url(&["demands", &id], &[]), Duration::MAX, |it: &Value| it["status"] == "issued").await?;
    Ok(demand["type"].as_str().unwrap_or_default().into())
}

pub async fn run(Options { target, baskets, split, sellers, share }: Options) -> Result<bool> {
    let (api, history) = (target.reach().await?, History::of(read_ndjson(&baskets)?, split)?);
    let (size, mut chosen) = (history.users.len() * usize::from(share) / 100, Vec::from_iter(&history.sellers));
    chosen.sort_by_key(|(_, seller)| Reverse(seller.lines));
    chosen.truncate(sellers);
    ensure!(size > 0 && !chosen.is_empty() && !history.purchases.is_empty(), "too few baskets lie before --split");
    println!("Learnt {} purchases", api.import("purchases", history.purchases).await?);
    let demands = stream::iter(&chosen).map(|(id, _)| run_demand(&api, id, size));
    let types: Vec<_> = demands.buffered(4).try_collect().await?;
    let buyers_of: HashMap<_, _> =
        types.iter().map(String::as_str).zip(chosen.iter().map(|(_, it)| &it.later_buyers)).collect();
    let (mut issued, mut hits) = (0, 0);
    for user in &history.users {
        for buyers in api
            .list(&["users", user, "coupons"], &[])
            .await?
            .iter()
            .filter_map(|it| buyers_of.get(it["type"].as_str()?))
        {
            (issued, hits) = (issued + 1, hits + usize::from(buyers.contains(user)));
        }
    }
    let plain_hits = |(_, seller): &(_, &Seller)| {
        let mut users = Vec::from_iter(&seller.plain_affinities);
        users.sort_by(|a, b| b.1.total_cmp(a.1));
        users.iter().take(size).filter(|(user, _)| seller.later_buyers.contains(user)).count()
    };
    let (places, buyers) = (size * chosen.len(), chosen.iter().map(|(_, it)| it.later_buyers.len()).sum());
    let percent = |count: usize, of: usize| 100.0 * count as f64 / of as f64;
    println!("{} sellers, {size} of {} users each; {issued} coupons issued", chosen.len(), history.users.len());
    println!("Bought from the seller after the split:");
    println!("  random                  {:.1}%", percent(buyers, history.users.len() * chosen.len()));
    println!("  plain decayed affinity  {:.1}%", percent(chosen.iter().map(plain_hits).sum(), places));
    println!("  Kupon's targeting       {:.1}%", percent(hits, places));
    Ok(true)
}
