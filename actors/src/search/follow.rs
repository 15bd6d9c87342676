//! Keeps an index up to date: opens or builds it, then follows its log.

use super::Indexed;
use super::files::SearchIndex;
use crate::Node;
use crate::node::BULK_PATIENCE;
use foldhash::HashSet;
use kupon_store::log::{Bookmark, Cursor, Reading};
use kupon_store::{StoreError, Transaction, Urgency, background};
use parking_lot::Mutex;
use std::sync::{Arc, atomic::Ordering::Relaxed};
use std::{marker::PhantomData, path::PathBuf, time::Duration};
use tantivy::{indexer::UserOperation, query::TermSetQuery};
use tokio::time::{Instant, sleep};

const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// Each commit makes a segment, which has to be merged later.
const COMMIT_INTERVAL: Duration = Duration::from_millis(400);
const MERGE_CHECK_INTERVAL: Duration = Duration::from_secs(2);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);
const ENTRIES_A_READ: usize = 2_000;
const RECORDS_A_READ: usize = 4_000;

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Files(#[from] tantivy::TantivyError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("{0}")]
    Other(&'static str),
}

struct Follower<I> {
    node: Node,
    index: Arc<Mutex<SearchIndex>>,
    bookmark: Bookmark,
    /// Until the log has been read to its end once, the index may have what a change says is new.
    may_overlap: bool,
    kind: PhantomData<fn() -> I>,
}

pub(crate) async fn follow<I: Indexed>(node: Node) {
    let (folder, state) = (node.derived_folder.join(I::FOLDER), I::of(&node));
    let existed = folder.exists();
    let mut follower = Follower::<I>::open(&node, folder.clone()).await;
    if let Some(error) = follower.as_ref().err().filter(|_| existed) {
        tracing::warn!(%error, "cannot use the {}, so it is built again", I::WHAT);
    }
    loop {
        if follower.is_err() {
            follower = Follower::build(&node, folder.clone()).await;
        }
        let error = match follower {
            Ok(follower) => follower.run().await,
            Err(error) => error,
        };
        tracing::warn!(%error, "the {} is built again", I::WHAT);
        metrics::counter!("kupon_index_failures_total").increment(1);
        state.readiness.set(None);
        state.snapshot.store(None);
        state.is_damaged.store(false, Relaxed);
        follower = Err(error);
        sleep(PAUSE_AFTER_FAILURE).await;
    }
}

/// Outlasts an outage of the store, which is no reason to give up an index.
async fn insist<T, F>(node: &Node, mut body: impl FnMut(Transaction) -> F) -> Result<T, StoreError>
where
    F: Future<Output = Result<T, StoreError>>,
{
    loop {
        match node.store.transact(Urgency::within(BULK_PATIENCE), &mut body).await {
            Err(error @ StoreError::Unreadable(_)) => return Err(error),
            Err(_) => sleep(PAUSE_AFTER_FAILURE).await,
            done => return done,
        }
    }
}

async fn on_files<T: Send + 'static>(
    node: &Node,
    work: impl FnOnce() -> tantivy::Result<T> + Send + 'static,
) -> Result<T, Failure> {
    Ok(node.block_in_bulk(work).await.ok_or(Failure::Other("working on its files made a thread fail"))??)
}

impl<I: Indexed> Follower<I> {
    fn new(node: &Node, index: SearchIndex, bookmark: Bookmark) -> Self {
        Self { node: node.clone(), index: Arc::new(Mutex::new(index)), bookmark, may_overlap: true, kind: PhantomData }
    }

    async fn open(node: &Node, folder: PathBuf) -> Result<Self, Failure> {
        let (index, bookmark) = on_files(node, move || SearchIndex::open::<I>(&folder)).await?;
        if !insist(node, |transaction| async move { I::LOG.holds(&transaction, bookmark).await }).await? {
            return Err(Failure::Other("it is not of this store, or is older than its log"));
        }
        Ok(Self::new(node, index, bookmark))
    }

    /// The scan takes many transactions; whatever changes during it is in the log after the bookmark.
    async fn build(node: &Node, folder: PathBuf) -> Result<Self, Failure> {
        let index = on_files(node, move || SearchIndex::create::<I>(&folder)).await?;
        let start = insist(node, |transaction| async move { Ok(Cursor::at(&transaction)) }).await?;
        // An entry for the bookmark to rest on. Without it, the next start builds the index again.
        let mark = |transaction| async move {
            I::LOG.append(&transaction, node.clock.now().millis(), Vec::new());
            Ok(())
        };
        _ = node.store.transact(Urgency::within(BULK_PATIENCE), mark).await;
        let follower = Self::new(node, index, Bookmark::near(start));
        let mut rest = Some(I::records());
        while let Some(range) = &rest {
            let page =
                insist(node, |transaction| async move { transaction.range(range, RECORDS_A_READ).await }).await?;
            let changes = page.pairs.iter().filter_map(|(_, record)| I::change_from(record).transpose());
            let changes: Vec<_> = changes.collect::<Result<_, _>>()?;
            follower.with_index(move |index| add::<I>(index, changes.iter())).await?;
            rest = page.rest_of(range);
        }
        Ok(follower)
    }

    async fn with_index<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut SearchIndex) -> tantivy::Result<T> + Send + 'static,
    ) -> Result<T, Failure> {
        let index = self.index.clone();
        on_files(&self.node, move || work(&mut index.lock())).await
    }

    /// Returns only when the index has to be built again.
    async fn run(mut self) -> Failure {
        let (mut published, mut published_at, mut read_up_to) = (None, Instant::now(), None);
        let node = self.node.clone();
        let mut step = async || {
            if I::of(&node).is_damaged.load(Relaxed) {
                return Err(Failure::Other("a search could not read it"));
            }
            let started = Instant::now();
            let has_more = self.read_on().await?;
            read_up_to = if has_more { read_up_to } else { Some(started) };
            let is_unpublished = published != Some(self.bookmark);
            let is_due = match published {
                None => !has_more,
                Some(_) => {
                    published_at.elapsed() >= if is_unpublished { COMMIT_INTERVAL } else { MERGE_CHECK_INTERVAL }
                }
            };
            if is_due {
                published_at = Instant::now();
                self.publish(is_unpublished).await?;
                published = Some(self.bookmark);
            }
            if published == Some(self.bookmark) {
                I::of(&node).readiness.set(read_up_to);
            }
            Ok(has_more)
        };
        loop {
            match step().await {
                Ok(true) => {}
                Ok(false) => sleep(POLL_INTERVAL).await,
                Err(failure) => return failure,
            }
        }
    }

    /// Says whether the log has more.
    async fn read_on(&mut self) -> Result<bool, Failure> {
        let after = self.bookmark.cursor;
        let read = |transaction| async move { I::LOG.read(&transaction, after, ENTRIES_A_READ).await };
        let Reading::Entries { entries, more, .. } = insist(&self.node, read).await? else {
            return Err(Failure::Other("it fell behind the cap of its log"));
        };
        self.bookmark.advance(&entries);
        let changes: Vec<_> = entries.into_iter().flat_map(|entry| entry.event).collect();
        let may_overlap = self.may_overlap;
        if !changes.is_empty() {
            self.with_index(move |index| replace::<I>(index, &changes, may_overlap)).await?;
        }
        self.may_overlap &= more;
        Ok(more)
    }

    async fn publish(&self, has_changes: bool) -> Result<(), Failure> {
        let (node, bookmark) = (self.node.clone(), self.bookmark);
        self.with_index(move |index| {
            if has_changes {
                index.commit(bookmark)?;
            } else if !index.has_merged()? {
                return Ok(());
            }
            let current = &I::of(&node).snapshot;
            current.store(Some(Arc::new(I::snapshot(&node, index.searcher()?, current.load_full().as_deref())?)));
            Ok(())
        })
        .await
    }
}

fn replace<I: Indexed>(index: &mut SearchIndex, changes: &[I::Change], may_overlap: bool) -> tantivy::Result<()> {
    let mut ids = HashSet::default();
    let latest: Vec<_> = changes.iter().rev().filter(|change| ids.insert(I::id(change))).collect();
    changes.iter().filter(|change| !may_overlap && I::is_first(change)).for_each(|it| _ = ids.remove(I::id(it)));
    if !ids.is_empty() {
        // One deletion for all, since each is looked up in every segment.
        index.writer.delete_query(Box::new(TermSetQuery::new(ids.into_iter().map(I::term))))?;
    }
    add::<I>(index, latest.into_iter().rev())
}

fn add<'a, I: Indexed>(index: &mut SearchIndex, changes: impl Iterator<Item = &'a I::Change>) -> tantivy::Result<()> {
    let documents = changes.inspect(|_| background::step()).filter_map(I::document);
    index.writer.run(documents.map(UserOperation::Add).collect::<Vec<_>>()).map(drop)
}
