//! A throwaway FoundationDB from the installed binaries: one process, or one in each of two regions
//! and their satellite. Each advertises a proxy, through which a client can be cut off.

use super::Options;
use super::pids::Pids;
use crate::chaos::proxy::{Cut, Proxy};
use crate::chaos::{PRIMARY_ZONE, STANDBY_ZONE};
use crate::host::{free_address, spawn};
use anyhow::{Context, Result, ensure};
use serde_json::Value;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use tokio::process::{Child, Command};

const REGIONS: &str = include_str!("../../../../deploy/two-regions/regions.json");
const TIMEOUT: Duration = Duration::from_secs(240);

pub struct FoundationDb {
    pub cluster_file: PathBuf,
    fdbserver: PathBuf,
    fdbcli: PathBuf,
    servers: Vec<Server>,
}

struct Server {
    datacenter: &'static str,
    folder: PathBuf,
    listen: SocketAddr,
    proxy: Proxy,
    child: Option<Child>,
}

impl FoundationDb {
    pub async fn create(options: &Options, folder: &Path, has_regions: bool, pids: &Pids, cut: &Cut) -> Result<Self> {
        let mut servers = Vec::new();
        for datacenter in [PRIMARY_ZONE, STANDBY_ZONE, "satellite"].into_iter().take(if has_regions { 3 } else { 1 }) {
            let (folder, listen) = (folder.join(format!("fdb-{datacenter}")), free_address()?);
            std::fs::create_dir(&folder)?;
            let proxy = Proxy::start(listen, None, pids.identify(), cut.clone()).await?;
            servers.push(Server { datacenter, folder, listen, proxy, child: None });
        }
        let coordinators: Vec<_> = servers.iter().map(|server| server.proxy.address.to_string()).collect();
        let cluster_file = folder.join("fdb.cluster");
        std::fs::write(&cluster_file, format!("chaos:chaos@{}\n", coordinators.join(",")))?;
        let mut store =
            Self { cluster_file, fdbserver: options.fdbserver.clone(), fdbcli: options.fdbcli.clone(), servers };
        store.set_down(|_| true, false).await?;
        if has_regions {
            let regions = folder.join("regions.json");
            std::fs::write(&regions, REGIONS)?;
            store.cli(&format!("fileconfigure new {regions:?}")).await?;
            eprintln!("Waiting for the second region's first copy");
            store.wait_until(|cluster| cluster["data"]["state"]["name"] == "healthy").await?;
        } else {
            store.cli("configure new single ssd").await?;
        }
        store.wait_until_whole().await.map(|()| store)
    }

    pub async fn set_down(&mut self, is_chosen: impl Fn(&str) -> bool, is_down: bool) -> Result<()> {
        for server in self.servers.iter_mut().filter(|server| is_chosen(server.datacenter)) {
            if let Some(mut child) = server.child.take() {
                child.kill().await?;
            }
            if !is_down {
                let mut command = Command::new(&self.fdbserver);
                command
                    .arg("--cluster-file")
                    .arg(&self.cluster_file)
                    .arg("--datadir")
                    .arg(&server.folder)
                    .arg("--logdir")
                    .arg(&server.folder);
                command.args([
                    "--public-address",
                    &server.proxy.address.to_string(),
                    "--listen-address",
                    &server.listen.to_string(),
                ]);
                command.args(["--datacenter-id", server.datacenter, "--machine-id", server.datacenter]);
                server.child = Some(spawn(&mut command, &server.folder.with_extension("log"))?);
            }
        }
        Ok(())
    }

    pub async fn wait_until_whole(&self) -> Result<()> {
        self.wait_until(|cluster| {
            let is_in_primary = self.servers.len() == 1 || cluster["active_primary_dc"] == PRIMARY_ZONE;
            is_in_primary
                && cluster["recovery_state"]["name"] == "fully_recovered"
                && cluster["database_available"] == true
        })
        .await
    }

    async fn wait_until(&self, holds: impl Fn(&Value) -> bool) -> Result<()> {
        let started = Instant::now();
        loop {
            let status = self.cli("status json").await.ok().and_then(|text| serde_json::from_str::<Value>(&text).ok());
            let cluster = &status.unwrap_or_default()["cluster"];
            if holds(cluster) {
                return Ok(());
            }
            let (recovery, data) = (&cluster["recovery_state"], &cluster["data"]["state"]);
            ensure!(started.elapsed() < TIMEOUT, "FoundationDB does not recover: {recovery} {data}");
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    async fn cli(&self, statement: &str) -> Result<String> {
        let mut command = Command::new(&self.fdbcli);
        command.arg("-C").arg(&self.cluster_file).args(["--timeout", "60", "--exec", statement]).kill_on_drop(true);
        let output = command.output().await.with_context(|| format!("cannot run {}", self.fdbcli.display()))?;
        let text = String::from_utf8_lossy(&output.stdout).into_owned();
        ensure!(output.status.success(), "fdbcli {statement}: {text}{}", String::from_utf8_lossy(&output.stderr));
        Ok(text)
    }
}
