//! `loadtest triggers`: loads followers into a seeded deployment, and times events on their way to them.

use crate::api::{Target, post_lines, wait_for_items};
use crate::market::{self, Market, User};
use crate::measure::{
    self, OPEN_CONNECTIONS, Pace, Paced, Shoppers, fresh_name, positive_count, report_rate, report_times,
};
use crate::{engine::Kind, seed};
use anyhow::{Result, ensure};
use kupon_client::Client;
use serde_json::{Value, json};
use std::time::{Duration, Instant};

const SMALL_AUDIENCE: u64 = 100;
const LOG_LINES_PER_REQUEST: usize = 20_000;
const STALL_MAX: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    market: Market,
    #[arg(long, default_value = "1M", value_parser = positive_count)]
    followers: u64,
    /// Baskets a second, before and beside each large event
    #[arg(long, default_value = "5000", value_parser = positive_count)]
    rate: u64,
    /// Of the baskets before
    #[arg(long, default_value = "10s", value_parser = crate::parse_duration)]
    duration: Duration,
    /// Of each kind, to a small audience
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u16).range(1..=900))]
    small_events: u16,
}

fn push() -> Value {
    json!({"push": {"title": "New from {name}", "body": "{name} has new things for the season, from 199.90 TRY."}})
}

fn recipe(on: &str, relation: &str, actions: Value) -> Value {
    json!({"on": on, "audience": {"relation": relation}, "variants": [{"name": "a", "actions": actions}]})
}

/// Fails unless each follower got each event once. It replaces the deployment's fatigue caps.
pub async fn run(Options { target, market, followers, rate, duration, small_events }: Options) -> Result<bool> {
    let (api, seller) = (target.reach().await?, fresh_name("seller"));
    seed::check(&api, market).await?;
    load_followers(&api, &seller, followers).await?;
    let cap = json!({"max": 10_000, "per_seconds": 86_400});
    api.put(&["fatigue"], &json!({"user": cap, "sender": cap})).await?;
    seed::import_types(&api, [market::campaign(&seller, json!({"min_spend": 1_000_000}))]).await?;

    let hot = measure::warm(&target, market, Shoppers::hot(market))?;
    let baskets = |pace| Paced::baskets(market, hot, pace);
    let calm =
        measure::send(&target, OPEN_CONNECTIONS, &mut baskets(Pace::steady(rate as f64, duration)))?.of(Kind::Basket);
    println!("Baskets alone: p50 {:.2} ms, p99 {:.2} ms", calm.p50_ms, calm.p99_ms);
    for (what, actions) in
        [("a push", json!([push()])), ("a push and a coupon", json!([push(), {"grant": {"type": seller}}]))]
    {
        let name = fresh_name("news");
        api.put(&["recipes", &name], &recipe(&name, "follow", actions)).await?;
        let (sender, kind, followed) = (api.clone(), name.clone(), seller.clone());
        let fan_out = async move { send_event(&sender, &kind, &followed, Duration::from_millis(100)).await };
        let (took, beside) = measure::beside(&target, rate as f64, baskets, fan_out).await?;
        report_rate(&format!("users got {what}"), followers, took);
        let (figures, unserved) = (beside.of(Kind::Basket), beside.counts().unserved());
        println!(
            "  Baskets meanwhile: p50 {:.2} ms, p99 {:.2} ms, {unserved} unserved",
            figures.p50_ms, figures.p99_ms
        );
        check_sends(&api, &name, followers).await?;
    }
    small_audiences(&api, &seller, small_events.into()).await?;
    Ok(true)
}

async fn load_followers(api: &Client, seller: &str, count: u64) -> Result<()> {
    let rows: String = (0..count).map(|user| format!("{},follow,{seller}\n", User(user))).collect();
    let started = Instant::now();
    api.import("relations", format!("user_id,kind,target\n{rows}")).await?;
    report_rate("relations were imported", count, started.elapsed());

    let rule = json!({"path": format!("/{seller}/{{id}}"), "relation": {"user_id": "{user}", "kind": "view", "target": "{id}"}});
    api.put(&["capture-rules", seller], &rule).await?;
    let line = |number| {
        let (user, product) = (User(market::scatter(number, count)), market::draw(number, 40, 100_000));
        format!(
            "{}\n",
            json!({"method": "GET", "path": format!("/{seller}/p{product}"), "status": 200, "user": user.to_string()})
        )
    };
    let lines: Vec<_> = (0..count.div_ceil(4)).map(line).collect();
    let (started, mut captured) = (Instant::now(), 0);
    for lines in lines.chunks(LOG_LINES_PER_REQUEST) {
        captured += post_lines(api, &["request-log"], lines.concat()).await?["relations"].as_u64().unwrap_or(0);
    }
    report_rate("were captured from a request log", captured, started.elapsed());
    api.delete(&["capture-rules", seller]).await
}

/// Returns the time from sending it until its last user is served.
async fn send_event(api: &Client, kind: &str, target: &str, look_interval: Duration) -> Result<Duration> {
    let (id, started) = (fresh_name("event"), Instant::now());
    let event = json!({"kind": kind, "target": target, "sender": target, "data": {"name": "Ayşe's Boutique"}});
    let (mut progress, mut moved_at) = (api.put(&["events", &id], &event).await?, started);
    while progress["status"] == "running" {
        ensure!(moved_at.elapsed() < STALL_MAX, "the event {id} makes no progress");
        tokio::time::sleep(look_interval).await;
        let earlier = std::mem::replace(&mut progress, api.get(&["events", &id]).await?);
        moved_at = if earlier == progress { moved_at } else { Instant::now() };
    }
    Ok(started.elapsed())
}

async fn check_sends(api: &Client, recipe: &str, expected: u64) -> Result<()> {
    let sends = &api.get(&["recipes", recipe, "results"]).await?["variants"][0]["sends"];
    ensure!(*sends == expected, "{sends} messages were sent instead of {expected}");
    api.delete(&["recipes", recipe]).await
}

async fn small_audiences(api: &Client, seller: &str, events: usize) -> Result<()> {
    let (name, large) = (fresh_name("small"), fresh_name("large"));
    let rows: String = (0..SMALL_AUDIENCE).map(|user| format!("{name}-{user},follow,{name}\n")).collect();
    api.import("relations", format!("user_id,kind,target\n{rows}{name},favorite,{name}\n")).await?;
    for id in [&name, &large] {
        api.put(&["recipes", id], &recipe(id, "follow", json!([push()]))).await?;
    }
    let time_events = async |what: &str| {
        let mut times = Vec::new();
        for _ in 0..events {
            times.push(send_event(api, &name, &name, Duration::from_millis(1)).await?);
        }
        report_times(what, times);
        anyhow::Ok(())
    };
    time_events("An event to 100 users, until the last has it").await?;
    let fan_out = send_event(api, &large, seller, Duration::from_millis(100));
    tokio::try_join!(time_events("The same beside a large event"), fan_out)?;
    check_sends(api, &name, 2 * events as u64 * SMALL_AUDIENCE).await?;
    api.delete(&["recipes", &large]).await?;

    api.put(&["recipes", &name], &recipe("kupon.product.price_dropped", "favorite", json!([push()]))).await?;
    let mut times = Vec::new();
    for drops in 0..=events {
        // So that the drops do not fall in step with the node's looks at its log.
        tokio::time::sleep(Duration::from_millis(market::draw(drops as u64, 41, 50))).await;
        let (product, started) = (json!({"name": "Boots", "currency": "TRY", "price": 9_000 - drops}), Instant::now());
        api.put(&["products", &name], &product).await?;
        wait_for_items(api, &["users", &name, "messages"], &[], drops).await?;
        times.extend((drops > 0).then(|| started.elapsed()));
    }
    report_times("A drop in price, until its message", times);
    check_sends(api, &name, events as u64).await
}
