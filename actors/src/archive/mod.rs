//! The second store, to which coupons move some time after their end.
//!
//! No transaction spans both stores. A parcel is written to the archive first, and counts from the
//! moment at which the wallet, without those coupons, names it.

mod expiry;
mod pace;
mod retire;
mod sweep;

pub(crate) use expiry::{Expiring, entry_for, file_users};
pub(crate) use retire::Retirements;
pub(crate) use sweep::sweep_forever;

use crate::layout::Owned;
use crate::node::{BULK_PATIENCE, PATIENCE};
use crate::{Error, FORMAT_VERSION, Node, TypeEntry, layout};
use kupon_domain::wallet::{Coupon, Parcel, ParcelId, Wallet};
use kupon_domain::{Id, Timestamp};
use kupon_store::record::{Record, decode};
use kupon_store::{KeyRange, Priority, Store, StoreError, Transaction, Urgency};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, sync::Arc};
use tokio::sync::{Mutex, OnceCell};

const PURGES_A_ROUND: usize = 16;
const ADVICE: &str = "point the node at the whole archive, or give up what is missing by --adopt-archive";

pub(crate) struct Archive {
    pub(crate) store: Store,
    is_paired: OnceCell<()>,
    /// Keeps an erasure from deleting parcels between the two snapshots of a backup.
    pub(crate) deleting: Mutex<()>,
    pace: pace::Pace,
}

/// The users who have a parcel of one id.
#[derive(Serialize, Deserialize)]
pub(crate) struct Recipients(pub Vec<Id>);

impl Record for Recipients {}

pub struct ArchivedCoupon {
    pub entry: Arc<TypeEntry>,
    pub coupon: Coupon,
    pub ends_at: Timestamp,
    pub archived_at: Timestamp,
}

impl Archive {
    pub fn new(store: Store) -> Self {
        Self { store, is_paired: OnceCell::new(), deleting: Mutex::new(()), pace: Default::default() }
    }

    pub fn failure(&self) -> Option<String> {
        self.store.failure()
    }
}

impl TypeEntry {
    /// False spares a grant the trip to the archive: these terms were never other, and no coupon of them has ended.
    pub(crate) fn may_be_archived(&self, wallet: &Wallet, now: Timestamp) -> bool {
        let may_have_ended = self.version > 1 || self.terms.end_of(Timestamp::from_millis(0)) <= now;
        may_have_ended && wallet.may_have_archived(self.number)
    }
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
    store.transact(Urgency::within(PATIENCE), claim).await
}

async fn first_whole_parcel(transaction: &Transaction) -> Result<ParcelId, StoreError> {
    Ok(ParcelId(transaction.load(&layout::first_whole_parcel()).await?.unwrap_or(0)))
}

async fn give_up_before(transaction: &Transaction, id: ParcelId) -> Result<(), StoreError> {
    transaction.save(layout::first_whole_parcel(), &first_whole_parcel(transaction).await?.max(id).0);
    Ok(())
}

/// Deletes the parcels of erased users, among those that `purge_key` lists.
pub(crate) async fn drop_parcels(archive: &Transaction, purge_key: &[u8], erased: &[Id]) -> Result<(), StoreError> {
    if let Some(Recipients(mut users)) = archive.load(purge_key).await?.filter(|_| !erased.is_empty()) {
        let id = layout::parse_purge(purge_key)?;
        users.extract_if(.., |user| erased.contains(user)).for_each(|user| archive.clear(layout::parcel(&user, id)));
        archive.clear(purge_key.into());
        if let Some(first) = users.first() {
            archive.save(layout::purge(id, first), &Recipients(users));
        }
    }
    Ok(())
}

impl Node {
    /// The two stores share a name from the first use on. Another archive would answer as if nothing were in it.
    async fn archive_store(&self) -> Result<&Store, Error> {
        let pair = async || {
            let (name, format) = claim(&self.archive.store, rand::random(), false).await?;
            if format > FORMAT_VERSION {
                return Err(Error::WrongArchive(format!("it has format {format}; run a newer release")));
            }
            if self.settings.adopts_archive {
                let now = ParcelId::new(self.clock.now(), u32::MAX);
                let adopt = |transaction: Transaction| async move { give_up_before(&transaction, now).await };
                self.archive.store.transact(Urgency::within(PATIENCE), adopt).await?;
            }
            match claim(&self.store, name, self.settings.adopts_archive).await? {
                (paired, _) if paired == name => Ok(()),
                _ => Err(Error::WrongArchive(format!("earlier coupons went to another; {ADVICE}"))),
            }
        };
        self.archive.is_paired.get_or_try_init(pair).await?;
        Ok(&self.archive.store)
    }

    /// So that a wrong one shows at the start. Until one has been used, any will do, and this is `None`.
    pub(crate) async fn check_archive(&self) -> Result<Option<&Store>, Error> {
        let read = |transaction: Transaction| async move { transaction.get(&layout::archive_name()).await };
        match self.store.transact(Urgency::within(BULK_PATIENCE), read).await? {
            Some(_) => self.archive_store().await.map(Some),
            None => Ok(None),
        }
    }

    fn oldest_parcel_kept(&self) -> ParcelId {
        ParcelId::new(self.clock.now().minus(self.settings.keep_archive), 0)
    }

    /// Oldest first.
    pub(crate) async fn archived_coupons(&self, user: &Id, wallet: &Wallet) -> Result<Vec<ArchivedCoupon>, Error> {
        let Some(archived) = wallet.archived else {
            return Ok(Vec::new());
        };
        let (oldest, store) = (self.oldest_parcel_kept(), self.archive_store().await?);
        let read = |transaction: Transaction| async move {
            futures::try_join!(transaction.scan(layout::parcels(user, oldest)), first_whole_parcel(&transaction))
        };
        let (mut stored, first_whole) =
            store.transact(Urgency::within(PATIENCE / 2), read).await.map(|it| (BTreeMap::from_iter(it.0), it.1))?;
        let (types, mut next, mut coupons) = (self.terms.types(), Some(archived.last), Vec::new());
        while let Some(id) = next.filter(|id| *id >= oldest) {
            let Some(bytes) = stored.remove(&layout::parcel(user, id)) else {
                if id >= first_whole {
                    return Err(Error::WrongArchive(format!("it lacks coupons of {user:?}; {ADVICE}")));
                }
                let older = stored.range(..layout::parcel(user, id)).next_back();
                next = older.map(|(key, _)| layout::parse_parcel(key)).transpose()?;
                continue;
            };
            let Owned::<Parcel>(parcel) = decode(&bytes)?;
            for (coupon, ends_at) in parcel.coupons.into_iter().rev() {
                let entry = types.get(coupon.type_number).ok_or(Error::TimedOut)?.clone();
                coupons.push(ArchivedCoupon { entry, coupon, ends_at, archived_at: id.archived_at() });
            }
            next = parcel.previous;
        }
        coupons.reverse();
        Ok(coupons)
    }

    /// Those that `per_user` must count, if any of `types` is to be given.
    pub(crate) async fn archived_among<'a>(
        &self,
        user: &Id,
        wallet: &Wallet,
        mut types: impl Iterator<Item = &'a Arc<TypeEntry>>,
    ) -> Result<Vec<Coupon>, Error> {
        if wallet.archived.is_none() || !types.any(|entry| entry.may_be_archived(wallet, self.clock.now())) {
            return Ok(Vec::new());
        }
        Ok(Box::pin(self.archived_coupons(user, wallet)).await?.into_iter().map(|it| it.coupon).collect())
    }

    async fn write_parcels(&self, id: ParcelId, parcels: &[(Id, Owned<Parcel>)]) -> Result<(), Error> {
        let write = |transaction: Transaction| async move {
            parcels.iter().for_each(|(user, parcel)| transaction.save(layout::parcel(user, id), parcel));
            let recipients = Recipients(parcels.iter().map(|(user, _)| user.clone()).collect());
            transaction.save(layout::purge(id, &parcels[0].0), &recipients);
            Ok(())
        };
        if !parcels.is_empty() {
            self.archive_store().await?.transact(Urgency::within(BULK_PATIENCE).at(Priority::Bulk), write).await?;
        }
        Ok(())
    }

    /// An erasure would take a parcel that was packed after it for a new user's.
    async fn drop_parcels_of_erased(&self, id: ParcelId, first_user: &Id, unretired: &[Id]) -> Result<(), Error> {
        let mut erased = Vec::new();
        for user in unretired {
            erased.extend(self.stored_wallet(user).await?.is_none().then(|| user.clone()));
        }
        let (key, erased) = (&layout::purge(id, first_user), &erased);
        let delete = |archive: Transaction| async move { drop_parcels(&archive, key, erased).await };
        if !erased.is_empty() {
            self.archive_store().await?.transact(Urgency::within(BULK_PATIENCE).at(Priority::Cleanup), delete).await?;
        }
        Ok(())
    }

    /// Deletes some of the parcels that are past the legal period, and says whether more are.
    async fn purge_archive(&self) -> Result<bool, Error> {
        let due: &KeyRange = &layout::purges_before(self.oldest_parcel_kept());
        let look = |transaction: Transaction| async move { transaction.range(due, 1).await };
        if self.archive.store.transact(Urgency::within(PATIENCE), look).await?.pairs.is_empty() {
            return Ok(false);
        }
        let purge = |transaction: Transaction| async move {
            let page = transaction.range(due, PURGES_A_ROUND).await?;
            for (key, value) in page.pairs {
                let id = layout::parse_purge(&key)?;
                decode::<Recipients>(&value)?.0.iter().for_each(|user| transaction.clear(layout::parcel(user, id)));
                transaction.clear(key);
                give_up_before(&transaction, ParcelId(id.0 + 1)).await?;
            }
            Ok(page.more)
        };
        Ok(self.archive_store().await?.transact(Urgency::within(BULK_PATIENCE).at(Priority::Cleanup), purge).await?)
    }
}
