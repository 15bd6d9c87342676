//! Keeps an index up to date: opens or builds it, then follows its log.

use super::{Indexed, files::SearchIndex};
use crate::{Node, Searchable};
use foldhash::HashSet;
use kupon_actors::{Clock, Error};
use kupon_cluster::follower::{Batch, Follower};
use kupon_cluster::{Failure, Tasks};
use kupon_store::log::{Bookmark, Cursor, Log};
use kupon_store::{KeyRange, Store, Urgency, background};
use parking_lot::Mutex;
use std::{path::PathBuf, sync::Arc, sync::atomic::Ordering::Relaxed, time::Duration};
use tantivy::{indexer::UserOperation, query::TermSetQuery};
use tokio::time::Instant;

/// Each commit makes a segment, which has to be merged later.
const COMMIT_INTERVAL: Duration = Duration::from_millis(400);
const MERGE_CHECK_INTERVAL: Duration = Duration::from_secs(2);
const RECORDS_PER_READ: usize = 4_000;

struct IndexFollower<I: Indexed> {
    store: Store,
    clock: Clock,
    tasks: Tasks,
    folder: PathBuf,
    searchable: Arc<Searchable<I>>,
    /// `None` until the index is opened or being built.
    open: Option<OpenIndex>,
}

struct OpenIndex {
    index: Arc<Mutex<SearchIndex>>,
    bookmark: Bookmark,
    /// The records that a build has yet to read. Whatever changes meanwhile is in the log after the bookmark.
    unread: Option<KeyRange>,
    /// Until the log has been read to its end once, the index may have what a change says is new.
    may_overlap: bool,
    /// What searches see, and since when.
    published: Option<(Bookmark, Instant)>,
}

pub(super) fn start<I: Indexed>(node: &Node, searchable: &Arc<Searchable<I>>) {
    let (store, clock, tasks, index) = (node.store.clone(), node.clock.clone(), node.tasks.bulk(), searchable.clone());
    let folder = node.derived_folder.join(I::FOLDER);
    node.followers.cap(*I::LOG, node.log_caps);
    node.followers.follow_locally(&node.tasks.bulk(), I::FOLDER, &searchable.readiness.progress, move || {
        let (store, clock, tasks, folder) = (store.clone(), clock.clone(), tasks.clone(), folder.clone());
        IndexFollower { store, clock, tasks, folder, searchable: index.clone(), open: None }
    });
}

impl<I: Indexed> Follower for IndexFollower<I> {
    type Event = Vec<I::Change>;

    const LOG: Log<Self::Event> = I::LOG;
    const INTERVAL: Duration = Duration::from_millis(200);

    async fn start_after(&mut self) -> Result<Option<Cursor>, Failure> {
        if self.open.is_none() || self.searchable.is_damaged.load(Relaxed) {
            // The old writer holds the folder's lock.
            self.open = None;
            self.open = Some(self.open().await?);
        }
        while let Some(OpenIndex { index, unread: unread @ Some(_), .. }) = &mut self.open {
            let mut scan =
                self.store.scan(unread.clone().unwrap_or_else(I::records), RECORDS_PER_READ, Urgency::background);
            let records = scan.next_page().await?.unwrap_or_default();
            let changes = records.iter().filter_map(|(_, record)| I::change_from(record).transpose());
            let changes: Vec<_> = changes.collect::<Result<_, _>>()?;
            with_index(&self.tasks, &self.searchable, index, move |index| add::<I>(index, changes.iter())).await?;
            *unread = scan.rest().cloned();
        }
        Ok(self.open.as_ref().map(|open| open.bookmark.cursor))
    }

    async fn apply(&mut self, batch: &mut Batch<Self::Event>) -> Result<(), Failure> {
        let Self { tasks, searchable, open: Some(open), .. } = self else { return Ok(()) };
        let changes = Vec::from_iter(batch.inspect(|entry| open.bookmark.advance(entry)).flat_map(|entry| entry.event));
        let (may_overlap, bookmark) = (open.may_overlap, open.bookmark);
        if !changes.is_empty() {
            with_index(tasks, searchable, &open.index, move |index| replace::<I>(index, &changes, may_overlap)).await?;
        }
        open.may_overlap &= batch.has_more();
        let has_changes = open.published.is_none_or(|(published, _)| published != bookmark);
        let interval = if has_changes { COMMIT_INTERVAL } else { MERGE_CHECK_INTERVAL };
        if open.published.map_or(!batch.has_more(), |(_, at)| at.elapsed() >= interval) {
            open.published = Some((bookmark, Instant::now()));
            let shown = searchable.clone();
            with_index(tasks, searchable, &open.index, move |index| {
                publish(index, &shown, has_changes.then_some(bookmark))
            })
            .await?;
        } else if has_changes {
            batch.defer();
        }
        Ok(())
    }
}

impl<I: Indexed> IndexFollower<I> {
    /// Takes the files as they are if they are whole and the log goes on from them, and else starts them anew.
    async fn open(&self) -> Result<OpenIndex, Failure> {
        let (searchable, folder, is_damaged) =
            (&self.searchable, self.folder.clone(), self.searchable.is_damaged.load(Relaxed));
        let opened = |index, bookmark, unread| OpenIndex {
            index: Arc::new(Mutex::new(index)),
            bookmark,
            unread,
            may_overlap: true,
            published: None,
        };
        if folder.exists() {
            let cause = match self.tasks.block(move || SearchIndex::open::<I>(&folder)).await.filter(|_| !is_damaged) {
                Some(Ok((index, bookmark))) => {
                    let holds = |transaction| async move { I::LOG.holds(&transaction, bookmark).await };
                    if self.store.transact(Urgency::background(), holds).await? {
                        return Ok(opened(index, bookmark, None));
                    }
                    "it is not of this store, or is older than its log".into()
                }
                Some(Err(error)) => error.to_string(),
                None => "its files could not be read or written".into(),
            };
            tracing::warn!(cause, "the {} is built again", I::WHAT);
        }
        if searchable.snapshot.swap(None).is_some() || is_damaged {
            metrics::counter!("kupon_index_failures_total").increment(1);
        }
        searchable.readiness.progress.set(None);
        let folder = self.folder.clone();
        let index = self.tasks.block(move || SearchIndex::create::<I>(&folder)).await.ok_or(Error::Interrupted)??;
        let start = self
            .store
            .transact(Urgency::background(), |transaction| async move { Ok(Cursor::at(&transaction)) })
            .await?;
        // An entry for the bookmark to rest on. Without it, the next start builds the index again.
        let now = self.clock.now().millis();
        _ = self.store.write(Urgency::background(), &|transaction| I::LOG.append(transaction, now, Vec::new())).await;
        searchable.is_damaged.store(false, Relaxed);
        Ok(opened(index, Bookmark::near(start), Some(I::records())))
    }
}

/// Any failure with the files has the index built again.
async fn with_index<I: Indexed>(
    tasks: &Tasks,
    searchable: &Searchable<I>,
    index: &Arc<Mutex<SearchIndex>>,
    work: impl FnOnce(&mut SearchIndex) -> tantivy::Result<()> + Send + 'static,
) -> Result<(), Failure> {
    let index = index.clone();
    let outcome = tasks.block(move || work(&mut index.lock())).await;
    searchable.is_damaged.fetch_or(!matches!(outcome, Some(Ok(()))), Relaxed);
    Ok(outcome.ok_or(Error::Interrupted)??)
}

/// Shows searches what is committed up to `bookmark`, or without one any segments that have been merged.
fn publish<I: Indexed>(index: &mut SearchIndex, to: &Searchable<I>, bookmark: Option<Bookmark>) -> tantivy::Result<()> {
    match bookmark {
        Some(bookmark) => index.commit(bookmark)?,
        None if index.has_merged()? => {}
        None => return Ok(()),
    }
    to.snapshot.store(Some(Arc::new(to.indexed.snapshot(index.searcher()?, to.snapshot.load_full().as_deref())?)));
    Ok(())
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
