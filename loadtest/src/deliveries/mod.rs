//! `loadtest deliveries`: imports a history of deliveries, then times searches, and events on their way in.

mod parcels;

use crate::api::{Target, post_lines, wait_for_items};
use crate::measure::{self, BASKET_CONNECTIONS, Pace, Paced, positive_count, report_rate, report_times};
use crate::{engine::Kind, table};
use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use kupon_client::Client;
use std::time::{Duration, Instant};
use std::{sync::atomic::AtomicBool, sync::atomic::Ordering::Relaxed};

const DELIVERIES_PER_FILE: u64 = 1_000_000;
const EVENTS_PER_REQUEST: u64 = 1_000;
const REQUESTS_AT_ONCE: usize = 4;
/// So many requests pass between two events of one delivery, by when the first is in the index.
const REQUESTS_PER_STEP: u64 = 50;
const SEARCHES_PER_SECOND: f64 = 100.0;
const PROBE_INTERVAL: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    target: Target,
    #[arg(long, default_value = "10M", value_parser = positive_count)]
    deliveries: u64,
    /// Posted through a source with a schema and a mapping, four for each new delivery
    #[arg(long, default_value = "1M", value_parser = positive_count)]
    events: u64,
    /// Events a second. They are then posted once more, as fast as they are taken
    #[arg(long, default_value = "20000", value_parser = positive_count)]
    rate: u64,
    /// Skip the import, which an earlier run has made
    #[arg(long)]
    no_import: bool,
    /// Of each kind of search
    #[arg(long, default_value = "10s", value_parser = crate::parse_duration)]
    duration: Duration,
}

/// Fails unless every request succeeds, and every delivery is found.
pub async fn run(Options { target, deliveries, events, rate, no_import, duration }: Options) -> Result<bool> {
    let (api, now) = (target.reach().await?, crate::now());
    if !no_import {
        let mut took = Duration::ZERO;
        for first in (0..deliveries).step_by(DELIVERIES_PER_FILE as usize) {
            let (file, started) =
                (parcels::history(first..deliveries.min(first + DELIVERIES_PER_FILE), now), Instant::now());
            api.import("deliveries", file).await?;
            took += started.elapsed();
        }
        report_rate("events were imported", 2 * deliveries, took + probe(&api).await?);
    }
    let (before, mut rows) = (total(&api).await?, Vec::new());
    ensure!(before >= deliveries, "{before} of {deliveries} deliveries are found");
    for (what, path) in parcels::searches(deliveries, now) {
        let reads = &mut Paced::reads(Pace::steady(SEARCHES_PER_SECOND, duration), path);
        let figures = measure::send_all(&target, BASKET_CONNECTIONS, reads)?.of(Kind::Other);
        let times = [figures.p50_ms, figures.p99_ms, figures.max_ms].map(|millis| format!("{millis:.2}"));
        rows.push([what.into()].into_iter().chain(times).collect());
    }
    println!("{}", table::plain([&format!("A page of 50 from {before}"), "p50 ms", "p99 ms", "max ms"], rows));
    for rate in [rate as f64, f64::INFINITY] {
        time_posting(&api, events, rate).await?;
    }
    Ok(true)
}

async fn time_posting(api: &Client, events: u64, rate: f64) -> Result<()> {
    let (before, is_done, mut lags) = (total(api).await?, AtomicBool::new(false), Vec::new());
    let posting = async { post_events(api, events, rate).await.inspect(|_| is_done.store(true, Relaxed)) };
    let probing = async {
        loop {
            let is_last = is_done.load(Relaxed);
            lags.push(probe(api).await?);
            if is_last {
                return anyhow::Ok(());
            }
            tokio::time::sleep(PROBE_INTERVAL).await;
        }
    };
    let (posted, ()) = tokio::try_join!(posting, probing)?;
    let (found, expected) = (total(api).await?, before + posted + lags.len() as u64);
    report_times("Meanwhile, from posting an event to finding it", lags);
    ensure!(found == expected, "{found} deliveries are found instead of {expected}");
    Ok(())
}

async fn total(api: &Client) -> Result<u64> {
    Ok(api.get(&["deliveries"]).await?["total"].as_u64().unwrap_or(0))
}

/// The time from posting a new delivery to finding it.
async fn probe(api: &Client) -> Result<Duration> {
    let (name, started) = (measure::fresh_name("probe"), Instant::now());
    let event = serde_json::json!({"delivery_no": name, "state": "created", "at": crate::now(), "user_id": name});
    post_lines(api, &["delivery-sources", "native", "events"], event.to_string()).await?;
    wait_for_items(api, &["deliveries"], &[("user_id", &name)], 1).await?;
    Ok(started.elapsed())
}

/// Returns the number of deliveries.
async fn post_events(api: &Client, events: u64, rate: f64) -> Result<u64> {
    let (name, now, count) = (&measure::fresh_name("live"), crate::now(), events.div_ceil(parcels::LIVE_STEPS));
    api.put(&["delivery-sources", name], &parcels::source()).await?;
    let firsts = Vec::from_iter((0..count).step_by(EVENTS_PER_REQUEST as usize));
    let steps = firsts
        .chunks(REQUESTS_PER_STEP as usize)
        .flat_map(|firsts| (0..parcels::LIVE_STEPS).map(move |it| (firsts, it)));
    let body = |first: u64, step| {
        (first..count.min(first + EVENTS_PER_REQUEST))
            .map(|number| parcels::live_event(name, number, step, now))
            .collect()
    };
    let bodies: Vec<String> = tokio::task::block_in_place(|| {
        steps.flat_map(|(firsts, step)| firsts.iter().map(move |&first| body(first, step))).collect()
    });
    let (path, started) = (&["delivery-sources", name, "events"], Instant::now());
    let post = async |(body, nth): (String, u64)| {
        tokio::time::sleep_until((started + Duration::from_secs_f64((nth * EVENTS_PER_REQUEST) as f64 / rate)).into())
            .await;
        post_lines(api, path, body).await
    };
    let posts = stream::iter(bodies.into_iter().zip(0..)).map(post).buffer_unordered(REQUESTS_AT_ONCE);
    let accepted = posts.try_fold(0, async |sum, reply| Ok(sum + reply["accepted"].as_u64().unwrap_or(0))).await?;
    report_rate("events were posted", accepted, started.elapsed());
    api.delete(&["delivery-sources", name]).await.map(|()| count)
}
