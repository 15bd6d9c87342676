use crate::wiring::App;
use axum::{Json, extract::State};
use kupon_actors::status::SAMPLE_INTERVAL;
use kupon_actors::traffic::{Latencies, Sample};
use kupon_domain::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

const SAMPLES_PER_STEP: usize = 2;

#[derive(Serialize, ToSchema)]
#[schema(as = Traffic)]
pub struct TrafficReply {
    /// Oldest first.
    items: Vec<TrafficStep>,
    /// Nodes that did not answer, and so are not counted.
    unreachable: Vec<String>,
}

#[derive(Serialize, ToSchema)]
pub struct TrafficStep {
    /// About when it ended.
    at: Timestamp,
    baskets: Timing,
    /// Requests that place one.
    orders: Timing,
    others_per_second: f64,
    /// Of all three kinds, those answered with a 429 or a 5xx.
    failures_per_second: f64,
    /// Null if no wallet was read.
    cache_hit_rate: Option<f64>,
    cached_wallets: usize,
}

/// From a request's head to its reply, inside the node. Up to a fifth too high, and null without requests.
#[derive(Serialize, ToSchema)]
pub struct Timing {
    per_second: f64,
    p50_ms: Option<f64>,
    p99_ms: Option<f64>,
}

fn step(at: Timestamp, samples: &[Sample]) -> TrafficStep {
    let mut sum = Sample::default();
    samples.iter().for_each(|sample| sum.add_counts(sample));
    let rate = |count: u32| f64::from(count) / (SAMPLE_INTERVAL * samples.len() as u32).as_secs_f64();
    let timing = |latencies: &Latencies| {
        let [p50_ms, p99_ms] = [0.5, 0.99].map(|share| Some(latencies.quantile(share)?.as_micros() as f64 / 1_000.0));
        Timing { per_second: rate(latencies.count()), p50_ms, p99_ms }
    };
    let reads = sum.cache_hits + sum.cache_misses;
    TrafficStep {
        at,
        baskets: timing(&sum.baskets),
        orders: timing(&sum.orders),
        others_per_second: rate(sum.others),
        failures_per_second: rate(sum.failures),
        cache_hit_rate: (reads > 0).then(|| sum.cache_hits as f64 / reads as f64),
        cached_wallets: samples[0].cached_wallets,
    }
}

/// The last five minutes of the nodes that are running now, in steps of two seconds.
#[utoipa::path(
    get, path = "/v1/cluster/traffic", tag = "operations",
    responses((status = 200, description = "Rates, latencies and the cache", body = TrafficReply)),
)]
pub async fn get_traffic(State(app): State<App>) -> Json<TrafficReply> {
    let ((samples, unreachable), now) = (app.status.cluster_traffic().await, app.clock.now().millis());
    let end =
        |age: usize| Timestamp::from_millis(now - (age * SAMPLES_PER_STEP) as i64 * SAMPLE_INTERVAL.as_millis() as i64);
    let items = samples.chunks(SAMPLES_PER_STEP).enumerate().rev().map(|(age, samples)| step(end(age), samples));
    Json(TrafficReply { items: items.collect(), unreachable })
}
