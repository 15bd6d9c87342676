//! Nodes in this process. They share one store and one clock, and each has its own faults.

use super::{ADMIN_KEY, Api};
use kupon::{App, Server, Settings, listen};
use kupon_actors::{Clock, Secret, StartError, Storage};
use kupon_cluster::{Config, Peering, ShardId};
use kupon_store::faulty::{self, Faults};
use kupon_store::tuple::{TuplePack, pack};
use kupon_store::{KeyRange, Store, Transaction, Urgency, testing};
use std::{ops::Deref, sync::Arc};
use tempfile::TempDir;

const SHARDS: u16 = 12;

pub struct Deployment {
    pub store: Store,
    pub archive: Store,
    /// All nodes share them.
    pub archive_faults: Arc<Faults>,
    faulty_archive: Store,
    pub settings: Settings,
    folder: Arc<TempDir>,
}

pub struct TestNode {
    pub server: Server,
    pub faults: Arc<Faults>,
    pub clock: Clock,
    api: Api,
    _folder: Arc<TempDir>,
}

impl Deref for TestNode {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

pub async fn single_node() -> TestNode {
    Deployment::new().alone().await
}

pub async fn keys_under(store: &Store, prefix: &impl TuplePack) -> usize {
    let range = &KeyRange::under(prefix);
    let scan = |transaction: Transaction| async move { transaction.scan(range.clone()).await };
    store.transact(Urgency::within(super::TIMEOUT), scan).await.unwrap().len()
}

pub async fn all_pairs(store: &Store) -> Vec<(Vec<u8>, bytes::Bytes)> {
    let scan = |transaction: Transaction| async move { transaction.scan(KeyRange::all()).await };
    store.transact(Urgency::within(super::TIMEOUT), scan).await.unwrap()
}

impl Deployment {
    pub fn new() -> Self {
        _ = rlimit::increase_nofile_limit(1 << 16);
        let folder = Arc::new(tempfile::tempdir().unwrap());
        let core = kupon_actors::Settings { admin_key: Some(Secret(ADMIN_KEY.into())), ..Default::default() };
        let settings = Settings { core, ..Settings::default() };
        let archive = testing::fresh_archive(folder.path());
        let (faulty_archive, archive_faults) = faulty::wrap(&archive, 1);
        Self { store: testing::fresh_store(folder.path()), archive, archive_faults, faulty_archive, settings, folder }
    }

    pub fn replace_archive(&mut self, archive: Store) {
        (self.faulty_archive, self.archive_faults) = faulty::wrap(&archive, 1);
        self.archive = archive;
    }

    pub async fn alone(&self) -> TestNode {
        self.start(Config { shards: Some(SHARDS), ..Config::alone("alone") }).await.unwrap()
    }

    pub fn member(name: &str) -> Config {
        let listener = listen(([127, 0, 0, 1], 0).into()).unwrap();
        let peering = Peering { address: listener.local_addr().unwrap().to_string(), listener };
        Config { shards: Some(SHARDS), peering: Some(peering), ..Config::alone(name) }
    }

    /// Returns once the shards are spread evenly.
    pub async fn cluster<const N: usize>(&self, names: [&str; N]) -> [TestNode; N] {
        let nodes = futures::future::join_all(names.map(|name| self.join(name))).await;
        nodes[0].settles_at(&[u64::from(SHARDS) / N as u64; N]).await;
        nodes.try_into().ok().unwrap()
    }

    pub fn derived_folder(&self, node: &str) -> std::path::PathBuf {
        self.folder.path().join(format!("derived-{node}"))
    }

    /// The keys in the live store that continue `prefix`.
    pub async fn count(&self, prefix: &impl TuplePack) -> usize {
        keys_under(&self.store, prefix).await
    }

    pub async fn join(&self, name: &str) -> TestNode {
        self.start(Self::member(name)).await.unwrap()
    }

    pub async fn start(&self, config: Config) -> Result<TestNode, StartError> {
        let (live, faults) = faulty::wrap(&self.store, config.name.bytes().map(u64::from).sum());
        let storage =
            Storage { live, archive: self.faulty_archive.clone(), derived_folder: self.derived_folder(&config.name) };
        let node = App::start(storage, config, self.settings.clone()).await?;
        let server = Server::start(node, listen(([127, 0, 0, 1], 0).into()).unwrap()).unwrap();
        let api = Api::new(format!("http://{}", server.address));
        Ok(TestNode { server, faults, clock: self.settings.core.clock.clone(), api, _folder: self.folder.clone() })
    }
}

impl TestNode {
    pub fn shard_of(&self, key: &str) -> ShardId {
        self.server.app.cluster.shard_of(key)
    }

    pub fn wallet_key(&self, user: &str) -> Vec<u8> {
        pack(&("w", self.shard_of(user).0, user))
    }

    /// An id, for a user or a group, whose shard is on this node.
    pub async fn resident(&self, prefix: &str) -> String {
        let status = self.get("/v1/cluster").await.body;
        let is_here =
            |id: &String| status["shards"][self.shard_of(id).index()]["node"] == self.server.app.cluster.name();
        (0..1_000).map(|number| format!("{prefix}{number}")).find(is_here).unwrap()
    }
}
