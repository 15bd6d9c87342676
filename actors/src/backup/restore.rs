//! Fills two empty stores, of either kind, from a backup.

use super::file::{FileError, Reader};
use crate::layout;
use bytes::Bytes;
use futures::{TryStreamExt, stream};
use kupon_store::{KeyRange, Priority, Store, StoreError, Transaction, Urgency};
use std::{io::Read, time::Duration};

const TIMEOUT: Duration = Duration::from_secs(60);
const WRITES_AT_ONCE: usize = 4;
const KEYS_PER_WIPE: usize = 2_000;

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
    Urgency::within(TIMEOUT).at(Priority::BulkUnderWay)
}

/// Takes the live store, then the archive. Both are marked until the end, so that no node starts on half a
/// restore, and another restore may clear that away.
pub async fn restore(file: impl Read, stores: &[Store; 2]) -> Result<(), RestoreError> {
    let (mut reader, own) = (Reader::open(file)?, rand::random::<u64>());
    let (mut marks, written) = (Vec::new(), reader.heading.taken_at.millis() as u64);
    for (store, name) in stores.iter().zip(["store", "archive"]) {
        let look = |transaction: Transaction| async move {
            let mark = transaction.load::<u64>(&layout::restoring()).await?;
            Ok((mark, is_empty(&transaction).await?))
        };
        match store.transact(urgency(), look).await? {
            (Some(mark), _) if mark == written && marks.is_empty() => return unmark(stores).await,
            (None, false) => return Err(RestoreError::NotEmpty(name)),
            (mark, _) => marks.push(mark),
        }
    }
    for ((store, version), earlier) in stores.iter().zip(reader.heading.versions).zip(marks) {
        let mark = |transaction: Transaction| async move {
            let stored = transaction.load::<u64>(&layout::restoring()).await?;
            let is_untouched = stored == earlier && (earlier.is_some() || is_empty(&transaction).await?);
            Ok((is_untouched || stored == Some(own)).then(|| transaction.save(layout::restoring(), &own)))
        };
        store.transact(urgency(), mark).await?.ok_or(RestoreError::Overtaken)?;
        while earlier.is_some() && while_marked(store, &[own], wipe_some).await? {}
        store.pass_version(version, urgency()).await?;
    }
    let frames = std::iter::from_fn(|| reader.records().map_err(RestoreError::from).transpose());
    let write = |(is_archive, pairs): (bool, Vec<(Bytes, Bytes)>)| async move {
        let set = |transaction: Transaction| {
            pairs.iter().for_each(|(key, value)| transaction.set(key.to_vec(), value.clone()));
            async { Ok(()) }
        };
        while_marked(&stores[usize::from(is_archive)], &[own], set).await
    };
    stream::iter(frames).try_for_each_concurrent(WRITES_AT_ONCE, write).await?;
    // The marks cannot go together. With this one, the same restore finishes what is left.
    let note = |transaction: Transaction| async move {
        transaction.save(layout::restoring(), &written);
        Ok(())
    };
    while_marked(&stores[0], &[own, written], note).await?;
    unmark(stores).await
}

async fn is_empty(transaction: &Transaction) -> Result<bool, StoreError> {
    Ok(transaction.range(&KeyRange::all(), 1).await?.pairs.is_empty())
}

/// The live store last, since its mark is what keeps nodes out.
async fn unmark(stores: &[Store; 2]) -> Result<(), RestoreError> {
    let clear = |transaction: Transaction| async move {
        transaction.clear(layout::restoring());
        Ok(())
    };
    for store in stores.iter().rev() {
        store.transact(urgency(), clear).await?;
    }
    Ok(())
}

/// Says whether more is left.
async fn wipe_some(transaction: Transaction) -> Result<bool, StoreError> {
    let (page, mark) = (transaction.range(&KeyRange::all(), KEYS_PER_WIPE).await?, layout::restoring());
    page.pairs.into_iter().filter(|(key, _)| *key != mark).for_each(|(key, _)| transaction.clear(key));
    Ok(page.more)
}

/// Reading the mark also keeps an attempt that timed out from landing once nodes run.
async fn while_marked<T, F>(store: &Store, marks: &[u64], write: impl Fn(Transaction) -> F) -> Result<T, RestoreError>
where
    F: Future<Output = Result<T, StoreError>>,
{
    let write = &write;
    let attempt = |transaction: Transaction| async move {
        match transaction.load(&layout::restoring()).await?.is_some_and(|mark| marks.contains(&mark)) {
            true => write(transaction).await.map(Some),
            false => Ok(None),
        }
    };
    store.transact(urgency(), attempt).await?.ok_or(RestoreError::Overtaken)
}
