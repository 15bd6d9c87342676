//! Nodes that share one faulty store. Each has a thread of its own, so that it can be frozen or
//! ended at any point, as a process can.

use anyhow::{Context, Result};
use async_trait::async_trait;
use kupon::{App, Server, listen};
use kupon_actors::{Secret, Settings, Storage};
use kupon_cluster::{Config, Peering};
use kupon_store::faulty::{self, Faults};
use kupon_store::{Store, testing};
use loadtest::chaos::proxy::{Cut, Proxy};
use loadtest::chaos::{ADMIN_KEY, PRIMARY_ZONE, Rig, STANDBY_ZONE, node_name, zone_of};
use std::{sync::Arc, time::Duration};
use tokio::sync::{mpsc, oneshot};

pub const NODES: usize = 3;
pub const LEASE: Duration = Duration::from_secs(2);

pub struct InProcess {
    nodes: [Option<Running>; NODES],
    stores: [(Store, Arc<Faults>); NODES],
    archive: Store,
    unfenced: bool,
    peer_cut: Cut,
    folder: tempfile::TempDir,
}

/// Dropping `signals` kills the node.
struct Running {
    signals: mpsc::UnboundedSender<Signal>,
    ended: oneshot::Receiver<()>,
    thaw: Option<std::sync::mpsc::Sender<()>>,
    _proxy: Proxy,
}

enum Signal {
    /// Until the channel's sender is dropped.
    Freeze(std::sync::mpsc::Receiver<()>),
    Terminate,
}

impl InProcess {
    pub fn new(fault_rate: f64, unfenced: bool) -> Self {
        _ = rlimit::increase_nofile_limit(1 << 16);
        let folder = tempfile::tempdir().unwrap();
        let store = testing::fresh_store(folder.path());
        let stores = std::array::from_fn(|node| faulty::wrap(&store, node as u64));
        let rig = Self {
            nodes: Default::default(),
            stores,
            archive: testing::fresh_archive(folder.path()),
            unfenced,
            peer_cut: Cut::default(),
            folder,
        };
        rig.faults().for_each(|faults| faults.set_rate(fault_rate));
        rig.faults().for_each(|faults| faults.set_active_region(PRIMARY_ZONE));
        rig
    }

    fn faults(&self) -> impl Iterator<Item = &Faults> {
        self.stores.iter().map(|(_, faults)| &**faults)
    }
}

async fn serve(server: Server, mut signals: mpsc::UnboundedReceiver<Signal>) {
    while let Some(signal) = signals.recv().await {
        match signal {
            Signal::Freeze(thawed) => _ = thawed.recv(),
            Signal::Terminate => return server.stop().await,
        }
    }
}

#[async_trait]
impl Rig for InProcess {
    async fn start(&mut self, node: usize) -> Result<String> {
        let loopback = ([127, 0, 0, 1], 0).into();
        let peer_port = listen(loopback)?.into_std()?;
        let proxy =
            Proxy::start(peer_port.local_addr()?, Some(node), Arc::new(|_| None), self.peer_cut.clone()).await?;
        let settings =
            Settings { admin_key: Some(Secret(ADMIN_KEY.into())), unfenced: self.unfenced, ..Settings::default() };
        let storage = Storage {
            archive: self.archive.clone(),
            live: self.stores[node].0.clone(),
            derived_folder: self.folder.path().join(node_name(node)),
        };
        let address = proxy.address.to_string();
        let start = async move {
            let peering = Some(Peering { listener: tokio::net::TcpListener::from_std(peer_port)?, address });
            let config = Config {
                name: node_name(node),
                zone: Some(zone_of(node).into()),
                shards: Some(12),
                lease_duration: LEASE,
                peering,
            };
            anyhow::Ok(Server::start(
                App::start(storage, config, kupon::Settings { core: settings, ..Default::default() }).await?,
                listen(loopback)?,
            )?)
        };
        let ((signals, inbox), (started, url), (alive, ended)) =
            (mpsc::unbounded_channel(), oneshot::channel(), oneshot::channel());
        std::thread::spawn(move || {
            tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
                let server = start.await.unwrap();
                _ = started.send(format!("http://{}", server.address));
                serve(server, inbox).await;
            });
            drop(alive);
        });
        self.nodes[node] = Some(Running { signals, ended, thaw: None, _proxy: proxy });
        url.await.context("the node did not start")
    }

    async fn kill(&mut self, node: usize) -> Result<()> {
        let Running { signals, ended, .. } = self.nodes[node].take().context("not running")?;
        drop(signals);
        _ = ended.await;
        Ok(())
    }

    async fn terminate(&mut self, node: usize) -> Result<()> {
        _ = self.nodes[node].as_ref().context("not running")?.signals.send(Signal::Terminate);
        let running = self.nodes[node].as_mut().context("not running")?;
        _ = (&mut running.ended).await;
        self.nodes[node] = None;
        Ok(())
    }

    fn pause(&mut self, node: usize, is_paused: bool) -> Result<()> {
        let running = self.nodes[node].as_mut().context("not running")?;
        running.thaw = is_paused.then(|| {
            let (thaw, thawed) = std::sync::mpsc::channel();
            _ = running.signals.send(Signal::Freeze(thawed));
            thaw
        });
        Ok(())
    }

    fn cut_from_peers(&mut self, node: usize, is_cut: bool) {
        self.peer_cut.send_replace(is_cut.then_some(node));
    }

    fn cut_from_store(&mut self, node: usize, is_cut: bool) -> Result<()> {
        self.stores[node].1.set_cut(is_cut);
        Ok(())
    }

    async fn set_store_down(&mut self, is_down: bool) -> Result<()> {
        self.faults().for_each(|faults| faults.set_cut(is_down));
        Ok(())
    }

    async fn set_primary_region_lost(&mut self, is_lost: bool) -> Result<()> {
        self.set_store_down(true).await?;
        tokio::time::sleep(LEASE / 2).await;
        self.faults().for_each(|faults| faults.set_active_region(if is_lost { STANDBY_ZONE } else { PRIMARY_ZONE }));
        self.set_store_down(false).await
    }

    /// One copy is all that this store has.
    async fn wait_for_store(&mut self) -> Result<()> {
        Ok(())
    }
}
