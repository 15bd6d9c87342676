//! The audit. It trusts no counter of Kupon's: it recounts from what clients were told.

mod timeline;

use super::history::{Action, Outcome};
use super::market::{self, COUPONS, DISCOUNT, USERS};
use super::workload::{SHORT_HOLD_SECONDS, Workload};
use crate::api::Api;
use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use reqwest::Method;
use std::collections::HashMap;
use std::time::{Duration, Instant};
use timeline::{Life, Timeline};

const READS_AT_ONCE: usize = 32;
const PATIENCE: Duration = Duration::from_secs(30);

/// An order with its status at the end; `None` if it was never placed.
type Ending<'a> = (&'a Life, Option<String>);

/// Call once the faults are healed and the load has stopped. Returns the violations.
pub async fn run(workload: &Workload) -> Result<Vec<String>> {
    let (api, mut violations) = (workload.any_node()?, Vec::new());
    if let Err(error) = sell_out(workload, &api).await {
        violations.push(format!("no progress at the end: {error:#}"));
    }
    let history = workload.history.lock().clone();
    let timeline = Timeline::of(&history);
    violations.extend(timeline.violations(&history));
    let endings: Vec<Ending> = stream::iter(timeline.orders.values())
        .map(async |life| Ok::<_, anyhow::Error>((life, status(&api, life).await?)))
        .buffer_unordered(READS_AT_ONCE)
        .try_collect()
        .await?;
    violations.extend(endings.iter().filter_map(|(life, status)| life.contradicts(status.as_deref())));
    violations.extend(check_groups(&api, &endings).await?);
    violations.extend(check_ledger(&api, &endings).await?);
    violations.extend(check_ledger_of_groups(&api).await?);
    let recount = api.call(Method::POST, &["verify"], None).await?;
    violations.extend(recount["mismatches"].as_array().into_iter().flatten().map(|it| format!("kupon verify: {it}")));
    for (_, api) in workload.nodes() {
        violations.extend(check_wallets(&api, &endings).await?);
    }
    Ok(violations)
}

/// Once the short holds have run out, every user asks for every capped coupon.
async fn sell_out(workload: &Workload, api: &Api) -> Result<()> {
    let timeline = Timeline::of(&workload.history.lock());
    let started = Instant::now();
    for life in timeline
        .orders
        .values()
        .filter(|life| life.order.hold_seconds == Some(SHORT_HOLD_SECONDS) && life.may_be_live_at_the_end())
    {
        while status(api, life).await?.as_deref() == Some("held") {
            ensure!(started.elapsed() < PATIENCE, "the hold of order {} does not expire", life.order.id);
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
    let (nodes, started) = (&workload.nodes(), Instant::now());
    let wishes = COUPONS
        .iter()
        .filter(|coupon| coupon.cap.is_some())
        .flat_map(|coupon| (0..USERS).map(|user| (user, coupon.id)));
    let buy = async |(user, coupon): (usize, &'static str)| {
        let ((node, api), order) = (&nodes[user % nodes.len()], workload.new_order(vec![coupon], None));
        while let Outcome::Unknown(cause) = workload.perform(*node, api, user, Action::Place(order.clone())).await {
            ensure!(started.elapsed() < PATIENCE, "{} cannot order {coupon}: {cause}", market::user_id(user));
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Ok(())
    };
    stream::iter(wishes).map(buy).buffer_unordered(READS_AT_ONCE).try_collect().await
}

async fn status(api: &Api, life: &Life) -> Result<Option<String>> {
    let url = api.url(&["users", &market::user_id(life.user), "orders", &life.order.id.to_string()], &[]);
    let reply = api.insist(Method::GET, url, None).await?;
    Ok(reply.json()["status"].as_str().filter(|_| reply.succeeded()).map(Into::into))
}

fn with_coupon<'a>(endings: &'a [Ending], coupon: &'a str, status: &'a str) -> impl Iterator<Item = &'a Life> {
    let matching = endings
        .iter()
        .filter(move |(life, ended)| ended.as_deref() == Some(status) && life.order.coupons.contains(&coupon));
    matching.map(|(life, _)| *life)
}

async fn check_groups(api: &Api, endings: &[Ending<'_>]) -> Result<Vec<String>> {
    let mut violations = Vec::new();
    for (id, cap) in COUPONS.iter().filter_map(|coupon| Some((coupon.id, coupon.cap?))) {
        let [used, held] = ["confirmed", "held"].map(|status| with_coupon(endings, id, status).count() as u64);
        if used + held != cap.uses() {
            violations.push(format!(
                "group {id} has {} live orders after a rush, not exactly {}",
                used + held,
                cap.uses()
            ));
        }
        let group = api.get(&["groups", id]).await?;
        if group["used"] != used || group["held"] != held || group["spent"] != (used + held) * DISCOUNT {
            violations.push(format!("group {id} says {group}, but {used} orders use it and {held} hold it"));
        }
    }
    Ok(violations)
}

async fn check_ledger(api: &Api, endings: &[Ending<'_>]) -> Result<Vec<String>> {
    let mut balances = HashMap::<(String, String), i64>::new();
    for entry in api.list(&["ledger"]).await? {
        let text = |field| entry[field].as_str().unwrap_or_default().to_owned();
        *balances.entry((text("order"), text("type"))).or_default() += entry["amount"].as_i64().unwrap_or(0);
    }
    for coupon in &COUPONS {
        for life in with_coupon(endings, coupon.id, "confirmed") {
            *balances.entry((life.order.id.to_string(), coupon.id.into())).or_default() -= DISCOUNT as i64;
        }
    }
    let unbalanced = balances.into_iter().filter(|(_, excess)| *excess != 0);
    Ok(unbalanced
        .map(|((order, coupon), excess)| format!("the ledger is off by {excess} for {coupon} in order {order}"))
        .collect())
}

async fn check_ledger_of_groups(api: &Api) -> Result<Vec<String>> {
    let mut violations = Vec::new();
    for group in api.list(&["groups"]).await? {
        let entries = api.list_where(&["ledger"], &[("group", group["id"].as_str().unwrap_or_default())]).await?;
        let sum: i64 = entries.iter().filter_map(|entry| entry["amount"].as_i64()).sum();
        if group["spent"] != sum + group["held"].as_i64().unwrap_or(0) * DISCOUNT as i64 {
            violations.push(format!("the ledger has {sum} for the group {group}"));
        }
    }
    Ok(violations)
}

async fn check_wallets(api: &Api, endings: &[Ending<'_>]) -> Result<Vec<String>> {
    let (mut violations, mut claims) = (Vec::new(), HashMap::<(usize, &str), Vec<&str>>::new());
    for coupon in &COUPONS {
        for (order_status, coupon_status) in [("confirmed", "used"), ("held", "held")] {
            with_coupon(endings, coupon.id, order_status)
                .for_each(|life| claims.entry((life.user, coupon.id)).or_default().push(coupon_status));
        }
    }
    for user in 0..USERS {
        let wallet = api.list(&["users", &market::user_id(user), "coupons"]).await?;
        for coupon in &COUPONS {
            let shown: Vec<_> = wallet
                .iter()
                .filter(|item| item["type"] == coupon.id)
                .filter_map(|item| item["status"].as_str())
                .collect();
            let expected = claims.get(&(user, coupon.id)).map_or(&["active"][..], Vec::as_slice);
            if shown != expected {
                violations.push(format!(
                    "user {user}'s {} is {shown:?} in the wallet, but {expected:?} by the orders",
                    coupon.id
                ));
            }
        }
    }
    Ok(violations)
}
