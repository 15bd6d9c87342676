//! What each node measures about itself, and the whole cluster's picture put together from that.

use crate::call::{Call, Reply};
use crate::event::EVENTS;
use crate::{Error, Node};
use futures::future::join_all;
use kupon_cluster::{AdminError, Member, Move, ShardId, View};
use kupon_domain::Id;
use kupon_store::{Transaction, Urgency};
use serde::{Deserialize, Serialize};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{cmp::Reverse, collections::HashMap, time::Duration};
use tokio::time::Instant;

pub const SAMPLE_INTERVAL: Duration = Duration::from_secs(1);
const HOT_GROUPS_SHOWN: usize = 10;
pub(crate) const STATUS_PATIENCE: Duration = Duration::from_millis(800);

/// Events a second, averaged over about the last five.
#[derive(Debug, Default)]
pub(crate) struct Meter {
    unsampled: AtomicU64,
    thousandths: AtomicU64,
}

impl Meter {
    pub fn mark(&self) {
        self.unsampled.fetch_add(1, Relaxed);
    }

    pub fn sample(&self) {
        self.thousandths
            .store((self.thousandths.load(Relaxed) * 4 + self.unsampled.swap(0, Relaxed) * 1_000) / 5, Relaxed);
    }

    pub fn per_second(&self) -> f64 {
        self.thousandths.load(Relaxed) as f64 / 1_000.0
    }

    pub fn inherit(&self, per_second: f64) {
        self.thousandths.fetch_add((per_second * 1_000.0) as u64, Relaxed);
    }

    /// Comparable between meters, and quick to show a burst.
    pub fn heat(&self) -> u64 {
        self.thousandths.load(Relaxed) + self.unsampled.load(Relaxed) * 1_000
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct NodeReport {
    pub shards: Vec<ShardReport>,
    pub cache_hits: u64,
    pub cache_misses: u64,
    pub has_lease: bool,
    /// Since this node last read the log of changes to terms and keys to its end.
    pub log_lag: Duration,
    /// Draws a second, from this node's shards.
    pub hot_groups: Vec<(Id, f64)>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ShardReport {
    pub shard: ShardId,
    pub requests_per_second: f64,
    pub wallets: usize,
    pub cache_bytes: usize,
}

pub struct ClusterStatus {
    pub view: View,
    /// By position in the view's members; `None` for a node that did not answer.
    pub reports: Vec<Option<NodeReport>>,
    /// How long a read took and the size of the event log, or why the store did not answer.
    pub store: Result<(Duration, u64), Error>,
    pub hot_groups: Vec<(Id, f64)>,
}

fn hottest(mut groups: Vec<(Id, f64)>) -> Vec<(Id, f64)> {
    groups.retain(|(_, rate)| *rate > 0.0);
    groups.sort_by_key(|(_, rate)| Reverse((rate * 1_000.0) as u64));
    groups.truncate(HOT_GROUPS_SHOWN);
    groups
}

impl Node {
    pub(crate) fn sample_load(&self) {
        self.shards.running().for_each(|shard| shard.requests.sample());
        self.terms.for_each_group(|group| group.draws.sample());
        let report = self.report();
        self.traffic.sample(&report);
        let total = |part: fn(&ShardReport) -> usize| report.shards.iter().map(part).sum::<usize>() as f64;
        metrics::gauge!("kupon_cache_wallets").set(total(|shard| shard.wallets));
        metrics::gauge!("kupon_cache_bytes").set(total(|shard| shard.cache_bytes));
        metrics::counter!("kupon_cache_hits_total").absolute(report.cache_hits);
        metrics::counter!("kupon_cache_misses_total").absolute(report.cache_misses);
        metrics::gauge!("kupon_log_lag_seconds").set(report.log_lag);
        for (name, lag) in [
            ("products", self.catalog.index.lag()),
            ("deliveries", self.deliveries.lag()),
            ("rankings", self.ranking_lag()),
        ] {
            metrics::gauge!("kupon_index_lag_seconds", "index" => name).set(lag.map_or(-1.0, |lag| lag.as_secs_f64()));
        }
    }

    pub(crate) fn report(&self) -> NodeReport {
        let mut groups = Vec::new();
        self.terms.for_each_group(|group| {
            groups.extend((group.draws.heat() > 0).then(|| (group.id.clone(), group.draws.per_second())));
        });
        NodeReport {
            shards: self.shards.running().map(|shard| shard.report()).collect(),
            cache_hits: self.shards.hits.load(Relaxed),
            cache_misses: self.shards.misses.load(Relaxed),
            has_lease: self.cluster.has_lease(),
            log_lag: self.terms.lag(),
            hot_groups: hottest(groups),
        }
    }

    async fn report_of(&self, member: &Member) -> Option<NodeReport> {
        if member.name == self.cluster.name() {
            return Some(self.report());
        }
        match self.call_peer(member, &Call::Report, Instant::now() + STATUS_PATIENCE).await {
            Ok(Reply::Report(report)) => Some(report),
            _ => None,
        }
    }

    /// Answers with the store down too, from the last view.
    pub async fn cluster_status(&self) -> ClusterStatus {
        let started = Instant::now();
        let log_bytes = |transaction: Transaction| async move { EVENTS.bytes(&transaction).await };
        let probe =
            async { Ok((self.store.transact(Urgency::within(STATUS_PATIENCE), log_bytes).await?, started.elapsed())) };
        let (store, view): (Result<_, Error>, _) = tokio::join!(probe, self.cluster.read_view(STATUS_PATIENCE));
        let view = view.unwrap_or_else(|_| View::clone(&self.cluster.view()));
        let reports = join_all(view.members.iter().map(|member| self.report_of(member))).await;
        let mut rates = HashMap::<Id, f64>::new();
        for (group, rate) in reports.iter().flatten().flat_map(|report| &report.hot_groups) {
            *rates.entry(group.clone()).or_default() += rate;
        }
        let store = store.map(|(bytes, took)| (took, bytes));
        ClusterStatus { view, reports, store, hot_groups: hottest(rates.into_iter().collect()) }
    }

    pub async fn rebalance(&self, dry_run: bool) -> Result<Vec<Move>, AdminError> {
        let mut loads = vec![0; self.cluster.shard_count().into()];
        for shard in self.cluster_status().await.reports.iter().flatten().flat_map(|report| &report.shards) {
            loads[shard.shard.index()] = shard.requests_per_second.round() as u64;
        }
        self.cluster.rebalance(&loads, dry_run).await
    }
}
