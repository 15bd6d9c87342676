//! The store on FoundationDB 7.3.
//!
//! Every read here is a snapshot read: `Transaction` tracks the conflict ranges and the writes,
//! and hands them over at the commit.

use crate::backend::{Backend, Commit, Snapshot, Write};
use crate::keys::successor;
use crate::{Key, KeyRange, Page, Priority, Store, StoreError};
use async_trait::async_trait;
use bytes::Bytes;
use foundationdb::api::{FdbApiBuilder, NetworkAutoStop};
use foundationdb::options::{
    ConflictRangeType, DatabaseOption, MutationType, NetworkOption, StreamingMode, TransactionOption,
};
use foundationdb::{Database, FdbError, FdbResult, RangeOption};
use futures::future::try_join_all;
use parking_lot::Mutex;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

const ACTIVE_REGION_KEY: &[u8] = b"\xFF/primaryDatacenter";
/// What `fdbcli advanceversion` and `fdbrestore` set. The cluster then goes through a recovery.
const VERSION_MIN_KEY: &[u8] = b"\xFF/minRequiredCommitVersion";
const PAGE_BYTES_MAX: usize = 1 << 20;
const TRANSACTION_TOO_OLD: i32 = 1007;
const NOT_COMMITTED: i32 = 1020;
/// The client opens its cluster file late, and once: it could not be read, was missing, or was malformed.
const BAD_CLUSTER_FILE: [i32; 5] = [1510, 1511, 1513, 1515, 2104];
/// Only a backstop: callers' deadlines are shorter, and drop the transaction.
const TIMEOUT_MILLIS: i32 = 10_000;

/// The client's network thread, which a process can start once.
static NETWORK: Mutex<Option<NetworkAutoStop>> = Mutex::new(None);

#[derive(Debug, Clone)]
pub struct Options {
    pub cluster_file: PathBuf,
    /// Prefixes every key, so that deployments can share a cluster.
    pub namespace: String,
    pub datacenter: Option<String>,
    /// Turns on the client's own fault injection for the whole process. For tests.
    pub client_buggify: bool,
}

pub fn open(options: &Options) -> Result<Store, StoreError> {
    let path = options.cluster_file.to_string_lossy();
    let connect = || {
        start_network(options.client_buggify)?;
        let database = Database::from_path(&path)?;
        if let Some(datacenter) = &options.datacenter {
            database.set_option(DatabaseOption::DatacenterId(datacenter.clone()))?;
        }
        database.set_option(DatabaseOption::TransactionTimeout(TIMEOUT_MILLIS))?;
        Ok(database)
    };
    let database = connect().map_err(|error: FdbError| StoreError::Unavailable(format!("{path}: {error}")))?;
    let prefix = foundationdb_tuple::pack(&(&options.namespace, ())).into();
    let (cluster_file, failure) = (path.into_owned(), OnceLock::new());
    Ok(Store { backend: Arc::new(Fdb { database, prefix, cluster_file, failure }) })
}

/// Call before the process exits, once no store is in use.
pub fn stop_network() {
    NETWORK.lock().take();
}

#[allow(unsafe_code)]
fn start_network(client_buggify: bool) -> FdbResult<()> {
    let mut network = NETWORK.lock();
    if network.is_none() {
        let mut builder = FdbApiBuilder::default().build()?;
        if client_buggify {
            builder = builder
                .set_option(NetworkOption::ClientBuggifySectionActivatedProbability(100))?
                .set_option(NetworkOption::ClientBuggifySectionFiredProbability(5))?
                .set_option(NetworkOption::ClientBuggifyEnable)?;
        }
        // SAFETY: the guard must be dropped before the process exits, which `stop_network` does.
        *network = Some(unsafe { builder.boot() }?);
    }
    Ok(())
}

struct Fdb {
    database: Database,
    prefix: Arc<[u8]>,
    cluster_file: String,
    failure: OnceLock<String>,
}

fn not_committed(error: FdbError) -> StoreError {
    match error.code() {
        TRANSACTION_TOO_OLD | NOT_COMMITTED => StoreError::Conflict,
        code => StoreError::Unavailable(format!("{error} ({code})")),
    }
}

#[async_trait]
impl Backend for Fdb {
    async fn begin(&self, priority: Priority) -> Result<Box<dyn Snapshot>, StoreError> {
        let begin = async {
            let transaction = self.database.create_trx()?;
            transaction.set_option(TransactionOption::ReadYourWritesDisable)?;
            match priority {
                Priority::Bulk => transaction.set_option(TransactionOption::PriorityBatch)?,
                Priority::BulkUnderWay | Priority::Normal | Priority::Cleanup => {}
                // A throttled heartbeat would move shards just when the store is busiest.
                Priority::Control => transaction.set_option(TransactionOption::PrioritySystemImmediate)?,
            }
            let version = transaction.get_read_version().await? as u64;
            Ok(FdbSnapshot { transaction, version, prefix: self.prefix.clone() })
        };
        match begin.await as FdbResult<_> {
            Ok(snapshot) => Ok(Box::new(snapshot)),
            Err(error) if BAD_CLUSTER_FILE.contains(&error.code()) => {
                let cause = || format!("{} is not a readable cluster file ({})", self.cluster_file, error.code());
                Err(StoreError::Unavailable(self.failure.get_or_init(cause).clone()))
            }
            Err(error) => Err(not_committed(error)),
        }
    }

    fn failure(&self) -> Option<String> {
        self.failure.get().cloned()
    }
}

struct FdbSnapshot {
    transaction: foundationdb::Transaction,
    version: u64,
    prefix: Arc<[u8]>,
}

impl FdbSnapshot {
    fn full(&self, key: &[u8]) -> Key {
        [&self.prefix, key].concat()
    }

    fn stage(&self, commit: Commit) -> FdbResult<()> {
        let transaction = &self.transaction;
        if commit.version_min > 0 {
            transaction.set_option(TransactionOption::AccessSystemKeys)?;
            transaction.set(VERSION_MIN_KEY, &commit.version_min.to_le_bytes());
        }
        for key in commit.keys_read.iter().map(|key| self.full(key)) {
            transaction.add_conflict_range(&key, &successor(&key), ConflictRangeType::Read)?;
        }
        for range in commit.ranges_read.iter().filter(|range| !range.is_empty()) {
            transaction.add_conflict_range(
                &self.full(&range.begin),
                &self.full(&range.end),
                ConflictRangeType::Read,
            )?;
        }
        for range in &commit.ranges_cleared {
            transaction.clear_range(&self.full(&range.begin), &self.full(&range.end));
        }
        for (key, write) in &commit.writes {
            match write {
                Write::Set(value) => transaction.set(&self.full(key), value),
                Write::Clear => transaction.clear(&self.full(key)),
                Write::Add(delta) => transaction.atomic_op(&self.full(key), &delta.to_le_bytes(), MutationType::Add),
            }
        }
        for ((prefix, value), position) in commit.appends.iter().zip(0..=u16::MAX) {
            let stamp_offset = (self.prefix.len() + prefix.len()) as u32;
            let key = [&self.full(prefix)[..], &[0; 10], &position.to_be_bytes(), &stamp_offset.to_le_bytes()].concat();
            transaction.atomic_op(&key, value, MutationType::SetVersionstampedKey);
        }
        Ok(())
    }
}

#[async_trait]
impl Snapshot for FdbSnapshot {
    fn version(&self) -> u64 {
        self.version
    }

    async fn get_many(&self, keys: &[Key]) -> Result<Vec<Option<Bytes>>, StoreError> {
        let reads: Vec<_> = keys.iter().map(|key| self.transaction.get(&self.full(key), true)).collect();
        let values = try_join_all(reads).await.map_err(not_committed)?;
        Ok(values.into_iter().map(|value| value.map(|value| Bytes::copy_from_slice(&value))).collect())
    }

    async fn range(&self, range: &KeyRange, limit: usize) -> Result<Page, StoreError> {
        let options = RangeOption {
            limit: Some(limit),
            target_bytes: PAGE_BYTES_MAX,
            mode: StreamingMode::WantAll,
            ..RangeOption::from((self.full(&range.begin), self.full(&range.end)))
        };
        let found = self.transaction.get_range(&options, 1, true).await.map_err(not_committed)?;
        let pairs = found.iter().map(|pair| (pair.key()[self.prefix.len()..].to_vec(), pair.value().to_vec().into()));
        Ok(Page { pairs: pairs.collect(), more: found.more() })
    }

    async fn active_region(&self) -> Result<Option<String>, StoreError> {
        self.transaction.set_option(TransactionOption::ReadSystemKeys).map_err(not_committed)?;
        let region = self.transaction.get(ACTIVE_REGION_KEY, true).await.map_err(not_committed)?;
        Ok(region.filter(|name| !name.is_empty()).map(|name| String::from_utf8_lossy(&name).into_owned()))
    }

    async fn commit(self: Box<Self>, commit: Commit) -> Result<(), StoreError> {
        self.stage(commit).map_err(not_committed)?;
        match self.transaction.commit().await.map_err(FdbError::from) {
            Ok(_) => Ok(()),
            Err(error) if error.is_retryable_not_committed() => Err(not_committed(error)),
            Err(error) => Err(StoreError::Unknown(format!("{error} ({})", error.code()))),
        }
    }
}
