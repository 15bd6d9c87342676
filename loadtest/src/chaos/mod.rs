//! Fault runs: checkout load on a cluster while it is broken in seeded ways, then an audit.

mod faults;
mod market;
pub mod processes;
pub mod proxy;
mod report;
mod workload;

pub use faults::Fault;
pub use report::Report;

use crate::history::{self, State};
use anyhow::Result;
use async_trait::async_trait;
use rand::prelude::*;
use std::{sync::Arc, time::Duration};
use workload::Workload;

pub const ADMIN_KEY: &str = "chaos-admin-key";
pub const PRIMARY_ZONE: &str = "east";
pub const STANDBY_ZONE: &str = "west";

/// A cluster that can be broken. Its nodes are numbered from 0.
#[async_trait]
pub trait Rig: Send {
    /// Returns the node's URL once it answers.
    async fn start(&mut self, node: usize) -> Result<String>;
    async fn kill(&mut self, node: usize) -> Result<()>;
    /// Asks the node to shut down, and waits for that.
    async fn terminate(&mut self, node: usize) -> Result<()>;
    fn pause(&mut self, node: usize, is_paused: bool) -> Result<()>;
    fn cut_from_peers(&mut self, node: usize, is_cut: bool);
    fn cut_from_store(&mut self, node: usize, is_cut: bool) -> Result<()>;
    async fn set_store_down(&mut self, is_down: bool) -> Result<()>;
    /// The store's part only.
    async fn set_primary_region_lost(&mut self, is_lost: bool) -> Result<()>;
    /// Returns once the store has all its copies again, and is active in its primary region.
    async fn wait_for_store(&mut self) -> Result<()>;
}

pub fn node_name(node: usize) -> String {
    format!("node-{node}")
}

/// Every second node stands by in the other region.
pub fn zone_of(node: usize) -> &'static str {
    if node.is_multiple_of(2) { PRIMARY_ZONE } else { STANDBY_ZONE }
}

#[derive(Debug, Clone)]
pub struct Plan {
    pub seed: u64,
    pub nodes: usize,
    pub faults: usize,
    /// Each is used once before any is used again.
    pub kinds: Vec<Fault>,
    pub requests_per_second: u32,
    /// The nodes' own lease, which a pause must outlast.
    pub lease: Duration,
}

pub async fn run(rig: &mut dyn Rig, plan: &Plan) -> Result<Report> {
    let workload = Arc::new(Workload::new(plan.nodes));
    for node in 0..plan.nodes {
        workload.add_node(node, &rig.start(node).await?)?;
    }
    market::create(&workload.any_node()?).await?;
    faults::wait_until_settled(&workload, plan.nodes).await?;

    let (mut rng, mut report, mut deck) = (StdRng::seed_from_u64(plan.seed), Report::default(), Vec::new());
    let load = workload.start(plan.seed, plan.requests_per_second);
    for number in 1..=plan.faults {
        if deck.is_empty() {
            deck.clone_from(&plan.kinds);
            deck.shuffle(&mut rng);
        }
        let Some(fault) = deck.pop() else { break };
        match faults::inject(fault, rig, &workload, plan, &mut rng).await {
            Ok(episode) => {
                eprintln!("{number:>4}  {episode}");
                report.episodes.push(episode);
            }
            Err(error) => {
                report.violations.push(format!("no progress after fault {number}, {fault}: {error:#}"));
                break;
            }
        }
    }
    load.finish().await;
    if let Err(error) = workload.sell_out().await {
        report.violations.push(format!("no progress at the end: {error:#}"));
    }
    report.requests = std::mem::take(&mut workload.history.lock());
    let (nodes, rules) = (Vec::from_iter(workload.nodes().into_iter().map(|(_, api)| api)), market::rules());
    match State::read(&nodes, &history::lives(&report.requests), &rules).await {
        Ok(state) => report.violations.extend(history::check(&report.requests, &rules, &state)),
        Err(error) => report.violations.push(format!("the audit could not finish: {error:#}")),
    }
    Ok(report)
}
