//! The process's Prometheus recorder.

use metrics_exporter_prometheus::{Matcher, PrometheusBuilder, PrometheusHandle};
use std::{sync::LazyLock, time::Duration};

const SECONDS: [f64; 15] =
    [0.00005, 0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5];
const MEMBERS: [f64; 8] = [1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0, 128.0];

/// Metrics recorded before this is first used are dropped.
pub static PROMETHEUS: LazyLock<PrometheusHandle> = LazyLock::new(|| {
    PrometheusBuilder::new()
        .set_buckets(&SECONDS)
        .and_then(|builder| builder.set_buckets_for_metric(Matcher::Suffix("_members".into()), &MEMBERS))
        .and_then(PrometheusBuilder::install_recorder)
        .expect("no other recorder is installed")
});

/// The recorder keeps every sample until this folds them into buckets.
pub async fn fold_histograms() {
    loop {
        tokio::time::sleep(Duration::from_millis(250)).await;
        PROMETHEUS.run_upkeep();
    }
}
