//! Erasing a user.
//!
//! The request deletes all that is stored under the user. Lists that are shared with others, such as the ledger
//! and the logs, have no index by user, which would cost every checkout a write: a sweep reads them through once for
//! all the erasures that wait. A feature registers its `UserData` and its `SharedList`s.

mod account;
mod lists;
mod sweep;

pub(crate) use account::ErasedDraw;
pub use lists::{SharedList, edit, without};
#[cfg(test)]
pub(crate) use sweep::Pass;

use crate::job::{Job, Jobs};
use crate::shard::{Mailbox, Shards};
use crate::wallets::Wallets;
use crate::{archive::Archive, audit::Author, bulk::BulkRequests, clock::Clock, erased::Subject, error::Error, layout};
use async_trait::async_trait;
use kupon_cluster::queue::{self, Wakeup};
use kupon_cluster::{Cluster, Tasks};
use kupon_domain::{Id, Timestamp};
use kupon_store::{Key, KeyRange, Store, StoreError, Transaction, Urgency, log::Cursor, record::decode};
use parking_lot::RwLock;
use std::{sync::Arc, time::Duration};

pub const ERASURE: &str = "erasure";
const KEYS_PER_ROUND: usize = 200;
/// Enough for the sweep of a small deployment.
const SWEEP_TIMEOUT: Duration = Duration::from_secs(4);

/// What a feature keeps under a user's id, and its part in each stage of an erasure.
#[async_trait]
pub trait UserData: Send + Sync {
    /// Deletes it, before the core deletes the user's orders and wallet.
    async fn erase(&self, _user: &Id) -> Result<(), Error> {
        Ok(())
    }

    /// Runs in the transaction that deletes the wallet, at the time `at`.
    fn begin(&self, _: &Transaction, _user: &Id, _at: Timestamp) {}

    /// Whether its followers have had all that was logged up to `last`. Until then they may copy a user from a log to
    /// a list that the sweep has left behind.
    async fn has_read(&self, _: &Transaction, _last: Cursor) -> Result<bool, StoreError> {
        Ok(true)
    }

    /// Runs in the transaction that ends the erasure, once the sweep is done.
    async fn finish(&self, _: &Transaction, _user: &Id, _at: Timestamp) -> Result<(), StoreError> {
        Ok(())
    }

    /// In the order of the sweep: whatever is made from another comes after it.
    fn shared_lists(&self) -> Vec<Box<dyn SharedList>> {
        Vec::new()
    }
}

type Features = Arc<RwLock<Vec<Arc<dyn UserData>>>>;

#[derive(Clone)]
pub struct Erasures {
    store: Store,
    clock: Clock,
    jobs: Jobs,
    bulk: BulkRequests,
    features: Features,
    accounts: Mailbox<account::Erase>,
    wakeup: Wakeup,
}

/// Runs `clear` for every pair of `range`, which must delete it. A full disk keeps nobody from being erased.
pub async fn clear_all(
    store: &Store,
    range: KeyRange,
    clear: &(impl Fn(&Transaction, Key, &[u8]) -> Result<(), StoreError> + Sync),
) -> Result<(), StoreError> {
    let range = &range;
    let round = |transaction: Transaction| async move {
        let page = transaction.range(range, KEYS_PER_ROUND).await?;
        page.pairs.into_iter().try_for_each(|(key, value)| clear(&transaction, key, &value)).map(|()| page.more)
    };
    while store.transact(Urgency::cleanup(), round).await? {}
    Ok(())
}

/// The oldest first, and at least `count` if there are so many.
async fn waiting_subjects(store: &Store, count: usize) -> Result<Vec<(Cursor, Subject)>, StoreError> {
    let (mut scan, mut subjects) =
        (store.scan(KeyRange::extending(&layout::erasure_queue()), 2_000, Urgency::cleanup), Vec::new());
    while subjects.len() < count
        && let Some(pairs) = scan.next_page().await?
    {
        for (key, value) in pairs {
            subjects.push((Cursor::of(&key), decode(&value)?));
        }
    }
    Ok(subjects)
}

impl Erasures {
    pub(crate) fn new(store: &Store, clock: &Clock, jobs: &Jobs, shards: &Shards, bulk: &BulkRequests) -> Self {
        let (store, clock, jobs, bulk, features) =
            (store.clone(), clock.clone(), jobs.clone(), bulk.clone(), Features::default());
        Self {
            accounts: shards.register(features.clone()),
            store,
            clock,
            jobs,
            bulk,
            features,
            wakeup: Wakeup::default(),
        }
    }

    /// A feature that builds on another is registered after it.
    pub fn register(&self, feature: Arc<dyn UserData>) {
        self.features.write().push(feature);
    }

    pub(crate) fn clear(&self) {
        self.features.write().clear();
    }

    pub(crate) fn sweep(&self, tasks: &Tasks, cluster: &Cluster, wallets: &Wallets, archive: &Archive) {
        let (features, archive) = (self.features.read().clone(), archive.batches.clone());
        let lists = lists::all(&features, wallets);
        let (store, clock, cluster) = (self.store.clone(), self.clock.clone(), cluster.clone());
        queue::run(&tasks.bulk(), &self.wakeup, sweep::Sweeper { store, clock, cluster, archive, features, lists });
    }

    /// Returns the job of the sweep.
    pub async fn erase_user(&self, user: Id, author: &Author) -> Result<Job, Error> {
        let (job, features, accounts) =
            (self.jobs.new_job(ERASURE, author), self.features.read().clone(), self.accounts.clone());
        let id = job.id;
        let erase = async move {
            for feature in features {
                feature.erase(&user).await?;
            }
            accounts.send(&user, account::Erase { user: user.clone(), job }).await
        };
        self.bulk.run(erase).await?;
        self.wakeup.wake();
        self.jobs.wait_for(id, SWEEP_TIMEOUT).await
    }

    /// Shared lists may still name them.
    pub async fn users_under_way(&self) -> Result<Vec<Id>, StoreError> {
        let subjects = waiting_subjects(&self.store, usize::MAX).await?.into_iter();
        Ok(subjects.filter_map(|(_, it)| if let Subject::User { id, .. } = it { Some(id) } else { None }).collect())
    }
}
