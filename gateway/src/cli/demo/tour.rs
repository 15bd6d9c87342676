//! What the demo shows in the terminal: a basket being priced, and a race for a first-X coupon.

use super::campaigns::RACE_LIMIT;
use super::market::{Market, VISITOR, basket, items, shopper};
use anstream::println;
use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use kupon_client::Method;
use rand::{SeedableRng, rngs::StdRng};
use serde_json::{Value, json};
use std::time::Instant;

const RACERS: usize = 1_200;
const RACERS_AT_ONCE: usize = 200;

fn lira(amount: &Value) -> String {
    let kurus = amount.as_u64().unwrap_or_default();
    format!("{}.{:02} TL", kurus / 100, kurus % 100)
}

pub async fn show_basket(market: &Market) -> Result<()> {
    let goods = Vec::from_iter(market.shelves().map(|shelf| (&shelf[1], 1)).take(2));
    market.post(&format!("users/{VISITOR}/coupons"), json!({"type": format!("{}-15", goods[0].0.seller_id)})).await?;
    let priced = market.price(VISITOR, &basket(&goods)).await?;
    let applicable = items(&priced["applicable"]);
    println!("\nA basket of shoes, a pen and delivery. {} coupons apply, and the best set is:\n", applicable.len());
    println!("  {:<32}{:>12}", "Subtotal", lira(&priced["subtotal"]));
    for coupon in items(&priced["best"]["coupons"]) {
        let name = applicable.iter().find(|it| it["type"] == coupon["type"]).and_then(|it| it["name"].as_str());
        println!("  {:<32}{:>12}", name.unwrap_or_default(), format!("-{}", lira(&coupon["discount"])));
    }
    println!("  {:<32}{:>12}", "To pay", lira(&priced["best"]["total"]));
    for miss in items(&priced["inapplicable"]) {
        println!("\n  Add {} for {}.", lira(&miss["missing"]), miss["name"]);
    }
    Ok(())
}

pub async fn race(market: &Market) -> Result<()> {
    println!("\n{RACERS} shoppers race for a coupon that is good for the first {RACE_LIMIT} uses:\n");
    let racers = Vec::from_iter((1..=RACERS).map(shopper));
    market
        .import("coupons?type=midnight&name=midnight.csv", format!("user_id\n{VISITOR}\n{}", racers.join("\n")))
        .await?;
    let (mut random, started) = (StdRng::seed_from_u64(2), Instant::now());
    let check_out = |user| {
        let order = json!({"basket": market.random_basket(&mut random), "coupons": ["midnight"]});
        async move { market.attempt(Method::PUT, &format!("users/{user}/orders/race"), order).await }
    };
    let replies: Vec<_> = stream::iter(racers).map(check_out).buffer_unordered(RACERS_AT_ONCE).try_collect().await?;
    let (placed, millis) = (replies.iter().flatten().count(), started.elapsed().as_millis());
    println!("  {placed} orders placed and on disk, {} refused, in {millis} ms.", RACERS - placed);
    let group = market.get("groups/first-1000").await?;
    println!("  The group has used {} of {}.", group["used"], group["limit"]);
    Ok(())
}
