//! `loadtest chaos`: real `kupon` and `fdbserver` processes on loopback. Linux only.

mod foundationdb;
mod pids;

use super::proxy::{Cut, Proxy};
use super::{ADMIN_KEY, Fault, Plan, Rig, node_name, zone_of};
use crate::host::{self, free_address};
use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use clap::ValueEnum;
use foundationdb::FoundationDb;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use pids::Pids;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;
use tokio::process::{Child, Command};

const LEASE: Duration = Duration::from_secs(3);
const STOP_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Options {
    /// A kupon binary built with `--features fdb`
    #[arg(long, default_value = "target/release/kupon")]
    kupon: PathBuf,
    #[arg(long, default_value = "fdbserver")]
    fdbserver: PathBuf,
    #[arg(long, default_value = "fdbcli")]
    fdbcli: PathBuf,
    /// Chooses the faults, their victims and lengths, and the requests
    #[arg(long, default_value_t = 1)]
    seed: u64,
    #[arg(long, default_value_t = 16)]
    faults: usize,
    /// The kinds of fault [default: all]. With region-loss, FoundationDB runs as two regions and a satellite
    #[arg(long, value_delimiter = ',')]
    only: Vec<Fault>,
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(2..=9))]
    nodes: u8,
    /// Requests a second
    #[arg(long, default_value_t = 300, value_parser = clap::value_parser!(u32).range(1..=1_000))]
    rate: u32,
    /// Keep the logs and the history of a clean run too
    #[arg(long)]
    keep: bool,
}

/// Says whether the audit is clean.
pub async fn run(options: Options) -> Result<bool> {
    let kinds = if options.only.is_empty() { Fault::value_variants().to_vec() } else { options.only.clone() };
    let plan = Plan {
        seed: options.seed,
        nodes: options.nodes.into(),
        faults: options.faults,
        kinds,
        requests_per_second: options.rate,
        lease: LEASE,
    };
    let folder = tempfile::Builder::new().prefix("kupon-chaos-").tempdir()?.keep();
    eprintln!("Logs and history go to {}", folder.display());
    let (pids, store_cut, has_regions) = (Pids::default(), Cut::default(), plan.kinds.contains(&Fault::RegionLoss));
    let store = FoundationDb::create(&options, &folder, has_regions, &pids, &store_cut).await?;
    let nodes = (0..plan.nodes).map(|_| None).collect();
    let mut rig = Processes {
        kupon: options.kupon,
        folder: folder.clone(),
        has_regions,
        store,
        nodes,
        pids,
        store_cut,
        peer_cut: Cut::default(),
    };
    let report = super::run(&mut rig, &plan).await?;
    drop(rig);
    println!("\n{report}");
    if report.violations.is_empty() && !options.keep {
        std::fs::remove_dir_all(&folder)?;
    } else {
        let mut history = std::io::BufWriter::new(std::fs::File::create(folder.join("history.ndjson"))?);
        report.requests.iter().try_for_each(|request| writeln!(history, "{}", serde_json::json!(request)))?;
    }
    Ok(report.violations.is_empty())
}

struct Processes {
    kupon: PathBuf,
    folder: PathBuf,
    has_regions: bool,
    store: FoundationDb,
    /// Each with the proxy in front of its peer port.
    nodes: Vec<Option<(Child, Proxy)>>,
    pids: Pids,
    store_cut: Cut,
    peer_cut: Cut,
}

impl Processes {
    fn signal(&self, node: usize, signal: Signal) -> Result<()> {
        let pid = self.nodes[node].as_ref().and_then(|(child, _)| child.id()).context("the node is not running")?;
        Ok(kill(Pid::from_raw(pid as i32), signal)?)
    }

    async fn end(&mut self, node: usize, signal: Signal) -> Result<std::process::ExitStatus> {
        self.signal(node, signal)?;
        let (mut child, _proxy) = self.nodes[node].take().context("the node is not running")?;
        Ok(tokio::time::timeout(STOP_TIMEOUT, child.wait()).await.context("the node does not stop")??)
    }
}

#[async_trait]
impl Rig for Processes {
    async fn start(&mut self, node: usize) -> Result<String> {
        let (name, listen, peer_listen) = (node_name(node), free_address()?, free_address()?);
        let proxy = Proxy::start(peer_listen, Some(node), self.pids.identify(), self.peer_cut.clone()).await?;
        let mut command = Command::new(&self.kupon);
        command.args([
            "serve",
            "--node",
            &name,
            "--key",
            ADMIN_KEY,
            "--lease",
            &humantime::format_duration(LEASE).to_string(),
        ]);
        for (flag, address) in
            [("--listen", listen), ("--peer-listen", peer_listen), ("--peer-advertise", proxy.address)]
        {
            command.arg(flag).arg(address.to_string());
        }
        command.arg("--fdb").arg(&self.store.cluster_file).arg("--data").arg(self.folder.join(&name));
        if self.has_regions {
            command.args(["--zone", zone_of(node)]);
        }
        let log = self.folder.join(format!("{name}.log"));
        let mut child = host::spawn(&mut command, &log)?;
        self.pids.set(node, &child);
        host::wait_for_http(&mut child, &log, listen).await?;
        self.nodes[node] = Some((child, proxy));
        Ok(format!("http://{listen}"))
    }

    async fn kill(&mut self, node: usize) -> Result<()> {
        self.end(node, Signal::SIGKILL).await.map(drop)
    }

    async fn terminate(&mut self, node: usize) -> Result<()> {
        let status = self.end(node, Signal::SIGTERM).await?;
        ensure!(status.success(), "{} ended with {status}", node_name(node));
        Ok(())
    }

    fn pause(&mut self, node: usize, is_paused: bool) -> Result<()> {
        self.signal(node, if is_paused { Signal::SIGSTOP } else { Signal::SIGCONT })
    }

    fn cut_from_peers(&mut self, node: usize, is_cut: bool) {
        self.peer_cut.send_replace(is_cut.then_some(node));
    }

    fn cut_from_store(&mut self, node: usize, is_cut: bool) -> Result<()> {
        self.store_cut.send_replace(is_cut.then_some(node));
        Ok(())
    }

    async fn set_store_down(&mut self, is_down: bool) -> Result<()> {
        self.store.set_down(|_| true, is_down).await
    }

    async fn set_primary_region_lost(&mut self, is_lost: bool) -> Result<()> {
        self.store.set_down(|datacenter| datacenter == super::PRIMARY_ZONE, is_lost).await
    }

    async fn wait_for_store(&mut self) -> Result<()> {
        self.store.wait_until_whole().await
    }
}
