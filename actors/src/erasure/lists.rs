//! The core's shared lists that can name a user, and how a record of each is changed.

use super::UserData;
use crate::archive::{Recipients, drop_batches};
use crate::job::{Job, RowError};
use crate::ledger::{LEDGER, LedgerEntry};
use crate::{dead_letter::DeadLetter, erased::Erased, event::EVENTS, expiry::Expiring, layout, wallets::Wallets};
use async_trait::async_trait;
use kupon_domain::{Id, Timestamp};
use kupon_store::record::{Record, decode, encode};
use kupon_store::{KeyRange, StoreError, Transaction};
use std::{sync::Arc, time::Duration};

#[async_trait]
pub trait SharedList: Send + Sync {
    fn range(&self) -> KeyRange;

    /// False spares a record its decoding.
    fn may_name(&self, erased: &Erased, _key: &[u8], value: &[u8]) -> bool {
        erased.may_be_in(value)
    }

    /// False if the record is still in use, and has to be looked at again.
    async fn scrub(
        &self,
        transaction: &Transaction,
        erased: &Erased,
        key: &[u8],
        value: &[u8],
    ) -> Result<bool, StoreError>;

    fn is_in_archive(&self) -> bool {
        false
    }
}

type Scrub = fn(&Transaction, &Erased, &[u8], &[u8]) -> Result<(), StoreError>;

/// A list whose records are changed each on its own.
struct Plain(KeyRange, Scrub);

impl dyn SharedList {
    pub fn plain(range: KeyRange, scrub: Scrub) -> Box<Self> {
        Box::new(Plain(range, scrub))
    }
}

#[async_trait]
impl SharedList for Plain {
    fn range(&self) -> KeyRange {
        self.0.clone()
    }

    async fn scrub(
        &self,
        transaction: &Transaction,
        erased: &Erased,
        key: &[u8],
        value: &[u8],
    ) -> Result<bool, StoreError> {
        self.1(transaction, erased, key, value).map(|()| true)
    }
}

/// `change` says whether anything is left of the record.
pub fn edit<R: Record>(
    transaction: &Transaction,
    key: &[u8],
    value: &[u8],
    change: impl FnOnce(&mut R) -> bool,
) -> Result<(), StoreError> {
    let mut record = decode(value)?;
    let before = encode(&record);
    match change(&mut record).then(|| encode(&record)) {
        Some(after) if after == before => {}
        Some(after) => transaction.set(key.into(), after),
        None => transaction.clear(key.into()),
    }
    Ok(())
}

/// Says whether any user is left.
pub fn without(users: &mut Vec<Id>, is_erased: impl Fn(&Id) -> bool) -> bool {
    users.retain(|user| !is_erased(user));
    !users.is_empty()
}

/// The features' lists are made from the logs, and dead letters from the features' lists.
pub(super) fn all(features: &[Arc<dyn UserData>], wallets: &Wallets) -> Vec<Box<dyn SharedList>> {
    let plain = <dyn SharedList>::plain;
    let logs = [
        plain(LEDGER.entries(), |transaction, erased, key, value| {
            edit(transaction, key, value, |entry: &mut LedgerEntry| {
                entry.user.take_if(|user| erased.had_at_key(user, key));
                true
            })
        }),
        plain(EVENTS.entries(), |transaction, erased, key, value| {
            let had = |user: &Id| erased.had_at_key(user, key);
            EVENTS.rewrite(transaction, key, value, |events| events.iter_mut().for_each(|it| it.erase(had)))
        }),
    ];
    let others = [
        plain(layout::space("expiry"), |transaction, erased, key, value| {
            edit(transaction, key, value, |it: &mut Expiring| {
                without(&mut it.users, |user| erased.had_at_key(user, key))
            })
        }),
        Box::new(DeadLetterList),
        Box::new(Tallies(wallets.clone())),
        plain(layout::space("job-error"), |transaction, erased, key, value| {
            edit(transaction, key, value, |error: &mut RowError| scrub_error(erased, Some(error)))
        }),
        plain(layout::jobs(), |transaction, erased, key, value| {
            edit(transaction, key, value, |job: &mut Job| scrub_error(erased, job.failure.as_mut()))
        }),
        Box::new(ArchiveList(wallets.clone())),
    ];
    logs.into_iter().chain(features.iter().flat_map(|feature| feature.shared_lists())).chain(others).collect()
}

/// The record always stays.
fn scrub_error(erased: &Erased, error: Option<&mut RowError>) -> bool {
    let is_quoted = |detail: &str| detail.split(['"', ',', ';', '`']).any(|part| erased.had(part, Timestamp::MIN));
    if let Some(error) = error.filter(|it| is_quoted(&it.detail) || erased.is_in_words(&it.detail, Timestamp::MIN)) {
        error.detail = "the line was refused, and named a user who has been erased since".into();
    }
    true
}

struct DeadLetterList;

#[async_trait]
impl SharedList for DeadLetterList {
    fn range(&self) -> KeyRange {
        layout::space("dead-letter")
    }

    /// Most of a long body is kept apart, and a sender may spell an id in any way.
    fn may_name(&self, _: &Erased, _: &[u8], _: &[u8]) -> bool {
        true
    }

    async fn scrub(
        &self,
        transaction: &Transaction,
        erased: &Erased,
        key: &[u8],
        value: &[u8],
    ) -> Result<bool, StoreError> {
        decode::<DeadLetter>(value)?.erase(transaction, key, erased).await.map(|()| true)
    }
}

struct Tallies(Wallets);

#[async_trait]
impl SharedList for Tallies {
    fn range(&self) -> KeyRange {
        layout::space("job-tally")
    }

    fn may_name(&self, erased: &Erased, key: &[u8], _: &[u8]) -> bool {
        erased.may_be_in(key)
    }

    async fn scrub(
        &self,
        transaction: &Transaction,
        erased: &Erased,
        key: &[u8],
        value: &[u8],
    ) -> Result<bool, StoreError> {
        // One who has a wallet again needs them, so that no line or message gives twice.
        if let Some(Some(user)) = layout::texts_of(key)?.get(2)
            && erased.had(user, Timestamp::MIN)
            && self.0.stored_one(user).await?.is_none()
        {
            transaction.clear_stored(key.into(), value);
        }
        Ok(true)
    }
}

struct ArchiveList(Wallets);

#[async_trait]
impl SharedList for ArchiveList {
    fn range(&self) -> KeyRange {
        layout::space("purge")
    }

    async fn scrub(
        &self,
        archive: &Transaction,
        erased: &Erased,
        key: &[u8],
        value: &[u8],
    ) -> Result<bool, StoreError> {
        let (id, Recipients(users), mut gone) = (layout::parse_purge(key)?, decode(value)?, Vec::new());
        for user in users.into_iter().filter(|user| erased.had(user, id.archived_at())) {
            // An id has only its second, in which a new user of the same id may have got a batch.
            let is_older = erased.had(&user, id.archived_at().plus(Duration::from_secs(1)));
            if is_older || self.0.stored_one(&user).await?.is_none_or(|wallet| wallet.archived.is_none()) {
                gone.push(user);
            }
        }
        drop_batches(archive, key, &gone).await.map(|()| true)
    }

    fn is_in_archive(&self) -> bool {
        true
    }
}
