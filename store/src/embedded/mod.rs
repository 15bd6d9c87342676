//! The embedded store: fjall as a plain batch store, under one writer that checks conflicts and
//! commits in groups with one fsync.

mod disk;
mod history;
mod memtables;
mod tables;
mod writer;

use crate::backend::{Backend, Commit, Snapshot};
use crate::{Key, KeyRange, Page, Priority, Store, StoreError, TRANSACTION_DURATION_MAX, background};
use arc_swap::ArcSwap;
use async_trait::async_trait;
use bytes::Bytes;
use disk::Disk;
use fjall::{Keyspace, Readable};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::{thread::JoinHandle, time::Instant};
use tokio::sync::{mpsc, oneshot};
use writer::{Request, Writer};

const QUEUED_COMMITS_MAX: usize = 1_024;
const PAGE_BYTES_MAX: usize = 1 << 20;
/// Larger reads leave the async threads, where they would hold up baskets.
const INLINE_KEYS_MAX: usize = 32;

#[derive(Debug, Clone)]
pub struct Options {
    pub cache_bytes: u64,
    /// Free space below which writes are refused. By default a tenth of the disk, at most 256 MiB.
    pub disk_reserve_bytes: Option<u64>,
}

impl Default for Options {
    fn default() -> Self {
        Self { cache_bytes: 128 << 20, disk_reserve_bytes: None }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("{0} is in use by another process; stop it, or give this one its own data folder")]
    Locked(PathBuf),
    #[error(
        "{folder} is damaged: it ends at commit {found}, but commit {expected} was acknowledged. \
         Restore a backup; to go on without the lost writes, delete {marker}"
    )]
    WentBackwards { folder: PathBuf, marker: PathBuf, found: u64, expected: u64 },
    #[error("cannot open {0}: {1}")]
    Other(PathBuf, String),
}

pub fn open(folder: &Path, options: &Options) -> Result<Store, OpenError> {
    let failed = |error| match error {
        fjall::Error::Locked => OpenError::Locked(folder.into()),
        error => OpenError::Other(folder.into(), describe(&error)),
    };
    let (database, keyspace) = tables::open(&folder.join("tables"), options.cache_bytes).map_err(failed)?;
    let version = writer::stored_version(&keyspace).map_err(failed)?;
    let disk = Disk::open(folder, options.disk_reserve_bytes, version)?;
    let shared = Arc::new(Shared {
        latest: ArcSwap::from_pointee(View { version, snapshot: database.snapshot(), keyspace }),
        failure: OnceLock::new(),
    });
    let (requests, queue) = mpsc::channel(QUEUED_COMMITS_MAX);
    let writer = Writer::new(database, disk, shared.clone());
    let thread = std::thread::Builder::new().name("store-writer".into()).spawn(move || writer.run(queue));
    let thread = JoinOnDrop(Some(thread.map_err(|error| failed(error.into()))?));
    Ok(Store { backend: Arc::new(Embedded(Arc::new(Engine { shared, requests, _thread: thread }))) })
}

fn describe(error: &fjall::Error) -> String {
    match error {
        fjall::Error::Io(error) => error.to_string(),
        other => format!("{other:?}"),
    }
}

struct Shared {
    latest: ArcSwap<View>,
    failure: OnceLock<String>,
}

/// The store as of one durable commit.
struct View {
    version: u64,
    snapshot: fjall::Snapshot,
    keyspace: Keyspace,
}

/// Fields drop in this order: closing the queue ends the thread, which releases the folder.
struct Engine {
    shared: Arc<Shared>,
    requests: mpsc::Sender<Request>,
    _thread: JoinOnDrop,
}

struct JoinOnDrop(Option<JoinHandle<()>>);

impl Drop for JoinOnDrop {
    fn drop(&mut self) {
        self.0.take().map(JoinHandle::join);
    }
}

struct Embedded(Arc<Engine>);

#[async_trait]
impl Backend for Embedded {
    async fn begin(&self, priority: Priority) -> Result<Box<dyn Snapshot>, StoreError> {
        let view = self.0.shared.latest.load_full();
        Ok(Box::new(Reader { view, priority, began: Some(Instant::now()), engine: self.0.clone() }))
    }

    fn freeze(&self) -> Option<Box<dyn Snapshot>> {
        let view = self.0.shared.latest.load_full();
        Some(Box::new(Reader { view, priority: Priority::Bulk, began: None, engine: self.0.clone() }))
    }

    fn failure(&self) -> Option<String> {
        self.0.shared.failure.get().cloned()
    }
}

struct Reader {
    view: Arc<View>,
    priority: Priority,
    /// `None` if it is frozen.
    began: Option<Instant>,
    engine: Arc<Engine>,
}

impl Reader {
    fn check_age(&self) -> Result<(), StoreError> {
        let is_too_old = self.began.is_some_and(|began| began.elapsed() > TRANSACTION_DURATION_MAX);
        if is_too_old { Err(StoreError::Conflict) } else { Ok(()) }
    }

    async fn off_thread<T: Send + 'static>(
        &self,
        read: impl FnOnce(&View) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let view = self.view.clone();
        let task = tokio::task::spawn_blocking(move || read(&view));
        task.await.map_err(|error| StoreError::Unavailable(error.to_string()))?
    }
}

#[async_trait]
impl Snapshot for Reader {
    fn version(&self) -> u64 {
        self.view.version
    }

    async fn get_many(&self, keys: &[Key]) -> Result<Vec<Option<Bytes>>, StoreError> {
        self.check_age()?;
        if keys.len() <= INLINE_KEYS_MAX || background::is_entered() {
            return self.view.get_many(keys);
        }
        let keys = keys.to_vec();
        self.off_thread(move |view| view.get_many(&keys)).await
    }

    async fn range(&self, range: &KeyRange, limit: usize) -> Result<Page, StoreError> {
        self.check_age()?;
        let range = range.clone();
        self.off_thread(move |view| view.range(range, limit)).await
    }

    async fn active_region(&self) -> Result<Option<String>, StoreError> {
        Ok(None)
    }

    async fn commit(self: Box<Self>, commit: Commit) -> Result<(), StoreError> {
        self.check_age()?;
        let (reply, outcome) = oneshot::channel();
        let request = Request { read_version: self.view.version, priority: self.priority, commit, reply };
        let stopped = || "the writer has stopped".to_owned();
        self.engine.requests.send(request).await.map_err(|_| StoreError::Unavailable(stopped()))?;
        outcome.await.map_err(|_| StoreError::Unknown(stopped()))?
    }
}

fn read_failed(error: fjall::Error) -> StoreError {
    StoreError::Unreadable(describe(&error))
}

impl View {
    fn get(&self, key: &[u8]) -> Result<Option<Bytes>, StoreError> {
        Ok(self.snapshot.get(&self.keyspace, key).map_err(read_failed)?.map(|value| Bytes::copy_from_slice(&value)))
    }

    fn get_many(&self, keys: &[Key]) -> Result<Vec<Option<Bytes>>, StoreError> {
        keys.iter().inspect(|_| background::step()).map(|key| self.get(key)).collect()
    }

    fn range(&self, range: KeyRange, limit: usize) -> Result<Page, StoreError> {
        let (mut page, mut bytes) = (Page::default(), 0);
        for pair in self.snapshot.range(&self.keyspace, range.begin..range.end) {
            if page.pairs.len() >= limit || bytes >= PAGE_BYTES_MAX {
                page.more = true;
                break;
            }
            let (key, value) = pair.into_inner().map_err(read_failed)?;
            bytes += key.len() + value.len();
            page.pairs.push((key.to_vec(), Bytes::copy_from_slice(&value)));
        }
        Ok(page)
    }
}
