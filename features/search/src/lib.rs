//! Search indexes. Each node builds its own from the store, and then follows a log of changes.
//!
//! An index is derived, so whatever is wrong with its files, the answer is to build them again.

mod files;
mod follow;
mod readiness;
mod words;

pub use files::matching;
pub use readiness::Readiness;
pub use words::TextFinder;
pub use words::{check_words, fold, label_field, word_queries, words_field};

use arc_swap::ArcSwapOption;
use kupon_actors::{Error, Node};
use kupon_domain::Id;
use kupon_store::{KeyRange, StoreError, log::Log, record::Record};
use std::{sync::Arc, sync::atomic::AtomicBool, sync::atomic::Ordering::Relaxed, time::Duration};
use tantivy::{Searcher, TantivyDocument, Term, schema::Schema};
use tokio::{sync::Semaphore, time::timeout};

const QUEUE_TIMEOUT: Duration = Duration::from_secs(1);

/// What differs between indexes.
pub trait Indexed: Sized + Send + Sync + 'static {
    /// Holds all of a thing as it now is.
    type Change: Record + Send + Sync;
    /// The index as of one commit.
    type Snapshot: Send + Sync;

    const FOLDER: &str;
    const WHAT: &str;
    /// Raised by any change to what is indexed, which makes each node build its index again.
    const EDITION: u32;
    const LOG: Log<Vec<Self::Change>>;
    /// Larger segments are merged no further.
    const MERGED_DOCUMENTS_MAX: usize;

    fn schema() -> Schema;
    fn records() -> KeyRange;
    fn change_from(record: &[u8]) -> Result<Option<Self::Change>, StoreError>;
    fn id(change: &Self::Change) -> &Id;
    /// True only if no change of this id came before.
    fn is_first(change: &Self::Change) -> bool;
    /// Finds the document of this id.
    fn term(id: &Id) -> Term;
    fn document(change: &Self::Change) -> Option<TantivyDocument>;
    fn snapshot(&self, searcher: Searcher, earlier: Option<&Self::Snapshot>) -> tantivy::Result<Self::Snapshot>;
}

/// An index as requests see it.
pub struct Searchable<I: Indexed> {
    pub readiness: Readiness,
    indexed: I,
    snapshot: ArcSwapOption<I::Snapshot>,
    /// Set by a search that could not read the files.
    is_damaged: AtomicBool,
    /// A search keeps a core busy, so more at once would only hold up baskets.
    searches: Arc<Semaphore>,
}

impl<I: Indexed> Searchable<I> {
    /// Opens or builds the index, and keeps it up to date.
    pub fn start(node: &Node, indexed: I) -> Arc<Self> {
        let searches = Arc::new(Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from)));
        let (readiness, (snapshot, is_damaged)) = (Readiness::new(&node.tasks, I::FOLDER, I::WHAT), Default::default());
        let index = Arc::new(Self { readiness, indexed, snapshot, is_damaged, searches });
        follow::start(node, &index);
        index
    }

    pub async fn search<T: Send + 'static>(
        &self,
        search: impl FnOnce(&I::Snapshot) -> tantivy::Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        let permit = timeout(QUEUE_TIMEOUT, self.searches.clone().acquire_owned()).await;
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
}
