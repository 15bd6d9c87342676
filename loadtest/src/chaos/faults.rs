//! Each fault from its start to a healed, settled cluster.

use super::{PRIMARY_ZONE, Plan, Rig, market, node_name, workload::Workload, zone_of};
use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use kupon_client::Client;
use rand::prelude::*;
use serde_json::{Value, json};
use std::ops::Range;
use std::time::{Duration, Instant};
use tokio::time::sleep;

/// Enough users that hardly a shard of 64 goes without one.
const PROBES: usize = 300;
const SETTLE_TIMEOUT: Duration = Duration::from_secs(90);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Fault {
    /// kill -9 a node, and start it again
    Kill,
    /// SIGSTOP a node past its lease
    Pause,
    /// Cut a node off from the other nodes
    CutPeers,
    /// Cut a node off from the store
    CutStore,
    /// Kill every process of the store, and start them again
    StoreRestart,
    /// Drain and undrain a node, move a shard, and rebalance
    Drain,
    /// SIGTERM a node, and start it again
    Rejoin,
    /// Kill the store and the nodes in the primary region
    RegionLoss,
}

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        clap::ValueEnum::to_possible_value(self).map_or(Ok(()), |value| f.pad(value.get_name()))
    }
}

#[derive(Debug)]
pub struct Episode {
    pub fault: Fault,
    /// Until every shard took a write again: from the fault where the cluster can go on without
    /// what broke, else from the healing. `None` where nothing should be interrupted.
    pub recovery: Option<Duration>,
    /// The requests sent in this span count as this fault's.
    pub span: Range<Duration>,
}

impl std::fmt::Display for Episode {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:<14}", self.fault)?;
        self.recovery.map_or(Ok(()), |recovery| write!(f, "serving again after {recovery:.1?}"))
    }
}

struct Scene<'a> {
    rig: &'a mut dyn Rig,
    workload: &'a Workload,
    victim: usize,
    /// A node that the fault spares.
    witness: Client,
    /// How long a fault lasts that the cluster cannot mend by itself.
    duration: Duration,
    began: Instant,
}

pub async fn inject(
    fault: Fault,
    rig: &mut dyn Rig,
    workload: &Workload,
    plan: &Plan,
    rng: &mut StdRng,
) -> Result<Episode> {
    let status = workload.any_node()?.get(&["cluster"]).await?;
    let owns_shards =
        |&node: &usize| nodes_of(&status).any(|entry| entry["name"] == node_name(node) && entry["shards"] != 0);
    let victim = (0..plan.nodes).filter(owns_shards).choose(rng).context("no node owns a shard")?;
    let is_spared =
        |node: usize| if fault == Fault::RegionLoss { zone_of(node) != PRIMARY_ZONE } else { node != victim };
    let (_, witness) = workload.nodes().into_iter().find(|(node, _)| is_spared(*node)).context("no other node")?;
    let (duration, start) = (plan.lease.mul_f64(rng.random_range(0.7..1.6)), workload.now());
    let mut scene = Scene { rig, workload, victim, witness, duration, began: Instant::now() };
    let recovery = match fault {
        Fault::Kill => Some(scene.kill().await?),
        Fault::Pause => Some(scene.isolate(|rig, node, is_on| rig.pause(node, is_on)).await?),
        Fault::CutStore => Some(scene.isolate(|rig, node, is_on| rig.cut_from_store(node, is_on)).await?),
        Fault::CutPeers => Some(scene.cut_peers().await?),
        Fault::StoreRestart => Some(scene.restart_store().await?),
        Fault::RegionLoss => Some(scene.lose_region(plan.nodes).await?),
        Fault::Drain => scene.drain(plan.nodes).await.map(|()| None)?,
        Fault::Rejoin => scene.rejoin().await.map(|()| None)?,
    };
    wait_until_settled(workload, plan.nodes).await?;
    for (node, api) in workload.nodes() {
        probe(&api, node..node + 10).await?;
    }
    sleep(plan.lease / 4).await;
    let end = workload.now();
    // Or the next fault could hold up a request that counts as this one's.
    workload.wait_for_requests_sent_before(end).await;
    Ok(Episode { fault, recovery, span: start..end })
}

impl Scene<'_> {
    async fn recovery(&self) -> Result<Duration> {
        probe(&self.witness, 0..PROBES).await.map(|()| self.began.elapsed())
    }

    async fn restart(&mut self, node: usize) -> Result<()> {
        self.workload.add_node(node, &self.rig.start(node).await?)
    }

    async fn kill(&mut self) -> Result<Duration> {
        self.workload.remove_node(self.victim);
        self.rig.kill(self.victim).await?;
        let recovery = self.recovery().await?;
        self.restart(self.victim).await.map(|()| recovery)
    }

    /// The victim stays in the rotation, and comes back after the others have changed its users' wallets.
    async fn isolate(&mut self, set: fn(&mut dyn Rig, usize, bool) -> Result<()>) -> Result<Duration> {
        set(self.rig, self.victim, true)?;
        let recovery = self.recovery().await;
        sleep(self.duration / 3).await;
        set(self.rig, self.victim, false).and(recovery)
    }

    async fn cut_peers(&mut self) -> Result<Duration> {
        self.rig.cut_from_peers(self.victim, true);
        sleep(self.duration).await;
        self.rig.cut_from_peers(self.victim, false);
        self.began = Instant::now();
        self.recovery().await
    }

    async fn restart_store(&mut self) -> Result<Duration> {
        self.rig.set_store_down(true).await?;
        sleep(self.duration).await;
        self.began = Instant::now();
        self.rig.set_store_down(false).await?;
        let recovery = self.recovery().await?;
        self.rig.wait_for_store().await.map(|()| recovery)
    }

    async fn lose_region(&mut self, nodes: usize) -> Result<Duration> {
        let lost: Vec<_> = (0..nodes).filter(|&node| zone_of(node) == PRIMARY_ZONE).collect();
        self.rig.set_primary_region_lost(true).await?;
        for &node in &lost {
            self.workload.remove_node(node);
            self.rig.kill(node).await?;
        }
        let recovery = self.recovery().await?;
        sleep(self.duration / 3).await;
        self.rig.set_primary_region_lost(false).await?;
        self.rig.wait_for_store().await?;
        for node in lost {
            self.restart(node).await?;
        }
        Ok(recovery)
    }

    async fn drain(&mut self, nodes: usize) -> Result<()> {
        let (name, to, none) = (&node_name(self.victim), &json!({"to": node_name(self.victim)}), &json!({}));
        let steps: [(&[&str], _); 5] = [
            (&["nodes", name, "drain"], none),
            (&["nodes", name, "undrain"], none),
            (&["shards", "0", "move"], to),
            (&["shards", "1", "move"], to),
            (&["rebalance"], none),
        ];
        for (path, body) in steps {
            self.witness.post(&[&["cluster"], path].concat(), body).await?;
            wait_until_settled(self.workload, nodes).await?;
        }
        Ok(())
    }

    async fn rejoin(&mut self) -> Result<()> {
        self.workload.remove_node(self.victim);
        self.rig.terminate(self.victim).await?;
        self.restart(self.victim).await
    }
}

fn nodes_of(status: &Value) -> impl Iterator<Item = &Value> {
    status["nodes"].as_array().into_iter().flatten()
}

/// Returns once each of these users has placed an order.
async fn probe(api: &Client, users: Range<usize>) -> Result<()> {
    let (order, id) = (&json!({"basket": market::basket()}), &format!("{:x}", rand::random::<u64>()));
    try_join_all(
        users.map(|user| async move { api.put(&["users", &format!("probe-{user}"), "orders", id], order).await }),
    )
    .await?;
    Ok(())
}

/// Until all nodes are members that answer and hold leases, and no shard is moving.
pub async fn wait_until_settled(workload: &Workload, nodes: usize) -> Result<()> {
    let is_settled = |status: &Value| {
        let with_lease = nodes_of(status).filter(|node| node["has_lease"] == true).count();
        status["moving"] == 0 && status["store"]["healthy"] == true && with_lease == nodes
    };
    let api = workload.any_node()?;
    let status = api.poll(api.url(&["cluster"], &[]), SETTLE_TIMEOUT, is_settled).await?;
    ensure!(is_settled(&status), "the cluster does not settle: {} {}", status["nodes"], status["store"]);
    Ok(())
}
