//! Search indexes. Each node builds its own from the store, and then follows a log of changes.
//!
//! An index is derived, so whatever is wrong with its files, the answer is to build them again.

mod files;
mod follow;
mod readiness;
mod words;

pub(crate) use files::matching;
pub(crate) use follow::follow;
pub(crate) use readiness::Readiness;
pub use words::TextFinder;
pub(crate) use words::{check_words, fold, label_field, word_queries, words_field};

use crate::{Error, Node};
use arc_swap::ArcSwapOption;
use kupon_domain::Id;
use kupon_store::{KeyRange, StoreError, log::Log, record::Record};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{sync::Arc, time::Duration};
use tantivy::{Searcher, TantivyDocument, Term, schema::Schema};
use tokio::{sync::Semaphore, time::timeout};

const QUEUE_PATIENCE: Duration = Duration::from_secs(1);
/// Bulk writes pause at this lag, so that other writes still show in time.
const BULK_LAG_MAX: Duration = Duration::from_millis(800);
const BULK_PAUSE_MAX: Duration = Duration::from_secs(5);

/// What differs between indexes.
pub(crate) trait Indexed: Sized + 'static {
    /// Holds all of a thing as it now is.
    type Change: Record + Send;
    /// The index as of one commit.
    type Snapshot: Send + Sync;

    const FOLDER: &str;
    const WHAT: &str;
    /// Raised by any change to what is indexed, which makes each node build its index again.
    const EDITION: u32;
    const LOG: Log<Vec<Self::Change>>;
    /// Larger segments are merged no further.
    const MERGED_DOCUMENTS_MAX: usize;

    fn of(node: &Node) -> &Searchable<Self>;
    fn schema() -> Schema;
    fn records() -> KeyRange;
    fn change_from(record: &[u8]) -> Result<Option<Self::Change>, StoreError>;
    fn id(change: &Self::Change) -> &Id;
    /// True only if no change of this id came before.
    fn is_first(change: &Self::Change) -> bool;
    /// Finds the document of this id.
    fn term(id: &Id) -> Term;
    fn document(change: &Self::Change) -> Option<TantivyDocument>;
    fn snapshot(node: &Node, searcher: Searcher, earlier: Option<&Self::Snapshot>) -> tantivy::Result<Self::Snapshot>;
}

/// An index as requests see it.
pub(crate) struct Searchable<I: Indexed> {
    snapshot: ArcSwapOption<I::Snapshot>,
    readiness: Readiness,
    /// Set by a search that could not read the files.
    is_damaged: AtomicBool,
    /// A search keeps a core busy, so more at once would only hold up baskets.
    searches: Arc<Semaphore>,
}

impl<I: Indexed> Default for Searchable<I> {
    fn default() -> Self {
        let searches = Arc::new(Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from)));
        Self { snapshot: Default::default(), readiness: Default::default(), is_damaged: false.into(), searches }
    }
}

impl<I: Indexed> Searchable<I> {
    /// Says whether an answer would be stale.
    pub async fn check(&self) -> Result<bool, Error> {
        self.readiness.check(I::WHAT).await
    }

    pub async fn search<T: Send + 'static>(
        &self,
        search: impl FnOnce(&I::Snapshot) -> tantivy::Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        let permit = timeout(QUEUE_PATIENCE, self.searches.clone().acquire_owned()).await;
        let permit = permit.map_err(|_| Error::Overloaded("searches".into()))?;
        let snapshot = self.snapshot.load_full().ok_or_else(|| Error::Rebuilding(I::WHAT.into()))?;
        let outcome = tokio::task::spawn_blocking(move || (search(&snapshot), permit).0).await;
        outcome.map_err(|panic| panic.to_string()).and_then(|it| it.map_err(|error| error.to_string())).map_err(
            |cause| {
                tracing::error!(cause, "cannot search the {}", I::WHAT);
                self.is_damaged.store(true, Relaxed);
                Error::Rebuilding(I::WHAT.into())
            },
        )
    }

    /// Returns once every write before the call shows.
    pub async fn catch_up(&self) -> Result<(), Error> {
        self.readiness
            .wait_for_present(BULK_PAUSE_MAX)
            .await
            .then_some(())
            .ok_or_else(|| Error::Rebuilding(I::WHAT.into()))
    }

    /// An index that is being built is not waited for: it reads the store, not the log.
    pub async fn let_catch_up(&self) {
        if self.lag().is_some() {
            self.readiness.wait(BULK_PAUSE_MAX, BULK_LAG_MAX).await;
        }
    }

    /// `None` while it is being built.
    pub fn lag(&self) -> Option<Duration> {
        self.readiness.lag()
    }
}
