//! Fills two empty stores, of either kind, from a backup.

use super::file::{FileError, Reader};
use crate::layout;
use bytes::Bytes;
use futures::{TryStreamExt, stream};
use kupon_store::{KeyRange, Priority, Store, StoreError, Transaction, Urgency};
use std::{io::Read, time::Duration};

const PATIENCE: Duration = Duration::from_secs(60);
const WRITES_AT_ONCE: usize = 4;
const KEYS_A_WIPE: usize = 2_000;

#[derive(Debug, thiserror::Error)]
pub enum RestoreError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("the {0} has data already; restore into an empty one")]
    NotEmpty(&'static str),
    #[error("another restore into the same store has begun")]
    Overtaken,
}

fn urgency() -> Urgency {
    Urgency::within(PATIENCE).at(Priority::BulkUnderWay)
}

/// Takes the live store, then the archive. Both are marked until the end, so that no node starts on half a
/// restore, and another restore may clear that away.
pub async fn restore(file: impl Read, stores: &[Store; 2]) -> Result<(), RestoreError> {
    let (mut reader, own, mut is_resumed) = (Reader::open(file)?, rand::random::<u64>(), false);
    for (store, name) in stores.iter().zip(["store", "archive"]) {
        let look = |transaction: Transaction| async move {
            let is_marked = transaction.get(&layout::restoring()).await?.is_some();
            Ok((is_marked, transaction.range(&KeyRange::all(), 1).await?.pairs.is_empty()))
        };
        let (is_marked, is_empty) = store.transact(urgency(), look).await?;
        is_resumed |= is_marked;
        if !is_marked && !is_empty {
            return Err(RestoreError::NotEmpty(name));
        }
    }
    for (store, version) in stores.iter().zip(reader.heading.versions) {
        let mark = |transaction: Transaction| async move {
            transaction.save(layout::restoring(), &own);
            Ok(())
        };
        store.transact(urgency(), mark).await?;
        while is_resumed && store.transact(urgency(), wipe_some).await? {}
        store.pass_version(version, urgency()).await?;
    }
    let frames = std::iter::from_fn(|| reader.records().map_err(RestoreError::from).transpose());
    let write = |(is_archive, pairs): (bool, Vec<(Bytes, Bytes)>)| async move {
        let set =
            |transaction: &Transaction| pairs.iter().for_each(|(key, it)| transaction.set(key.to_vec(), it.clone()));
        while_marked(&stores[usize::from(is_archive)], own, set).await
    };
    stream::iter(frames).try_for_each_concurrent(WRITES_AT_ONCE, write).await?;
    // The live store last, since its mark is what keeps nodes out.
    for store in stores.iter().rev() {
        let unmark = |transaction: Transaction| async move {
            let mark = transaction.load::<u64>(&layout::restoring()).await?;
            mark.filter(|mark| *mark == own).inspect(|_| transaction.clear(layout::restoring()));
            Ok(mark.is_none_or(|mark| mark == own))
        };
        store.transact(urgency(), unmark).await?.then_some(()).ok_or(RestoreError::Overtaken)?;
    }
    Ok(())
}

/// Says whether more is left.
async fn wipe_some(transaction: Transaction) -> Result<bool, StoreError> {
    let (page, mark) = (transaction.range(&KeyRange::all(), KEYS_A_WIPE).await?, layout::restoring());
    page.pairs.into_iter().filter(|(key, _)| *key != mark).for_each(|(key, _)| transaction.clear(key));
    Ok(page.more)
}

/// Reading the mark also keeps an attempt that timed out from landing once nodes run.
async fn while_marked(store: &Store, own: u64, write: impl Fn(&Transaction)) -> Result<(), RestoreError> {
    let write = &write;
    let attempt = |transaction: Transaction| async move {
        Ok((transaction.load(&layout::restoring()).await? == Some(own)).then(|| write(&transaction)))
    };
    store.transact(urgency(), attempt).await?.ok_or(RestoreError::Overtaken)
}
