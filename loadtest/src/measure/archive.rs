//! A campaign's coupons on their way to the archive, beside baskets.

use super::{OPEN_CONNECTIONS, Pace, Paced, beside, fresh_name, send};
use crate::api::{Target, connect};
use crate::market::{self, User};
use crate::{engine::Record, seed};
use anyhow::{Result, ensure};
use kupon_client::{Client, Method};
use serde_json::json;
use std::time::{Duration, Instant};

const COUNTER: &str = "kupon_archived_coupons_total";
/// Seldom, since reading the metrics shows in the baskets' latency.
const LOOK_INTERVAL: Duration = Duration::from_secs(1);
const STALL_MAX: Duration = Duration::from_secs(20);
/// What the campaign's end allows for issuing its coupons, and for the store to settle after that.
const ISSUED_PER_SECOND_MIN: u64 = 50_000;
const SETTLING_TIME: Duration = Duration::from_secs(6);

/// A node shows the counter only after its first use.
async fn archived(nodes: &[Client]) -> Result<u64> {
    let mut sum = 0;
    for node in nodes {
        let metrics = node.send(Method::GET, node.raw_url("/metrics")?, "").await?.body;
        let value = |line: &str| line.strip_prefix(COUNTER)?.trim().parse::<u64>().ok();
        sum += str::from_utf8(&metrics)?.lines().find_map(value).unwrap_or(0);
    }
    Ok(sum)
}

/// Between the first and the last look that found the sweep under way, or else over all of it.
async fn coupons_per_second(nodes: &[Client], before: u64, count: u64) -> Result<f64> {
    let mut looks = vec![(0, Instant::now())];
    while let Some(&(moved, at)) = looks.last().filter(|(moved, _)| *moved < count) {
        let advice = "name every node, and start them with --archive-after 0s";
        ensure!(at.elapsed() < STALL_MAX, "{moved} of {count} coupons moved; {advice}");
        tokio::time::sleep(LOOK_INTERVAL).await;
        looks.extend(Some((archived(nodes).await? - before, Instant::now())).filter(|(now, _)| *now > moved));
    }
    let span = if looks.len() >= 4 { &looks[1..looks.len() - 1] } else { &looks };
    let ((first, from), (last, until)) = (span[0], span[span.len() - 1]);
    Ok((last - first) as f64 / (until - from).as_secs_f64())
}

/// Gives `each` coupons that end at one moment to the first `users`. Returns the coupons archived a
/// second, and the baskets before that moment and after it.
pub async fn archive_beside(
    target: &Target,
    (users, each): (u64, u64),
    baskets: impl Fn(Pace) -> Paced,
    quiet: Pace,
) -> Result<(f64, [Record; 2])> {
    let nodes: Vec<_> = target.urls.iter().map(|url| connect(url.as_str(), &target.key)).collect::<Result<_>>()?;
    let (api, ids) = (target.api()?, Vec::from_iter((0..each).map(|_| fresh_name("brief"))));
    let lifetime =
        Duration::from_millis(1_000 * users * each.isqrt() / ISSUED_PER_SECOND_MIN) + SETTLING_TIME + quiet.duration;
    let (end, ends_at, before) = (Instant::now() + lifetime, crate::now().plus(lifetime), archived(&nodes).await?);
    seed::import_types(
        &api,
        ids.iter().map(|id| market::campaign(id, json!({"min_spend": 1_000_000, "ends_at": ends_at}))),
    )
    .await?;
    api.import("coupons", seed::audience((0..users).flat_map(|user| ids.iter().map(move |id| (User(user), id)))))
        .await?;
    ensure!(Instant::now() < end, "the coupons ended before all were issued");
    tokio::time::sleep_until((end - quiet.duration).into()).await;
    let calm = send(target, OPEN_CONNECTIONS, &mut baskets(Pace { duration: end - Instant::now(), ..quiet.clone() }))?;
    let watch = async move { coupons_per_second(&nodes, before, users * each).await };
    let (rate, meanwhile) = beside(target, quiet.rate.unwrap_or(1.0), baskets, watch).await?;
    Ok((rate, [calm, meanwhile]))
}
