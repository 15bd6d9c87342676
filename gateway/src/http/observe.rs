//! The process's Prometheus recorder.

use metrics_exporter_prometheus::{Matcher, PrometheusBuilder, PrometheusHandle};
use std::sync::LazyLock;

const SECONDS: [f64; 15] =
    [0.00005, 0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5];
const MEMBERS: [f64; 8] = [1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0, 128.0];

/// Metrics recorded before this is first used are dropped.
pub static PROMETHEUS: LazyLock<PrometheusHandle> = LazyLock::new(|| {
    let handle = PrometheusBuilder::new()
        .set_buckets(&SECONDS)
        .and_then(|builder| builder.set_buckets_for_metric(Matcher::Suffix("_members".into()), &MEMBERS))
        .and_then(PrometheusBuilder::install_recorder)
        .expect("no other recorder is installed");
    start_alert_counters();
    handle
});

/// Prometheus sees no rise in a counter that first appears at 1.
fn start_alert_counters() {
    for name in [
        "kupon_actor_failures_total",
        "kupon_cluster_evictions_total",
        "kupon_cluster_failed_calls_total",
        "kupon_doubts_settled_total",
        "kupon_http_connections_refused_total",
    ] {
        metrics::counter!(name).increment(0);
    }
    for cause in ["unavailable", "unknown", "refused"] {
        metrics::counter!("kupon_store_failed_attempts_total", "cause" => cause).increment(0);
    }
}
