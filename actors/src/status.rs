//! What each node measures about itself, and the whole cluster's picture put together from that.

use crate::call::{Calls, Method};
use crate::shard::{ShardReport, Shards};
use crate::traffic::{Sample, Traffic};
use crate::{Error, event::EVENTS, terms::Terms};
use futures::future::{join_all, ready};
use kupon_cluster::{AdminError, Cluster, Failure, Move, Tasks, View};
use kupon_domain::Id;
use kupon_store::{Store, Transaction, Urgency};
use serde::{Deserialize, Serialize};
use std::{cmp::Reverse, collections::HashMap, sync::Arc, sync::atomic::Ordering::Relaxed, time::Duration};
use tokio::time::Instant;

pub const SAMPLE_INTERVAL: Duration = Duration::from_secs(1);
const HOT_GROUPS_SHOWN: usize = 10;
const STATUS_TIMEOUT: Duration = Duration::from_millis(800);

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

pub struct Status {
    pub traffic: Arc<Traffic>,
    store: Store,
    cluster: Cluster,
    reports: Method<(), NodeReport>,
    samples: Method<(), Vec<Sample>>,
}

fn report(cluster: &Cluster, terms: &Terms, shards: &Shards) -> NodeReport {
    let mut groups = Vec::new();
    terms.for_each_group(|group| {
        groups.extend((group.draws.heat() > 0).then(|| (group.id.clone(), group.draws.per_second())));
    });
    NodeReport {
        shards: shards.running().map(|shard| shard.report()).collect(),
        cache_hits: shards.hits.load(Relaxed),
        cache_misses: shards.misses.load(Relaxed),
        has_lease: cluster.has_lease(),
        log_lag: terms.lag(),
        hot_groups: hottest(groups),
    }
}

async fn sample((terms, shards, traffic): (Terms, Shards, Arc<Traffic>)) -> Result<bool, Failure> {
    shards.running().for_each(|shard| shard.requests.sample());
    terms.for_each_group(|group| group.draws.sample());
    let report = report(shards.cluster(), &terms, &shards);
    let total = |part: fn(&ShardReport) -> usize| report.shards.iter().map(part).sum::<usize>();
    traffic.sample(report.cache_hits, report.cache_misses, total(|shard| shard.wallets));
    metrics::gauge!("kupon_cache_wallets").set(total(|shard| shard.wallets) as f64);
    metrics::gauge!("kupon_cache_bytes").set(total(|shard| shard.cache_bytes) as f64);
    metrics::counter!("kupon_cache_hits_total").absolute(report.cache_hits);
    metrics::counter!("kupon_cache_misses_total").absolute(report.cache_misses);
    metrics::gauge!("kupon_log_lag_seconds").set(report.log_lag);
    Ok(false)
}

impl Status {
    pub(crate) fn new(store: &Store, terms: &Terms, calls: &Calls, shards: &Shards, tasks: &Tasks) -> Self {
        let (traffic, terms, shards) = (Arc::<Traffic>::default(), terms.clone(), shards.clone());
        tasks.every("load", SAMPLE_INTERVAL, (terms.clone(), shards.clone(), traffic.clone()), sample);
        let sampled = traffic.clone();
        Self {
            reports: calls.register("report", move |(), _| ready(Ok(report(shards.cluster(), &terms, &shards)))),
            samples: calls.register("traffic", move |(), _| ready(Ok(sampled.samples()))),
            store: store.clone(),
            cluster: calls.cluster.clone(),
            traffic,
        }
    }

    /// Answers with the store down too, from the last view.
    pub async fn of_cluster(&self) -> ClusterStatus {
        let started = Instant::now();
        let log_bytes = |transaction: Transaction| async move { EVENTS.bytes(&transaction).await };
        let probe =
            async { Ok((self.store.transact(Urgency::within(STATUS_TIMEOUT), log_bytes).await?, started.elapsed())) };
        let (store, view): (Result<_, Error>, _) = tokio::join!(probe, self.cluster.read_view(STATUS_TIMEOUT));
        let (view, deadline) =
            (view.unwrap_or_else(|_| View::clone(&self.cluster.view())), Instant::now() + STATUS_TIMEOUT);
        let reports = join_all(view.members.iter().map(|member| self.reports.call(member, (), deadline))).await;
        let (reports, mut rates) = (Vec::from_iter(reports.into_iter().map(Result::ok)), HashMap::<Id, f64>::new());
        for (group, rate) in reports.iter().flatten().flat_map(|report| &report.hot_groups) {
            *rates.entry(group.clone()).or_default() += rate;
        }
        let store = store.map(|(bytes, took)| (took, bytes));
        ClusterStatus { view, reports, store, hot_groups: hottest(rates.into_iter().collect()) }
    }

    /// Newest first, with the nodes that did not answer. Samples pair up by their age, so clocks need not agree.
    pub async fn cluster_traffic(&self) -> (Vec<Sample>, Vec<String>) {
        let (view, deadline) = (self.cluster.view(), Instant::now() + STATUS_TIMEOUT);
        let peers = Vec::from_iter(view.members.iter().filter(|member| member.name != self.cluster.name()));
        let replies = join_all(peers.iter().map(|peer| self.samples.call(peer, (), deadline))).await;
        let (mut sums, mut silent) = (self.traffic.samples(), Vec::new());
        for (peer, reply) in peers.into_iter().zip(replies) {
            let samples = reply.inspect_err(|_| silent.push(peer.name.clone())).unwrap_or_default();
            sums.resize_with(sums.len().max(samples.len()), Sample::default);
            for (sum, sample) in sums.iter_mut().zip(samples) {
                sum.add_counts(&sample);
                sum.cached_wallets += sample.cached_wallets;
            }
        }
        (sums, silent)
    }

    pub async fn rebalance(&self, dry_run: bool) -> Result<Vec<Move>, AdminError> {
        let mut loads = vec![0; self.cluster.shard_count().into()];
        for shard in self.of_cluster().await.reports.iter().flatten().flat_map(|report| &report.shards) {
            loads[shard.shard.index()] = shard.requests_per_second.round() as u64;
        }
        self.cluster.rebalance(&loads, dry_run).await
    }
}
