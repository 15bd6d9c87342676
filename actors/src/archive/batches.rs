//! The archive's own store: each user's batches of coupons, of which every one names the one before.

use crate::layout::{self, Stored};
use crate::terms::{Terms, TypeEntry};
use crate::{Error, clock::Clock, format::FORMAT_VERSION, settings::Settings};
use kupon_domain::wallet::{ArchiveBatch, ArchiveBatchId, Coupon, Wallet};
use kupon_domain::{Id, Timestamp};
use kupon_store::record::{Record, decode};
use kupon_store::{KeyRange, Store, StoreError, TIMEOUT, Transaction, Urgency};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, sync::Arc, time::Duration};
use tokio::sync::{Mutex, OnceCell};

const PURGES_PER_ROUND: usize = 16;
const ADVICE: &str = "point the node at the whole archive, or give up what is missing by --adopt-archive";

#[derive(Clone)]
pub struct ArchiveBatches {
    pub(crate) store: Store,
    live: Store,
    clock: Clock,
    terms: Terms,
    retention: Duration,
    adopts: bool,
    is_paired: Arc<OnceCell<()>>,
    /// Keeps an erasure from deleting batches between the two snapshots of a backup.
    pub(crate) deleting: Arc<Mutex<()>>,
}

/// The users who have a batch of one id.
#[derive(Serialize, Deserialize)]
pub(crate) struct Recipients(pub Vec<Id>);

impl Record for Recipients {}

pub struct ArchivedCoupon {
    pub entry: Arc<TypeEntry>,
    pub coupon: Coupon,
    pub ends_at: Timestamp,
    pub archived_at: Timestamp,
}

/// False spares a grant the trip to the archive: these terms were never other, and no coupon of them has ended.
fn may_be_archived(entry: &TypeEntry, wallet: &Wallet, now: Timestamp) -> bool {
    let may_have_ended = entry.version > 1 || entry.terms.end_of(Timestamp::from_millis(0)) <= now;
    may_have_ended && wallet.may_have_archived(entry.number)
}

/// Returns the name that `store` holds, after giving it `name` if it has none or `replaces` is set.
async fn claim(store: &Store, name: u64, replaces: bool) -> Result<(u64, u32), StoreError> {
    let claim = |transaction: Transaction| async move {
        let stored = transaction.load::<u64>(&layout::archive_name()).await?.filter(|_| !replaces);
        let format = transaction.load::<u32>(&layout::format()).await?;
        if stored.is_none() {
            transaction.save(layout::archive_name(), &name);
            transaction.save(layout::format(), &format.unwrap_or(FORMAT_VERSION));
        }
        Ok((stored.unwrap_or(name), format.unwrap_or(FORMAT_VERSION)))
    };
    store.transact(Urgency::request(), claim).await
}

async fn first_whole_batch(transaction: &Transaction) -> Result<ArchiveBatchId, StoreError> {
    Ok(ArchiveBatchId(transaction.load(&layout::first_whole_batch()).await?.unwrap_or(0)))
}

async fn give_up_before(transaction: &Transaction, id: ArchiveBatchId) -> Result<(), StoreError> {
    transaction.save(layout::first_whole_batch(), &first_whole_batch(transaction).await?.max(id).0);
    Ok(())
}

/// Deletes the batches of erased users, among those that `purge_key` lists.
pub(crate) async fn drop_batches(archive: &Transaction, purge_key: &[u8], erased: &[Id]) -> Result<(), StoreError> {
    if let Some(Recipients(mut users)) = archive.load(purge_key).await?.filter(|_| !erased.is_empty()) {
        let id = layout::parse_purge(purge_key)?;
        users
            .extract_if(.., |user| erased.contains(user))
            .for_each(|user| archive.clear(layout::archive_batch(&user, id)));
        archive.clear(purge_key.into());
        if let Some(first) = users.first() {
            archive.save(layout::purge(id, first), &Recipients(users));
        }
    }
    Ok(())
}

impl ArchiveBatches {
    pub(super) fn new(store: Store, live: &Store, terms: &Terms, settings: &Settings) -> Self {
        let (live, clock, terms, (is_paired, deleting)) =
            (live.clone(), settings.clock.clone(), terms.clone(), Default::default());
        let (retention, adopts) = (settings.keep_archive, settings.adopts_archive);
        Self { store, live, clock, terms, retention, adopts, is_paired, deleting }
    }

    /// The two stores share a name from the first use on. Another archive would answer as if nothing were in it.
    async fn paired_store(&self) -> Result<&Store, Error> {
        let pair = async || {
            let (name, format) = claim(&self.store, rand::random(), false).await?;
            if format > FORMAT_VERSION {
                return Err(Error::WrongArchive(format!("it has format {format}; run a newer release")));
            }
            if self.adopts {
                let now = ArchiveBatchId::new(self.clock.now(), u32::MAX);
                let adopt = |transaction: Transaction| async move { give_up_before(&transaction, now).await };
                self.store.transact(Urgency::request(), adopt).await?;
            }
            match claim(&self.live, name, self.adopts).await? {
                (paired, _) if paired == name => Ok(()),
                _ => Err(Error::WrongArchive(format!("earlier coupons went to another; {ADVICE}"))),
            }
        };
        self.is_paired.get_or_try_init(pair).await?;
        Ok(&self.store)
    }

    /// So that a wrong one shows at the start. Until one has been used, any will do, and this is `None`.
    pub(crate) async fn check(&self) -> Result<Option<&Store>, Error> {
        let read = |transaction: Transaction| async move { transaction.get(&layout::archive_name()).await };
        match self.live.transact(Urgency::background(), read).await? {
            Some(_) => self.paired_store().await.map(Some),
            None => Ok(None),
        }
    }

    fn oldest_batch_kept(&self) -> ArchiveBatchId {
        ArchiveBatchId::new(self.clock.now().minus(self.retention), 0)
    }

    /// Oldest first.
    pub async fn coupons(&self, user: &Id, wallet: &Wallet) -> Result<Vec<ArchivedCoupon>, Error> {
        let Some(archived) = wallet.archived else {
            return Ok(Vec::new());
        };
        let (oldest, store) = (self.oldest_batch_kept(), self.paired_store().await?);
        let read = |transaction: Transaction| async move {
            futures::try_join!(transaction.scan(layout::archive_batches(user, oldest)), first_whole_batch(&transaction))
        };
        let (mut stored, first_whole) =
            store.transact(Urgency::within(TIMEOUT / 2), read).await.map(|it| (BTreeMap::from_iter(it.0), it.1))?;
        if !self.terms.types().has_heard_of(archived.highest_type) {
            self.terms.catch_up().await?;
        }
        let (types, mut next, mut coupons) = (self.terms.types(), Some(archived.last), Vec::new());
        while let Some(id) = next.filter(|id| *id >= oldest) {
            let Some(bytes) = stored.remove(&layout::archive_batch(user, id)) else {
                if id >= first_whole {
                    return Err(Error::WrongArchive(format!("it lacks coupons of {user:?}; {ADVICE}")));
                }
                let older = stored.range(..layout::archive_batch(user, id)).next_back();
                next = older.map(|(key, _)| layout::parse_archive_batch(key)).transpose()?;
                continue;
            };
            let Stored::<ArchiveBatch>(batch) = decode(&bytes)?;
            for (coupon, ends_at) in batch.coupons.iter().copied().rev() {
                let archived_at = id.archived_at();
                coupons.extend(types.get(coupon.type_number).cloned().map(|entry| ArchivedCoupon {
                    entry,
                    coupon,
                    ends_at,
                    archived_at,
                }));
            }
            next = batch.previous;
        }
        coupons.reverse();
        Ok(coupons)
    }

    /// Those that `per_user` must count, if any of `types` is to be given.
    pub async fn among(&self, user: &Id, wallet: &Wallet, types: &[Arc<TypeEntry>]) -> Result<Vec<Coupon>, Error> {
        if wallet.archived.is_none() || !types.iter().any(|entry| may_be_archived(entry, wallet, self.clock.now())) {
            return Ok(Vec::new());
        }
        Ok(Box::pin(self.coupons(user, wallet)).await?.into_iter().map(|it| it.coupon).collect())
    }

    pub(super) async fn write(&self, id: ArchiveBatchId, batches: &[(Id, Stored<ArchiveBatch>)]) -> Result<(), Error> {
        let write = |transaction: Transaction| async move {
            batches.iter().for_each(|(user, batch)| transaction.save(layout::archive_batch(user, id), batch));
            let recipients = Recipients(batches.iter().map(|(user, _)| user.clone()).collect());
            transaction.save(layout::purge(id, &batches[0].0), &recipients);
            Ok(())
        };
        if !batches.is_empty() {
            self.paired_store().await?.transact(Urgency::bulk(), write).await?;
        }
        Ok(())
    }

    /// Deletes the batches of `erased` users, among those that `write` has just stored.
    pub(super) async fn drop_fresh(&self, id: ArchiveBatchId, first_user: &Id, erased: &[Id]) -> Result<(), Error> {
        let key = &layout::purge(id, first_user);
        let delete = |archive: Transaction| async move { drop_batches(&archive, key, erased).await };
        if !erased.is_empty() {
            self.paired_store().await?.transact(Urgency::cleanup(), delete).await?;
        }
        Ok(())
    }

    /// Deletes some of the batches that are past the legal period, and says whether more are.
    pub(super) async fn purge(&self) -> Result<bool, Error> {
        let due: &KeyRange = &layout::purges_before(self.oldest_batch_kept());
        if self.store.range(Urgency::request(), due, 1).await?.pairs.is_empty() {
            return Ok(false);
        }
        let purge = |transaction: Transaction| async move {
            let page = transaction.range(due, PURGES_PER_ROUND).await?;
            for (key, value) in page.pairs {
                let id = layout::parse_purge(&key)?;
                decode::<Recipients>(&value)?
                    .0
                    .iter()
                    .for_each(|user| transaction.clear(layout::archive_batch(user, id)));
                transaction.clear(key);
                give_up_before(&transaction, ArchiveBatchId(id.0 + 1)).await?;
            }
            Ok(page.more)
        };
        Ok(self.paired_store().await?.transact(Urgency::cleanup(), purge).await?)
    }
}
