//! The one way to follow a log, off the path of whoever writes it.
//!
//! A follower only says what to make of entries. This module reads them, keeps the checkpoint, measures the lag, and
//! has one policy for falling behind:
//!
//! - A *shared* follower runs on one node for all, and stores what it makes together with its checkpoint, so an entry
//!   counts once. It cannot rebuild, so its log is never trimmed past it. Only an operator makes it skip.
//! - A *local* follower runs on every node, and derives its state from the store. The log does not wait for it. If it
//!   falls behind what is trimmed, it is made anew and rebuilds.

mod batch;
mod progress;

pub use batch::Batch;
pub use progress::Progress;

use crate::Cluster;
use crate::tasks::{Failure, Tasks};
use kupon_store::log::{Caps, Checkpoint, Cursor, Log, RawLog, ReaderState};
use kupon_store::{Priority, Store, StoreError, Transaction, Urgency, record::Record};
use parking_lot::Mutex;
use std::{collections::BTreeSet, sync::Arc, time::Duration};
use tokio::time::{Instant, sleep};

const ERROR_PAUSE: Duration = Duration::from_secs(1);
/// Between two looks of a shared follower that runs elsewhere, or wants nothing.
const IDLE_INTERVAL: Duration = Duration::from_millis(250);

pub trait Follower: Send + 'static {
    type Event: Record + Send + Sync;

    const LOG: Log<Self::Event>;
    /// Between two looks at a log that had nothing more.
    const INTERVAL: Duration;
    const ENTRIES_PER_READ: usize = 2_000;
    /// Of a local follower's reads.
    const PRIORITY: Priority = Priority::Normal;

    /// Asked before each read: the cursor up to which it needs no entries, or `None` if it needs none so far.
    /// A local follower builds its state here if it has none, and gives its own checkpoint.
    fn start_after(&mut self) -> impl Future<Output = Result<Option<Cursor>, Failure>> + Send {
        async { Ok(Some(Cursor::default())) }
    }

    /// Takes as many entries of `batch` as it likes; it gets the rest again. A local follower gets empty batches too.
    fn apply(&mut self, batch: &mut Batch<Self::Event>) -> impl Future<Output = Result<(), Failure>> + Send;
}

/// Starts followers, and knows how far behind each is.
#[derive(Clone)]
pub struct Followers {
    store: Store,
    registry: Arc<Mutex<Registry>>,
}

#[derive(Default)]
struct Registry {
    /// Each with its caps, if it is trimmed.
    logs: Vec<(RawLog, Option<Caps>)>,
    local: Vec<(&'static str, Progress)>,
    /// The shared followers that this node is set up to run.
    shared: BTreeSet<String>,
    /// The shared followers that have a gauge on this node.
    measured: BTreeSet<String>,
}

pub struct SharedFollower {
    pub name: String,
    /// The age of the first entry that it has not read.
    pub lag: Duration,
    /// Whether it keeps a log from being trimmed, so that skipping would free space.
    pub can_skip: bool,
    log: RawLog,
}

impl Followers {
    pub fn new(store: &Store) -> Self {
        Self { store: store.clone(), registry: Arc::default() }
    }

    /// Has `trim` keep `log` within `caps`, as far as its shared followers have read it.
    pub fn cap(&self, log: RawLog, caps: Caps) {
        let logs = &mut self.registry.lock().logs;
        logs.retain(|(known, _)| *known != log);
        logs.push((log, Some(caps)));
    }

    /// Runs a follower from `make` on this node, and reports through `progress`.
    pub fn follow_locally<F: Follower>(
        &self,
        tasks: &Tasks,
        name: &'static str,
        progress: &Progress,
        make: impl Fn() -> F + Clone + Send + Sync + 'static,
    ) {
        self.registry.lock().local.push((name, progress.clone()));
        tasks.supervise(
            name,
            (self.store.clone(), progress.clone(), make),
            move |(store, progress, make)| async move {
                let (mut follower, mut read_up_to) = (make(), None);
                loop {
                    let pause = match local_step(&store, &mut follower, &progress, &mut read_up_to).await {
                        Ok(Some(pause)) => pause,
                        Ok(None) => {
                            tracing::warn!(follower = name, "it fell behind the cap of its log, and rebuilds");
                            (follower, read_up_to) = (make(), None);
                            Duration::ZERO
                        }
                        Err(error) => warn(name, &error),
                    };
                    progress.rest(pause).await;
                }
            },
        );
    }

    /// Runs `follower` whenever this node is the coordinator. From the return on, its log keeps every entry for it.
    /// One that is new starts at the oldest entry that the log has.
    pub async fn follow_shared<F: Follower + Clone>(
        &self,
        tasks: &Tasks,
        cluster: &Cluster,
        name: &str,
        follower: F,
    ) -> Result<(), StoreError> {
        self.register(*F::LOG, name).await?;
        self.registry.lock().shared.insert(name.into());
        let state = (self.store.clone(), cluster.clone(), name.to_owned(), follower);
        tasks.supervise(name, state.clone(), |(store, cluster, name, fresh)| async move {
            let mut follower = fresh.clone();
            loop {
                let pause = if cluster.is_coordinator() {
                    shared_step(&store, &name, &mut follower).await.unwrap_or_else(|error| warn(&name, &error))
                } else {
                    // What it holds, such as a connection, is of no use while another node does the work.
                    follower = fresh.clone();
                    IDLE_INTERVAL
                };
                sleep(pause).await;
            }
        });
        Ok(())
    }

    async fn register(&self, log: RawLog, name: &str) -> Result<(), StoreError> {
        if self.logs().iter().all(|(known, _)| *known != log) {
            self.registry.lock().logs.push((log, None));
        }
        self.edit_checkpoint(log, name, &|stored, trimmed, _| match stored {
            None => Some(Checkpoint { cursor: trimmed, state: ReaderState::Reading }),
            Some(it @ Checkpoint { state: ReaderState::Away, .. }) => {
                Some(Checkpoint { state: ReaderState::Reading, ..it })
            }
            Some(it @ Checkpoint { state: ReaderState::Skipped, .. }) => {
                Some(Checkpoint { state: ReaderState::Resumed, ..it })
            }
            Some(_) => None,
        })
        .await
    }

    /// For a shared follower that is no longer set up: `log` keeps nothing more for it.
    pub async fn release(&self, log: RawLog, name: &str) -> Result<(), StoreError> {
        self.edit_checkpoint(log, name, &|stored, _, _| Some(Checkpoint { state: ReaderState::Away, ..stored? })).await
    }

    /// Gives up all that `follower` has not read. If it is still set up, the log keeps what follows for it.
    pub async fn skip(&self, follower: &SharedFollower) -> Result<(), StoreError> {
        let is_set_up = self.registry.lock().shared.contains(&follower.name);
        let state = if is_set_up { ReaderState::Resumed } else { ReaderState::Skipped };
        let skipped = |_, _, cursor| Some(Checkpoint { cursor, state });
        self.edit_checkpoint(follower.log, &follower.name, &skipped).await
    }

    /// `edit` gets the stored checkpoint and the log's two ends, and may leave it as it is.
    async fn edit_checkpoint(
        &self,
        log: RawLog,
        name: &str,
        edit: &(dyn Fn(Option<Checkpoint>, Cursor, Cursor) -> Option<Checkpoint> + Sync),
    ) -> Result<(), StoreError> {
        let key = &log.checkpoint_key(name);
        let write = |transaction: Transaction| async move {
            let (stored, trimmed) = futures::try_join!(transaction.load(key), log.trimmed(&transaction))?;
            edit(stored, trimmed, Cursor::at(&transaction)).inspect(|edited| transaction.save(key.clone(), edited));
            Ok(())
        };
        self.store.transact(Urgency::background().at(Priority::Control), write).await
    }

    fn logs(&self) -> Vec<(RawLog, Option<Caps>)> {
        self.registry.lock().logs.clone()
    }

    /// Every follower that a log waits for, whether or not any node runs it.
    pub async fn shared(&self, now_millis: i64) -> Result<Vec<SharedFollower>, StoreError> {
        let read = |transaction: Transaction| async move {
            let mut followers = Vec::new();
            for (log, caps) in self.logs() {
                for (name, cursor) in log.readers(&transaction).await? {
                    let behind = log.next_after(&transaction, cursor).await?.map_or(0, |it| now_millis - it.at_millis);
                    let lag = Duration::from_millis(behind.max(0) as u64);
                    followers.push(SharedFollower { name, lag, can_skip: caps.is_some(), log });
                }
            }
            Ok(followers)
        };
        self.store.transact(Urgency::request(), read).await
    }

    /// Sets the lag's gauges. One node measures the shared followers, and the others report 0 for them.
    pub async fn measure(&self, is_coordinator: bool, now_millis: i64) -> Result<(), StoreError> {
        let gauge = |name: &str| metrics::gauge!("kupon_follower_lag_seconds", "follower" => name.to_owned());
        for (name, progress) in &self.registry.lock().local {
            gauge(name).set(progress.lag().map_or(-1.0, |lag| lag.as_secs_f64()));
        }
        let shared = if is_coordinator { self.shared(now_millis).await? } else { Vec::new() };
        let measured = &mut self.registry.lock().measured;
        measured.extend(shared.iter().map(|follower| follower.name.clone()));
        for name in &*measured {
            gauge(name).set(shared.iter().find(|it| it.name == *name).map_or(Duration::ZERO, |it| it.lag));
        }
        Ok(())
    }

    /// Trims each log by one bounded step, and says whether any has more to trim.
    pub async fn trim(&self, now_millis: i64) -> Result<bool, StoreError> {
        let mut has_more = false;
        for (log, caps) in self.logs().into_iter().filter_map(|(log, caps)| Some((log, caps?))) {
            has_more |= log.trim(&self.store, now_millis, caps).await?;
        }
        Ok(has_more)
    }
}

fn warn(follower: &str, error: &Failure) -> Duration {
    tracing::warn!(follower, %error, "a follower waits, and goes on from its checkpoint");
    ERROR_PAUSE
}

/// Returns the pause before the next step, or `None` after a gap. The log was last read to its end at `read_up_to`.
async fn local_step<F: Follower>(
    store: &Store,
    follower: &mut F,
    progress: &Progress,
    read_up_to: &mut Option<Instant>,
) -> Result<Option<Duration>, Failure> {
    let Some(after) = follower.start_after().await? else { return Ok(Some(F::INTERVAL)) };
    let (started, mut batch) = (Instant::now(), Batch::local(store, F::LOG, after, F::ENTRIES_PER_READ));
    batch.priority = F::PRIORITY;
    batch.read_on().await?;
    if batch.has_missed() {
        return Ok(None);
    }
    follower.apply(&mut batch).await?;
    if !batch.has_more() {
        *read_up_to = Some(started);
    }
    read_up_to.filter(|_| batch.shows).inspect(|as_of| progress.set(Some(*as_of)));
    Ok(Some(if batch.has_more() || batch.is_busy { Duration::ZERO } else { F::INTERVAL }))
}

/// Returns the pause before the next step.
async fn shared_step<F: Follower>(store: &Store, name: &str, follower: &mut F) -> Result<Duration, Failure> {
    let mut batch = Batch::shared(store, F::LOG, name, F::ENTRIES_PER_READ).await?;
    // Asked after the look at the log, so that the answer holds for every entry that the look saw.
    let start = follower.start_after().await?;
    batch.pass_up_to(start);
    if start.is_some() && batch.has_more() {
        batch.read_on().await?;
    }
    if batch.has_missed() {
        tracing::warn!(follower = name, "it goes on without the entries that were skipped");
    }
    if start.is_some() && (batch.has_missed() || batch.has_entries()) {
        follower.apply(&mut batch).await?;
    }
    batch.commit(&|_| {}).await?;
    Ok(start.map_or(IDLE_INTERVAL, |_| if batch.has_more() { Duration::ZERO } else { F::INTERVAL }))
}
