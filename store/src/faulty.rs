//! A store that misbehaves in every way that FoundationDB may, from a seed. For tests.

use crate::backend::{Backend, Commit, Snapshot};
use crate::{Key, KeyRange, Page, Priority, Store, StoreError};
use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use rand::prelude::*;
use std::{collections::HashMap, sync::Arc, time::Duration};
use tokio::sync::{oneshot, watch};

const LATENESS_MAX: Duration = Duration::from_millis(200);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Fault {
    Conflict,
    /// The result is unknown, and the commit happened.
    UnknownKept,
    /// The result is unknown, and the commit never happens.
    UnknownLost,
    /// The result is unknown, and the commit reaches the store later.
    Late,
}

impl Fault {
    pub const ALL: [Self; 4] = [Self::Conflict, Self::UnknownKept, Self::UnknownLost, Self::Late];
}

/// The controls of one faulty view of a store.
pub struct Faults {
    state: Mutex<State>,
    is_cut: watch::Sender<bool>,
}

struct State {
    rng: StdRng,
    rate: f64,
    injected: HashMap<Fault, u64>,
    keys_read: HashMap<Key, u64>,
    disk_full: bool,
    is_saturated: bool,
    active_region: Option<String>,
    trap: Option<(KeyRange, oneshot::Sender<HeldCommit>)>,
}

/// A commit whose caller was told that its result is unknown, and which has not reached the store.
pub struct HeldCommit(Box<dyn Snapshot>, Commit);

impl HeldCommit {
    pub async fn deliver(self) -> Result<(), StoreError> {
        self.0.commit(self.1).await
    }
}

/// Starts out well-behaved.
pub fn wrap(store: &Store, seed: u64) -> (Store, Arc<Faults>) {
    let (injected, keys_read) = Default::default();
    let rng = StdRng::seed_from_u64(seed);
    let state = State {
        rng,
        rate: 0.0,
        injected,
        keys_read,
        disk_full: false,
        is_saturated: false,
        active_region: None,
        trap: None,
    };
    let faults = Arc::new(Faults { state: Mutex::new(state), is_cut: watch::Sender::new(false) });
    (Store { backend: Arc::new(Faulty { inner: store.backend.clone(), faults: faults.clone() }) }, faults)
}

impl Faults {
    /// The share of commits that meet a `Fault`, and of range reads that come back short.
    pub fn set_rate(&self, rate: f64) {
        self.state.lock().rate = rate;
    }

    /// While cut, every call hangs, as it does when FoundationDB is unreachable.
    pub fn set_cut(&self, is_cut: bool) {
        self.is_cut.send_replace(is_cut);
    }

    pub fn set_disk_full(&self, disk_full: bool) {
        self.state.lock().disk_full = disk_full;
    }

    /// While saturated, bulk transactions are refused at their start.
    pub fn set_saturated(&self, is_saturated: bool) {
        self.state.lock().is_saturated = is_saturated;
    }

    pub fn set_active_region(&self, region: &str) {
        self.state.lock().active_region = Some(region.into());
    }

    /// Catches the next commit that writes in `range`, and cuts the store off from that moment.
    pub fn hold_next_commit(&self, range: KeyRange) -> oneshot::Receiver<HeldCommit> {
        let (sender, held) = oneshot::channel();
        self.state.lock().trap = Some((range, sender));
        held
    }

    pub fn injected(&self, fault: Fault) -> u64 {
        self.state.lock().injected.get(&fault).copied().unwrap_or(0)
    }

    /// How often `key` has been read since this was first asked.
    pub fn reads_of(&self, key: &[u8]) -> u64 {
        *self.state.lock().keys_read.entry(key.to_vec()).or_default()
    }

    async fn reachable(&self) {
        _ = self.is_cut.subscribe().wait_for(|is_cut| !is_cut).await;
    }
}

impl State {
    fn strikes(&mut self) -> bool {
        self.rng.random_bool(self.rate)
    }

    fn draw(&mut self) -> Option<Fault> {
        let fault = self.strikes().then(|| Fault::ALL[self.rng.random_range(0..Fault::ALL.len())])?;
        *self.injected.entry(fault).or_default() += 1;
        Some(fault)
    }
}

struct Faulty {
    inner: Arc<dyn Backend>,
    faults: Arc<Faults>,
}

#[async_trait]
impl Backend for Faulty {
    async fn begin(&self, priority: Priority) -> Result<Box<dyn Snapshot>, StoreError> {
        self.faults.reachable().await;
        if priority == Priority::Bulk && self.faults.state.lock().is_saturated {
            return Err(StoreError::Unavailable("bulk work is throttled".into()));
        }
        let inner = self.inner.begin(priority).await?;
        Ok(Box::new(FaultySnapshot { inner, priority, faults: self.faults.clone() }))
    }

    fn freeze(&self) -> Option<Box<dyn Snapshot>> {
        self.inner.freeze()
    }

    fn failure(&self) -> Option<String> {
        self.inner.failure()
    }
}

struct FaultySnapshot {
    inner: Box<dyn Snapshot>,
    priority: Priority,
    faults: Arc<Faults>,
}

#[async_trait]
impl Snapshot for FaultySnapshot {
    fn version(&self) -> u64 {
        self.inner.version()
    }

    async fn get_many(&self, keys: &[Key]) -> Result<Vec<Option<Bytes>>, StoreError> {
        self.faults.reachable().await;
        for key in keys {
            self.faults.state.lock().keys_read.get_mut(key).into_iter().for_each(|reads| *reads += 1);
        }
        self.inner.get_many(keys).await
    }

    async fn range(&self, range: &KeyRange, limit: usize) -> Result<Page, StoreError> {
        self.faults.reachable().await;
        let limit = if self.faults.state.lock().strikes() { limit.min(3) } else { limit };
        self.inner.range(range, limit).await
    }

    async fn active_region(&self) -> Result<Option<String>, StoreError> {
        let chosen = self.faults.state.lock().active_region.clone();
        if chosen.is_some() { Ok(chosen) } else { self.inner.active_region().await }
    }

    async fn commit(self: Box<Self>, commit: Commit) -> Result<(), StoreError> {
        let Self { inner, priority, faults } = *self;
        faults.reachable().await;
        let unknown = Err(StoreError::Unknown("an injected fault".into()));
        let (fault, lateness) = {
            let mut state = faults.state.lock();
            if state.disk_full && !matches!(priority, Priority::Cleanup | Priority::Control) {
                return Err(StoreError::DiskFull);
            }
            if let Some((_, catcher)) =
                state.trap.take_if(|(range, _)| commit.writes.keys().any(|key| range.contains(key)))
            {
                faults.set_cut(true);
                _ = catcher.send(HeldCommit(inner, commit));
                return unknown;
            }
            (state.draw(), LATENESS_MAX.mul_f64(state.rng.random::<f64>().powi(4)))
        };
        match fault {
            None => return inner.commit(commit).await,
            Some(Fault::Conflict) => return Err(StoreError::Conflict),
            Some(Fault::UnknownKept) => _ = inner.commit(commit).await,
            Some(Fault::UnknownLost) => {}
            Some(Fault::Late) => drop(tokio::spawn(async move {
                tokio::time::sleep(lateness).await;
                inner.commit(commit).await
            })),
        }
        unknown
    }
}
