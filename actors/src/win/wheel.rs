//! Writing and reading wheels.

use crate::node::PATIENCE;
use crate::{Audited, Author, Error, Listing, Node, PageRequest, Revision, Written, layout};
use kupon_domain::{Id, Invalid, wheel::Wheel};
use kupon_store::{Key, StoreError, Transaction, Urgency, record::Record};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub(crate) struct WheelRecord {
    /// First, so that a commit checks it without decoding the rest.
    pub version: u64,
    pub id: Id,
    pub wheel: Wheel,
}

impl Record for WheelRecord {}

pub struct WheelStanding {
    pub id: Id,
    pub version: u64,
    pub wheel: Wheel,
    /// How often each prize has been won.
    pub won: Vec<u64>,
}

pub(super) fn counters(id: &Id, wheel: &Wheel) -> Vec<Key> {
    wheel.prize_names().map(|(type_id, nth)| layout::prizes_won(id, type_id, nth)).collect()
}

pub(super) fn not_found(id: &Id) -> Error {
    Error::NotFound(format!("there is no wheel {id:?}"))
}

async fn with_counts(transaction: &Transaction, record: WheelRecord) -> Result<WheelStanding, StoreError> {
    let WheelRecord { version, id, wheel } = record;
    let won = transaction.snapshot().load_many::<u64>(&counters(&id, &wheel)).await?;
    Ok(WheelStanding { id, version, wheel, won: won.into_iter().map(Option::unwrap_or_default).collect() })
}

pub(super) async fn read(transaction: &Transaction, id: &Id) -> Result<Option<WheelStanding>, StoreError> {
    match transaction.load(&layout::wheel(id)).await? {
        Some(record) => with_counts(transaction, record).await.map(Some),
        None => Ok(None),
    }
}

impl Node {
    /// What has been won of a prize stays counted through a change.
    pub async fn put_wheel(&self, id: &Id, wheel: &Wheel, author: &Author) -> Result<(WheelStanding, Written), Error> {
        self.terms.catch_up().await?;
        let types = self.terms.types();
        for (at, type_id) in
            wheel.prizes.iter().enumerate().filter_map(|(at, prize)| Some((at, prize.type_id.as_ref()?)))
        {
            let unknown =
                || Invalid::value(format!("prizes[{at}].type"), format!("there is no coupon type {type_id:?}"));
            self.terms.find(&types, type_id).ok_or_else(unknown)?;
        }
        let write = |transaction: Transaction| async move {
            let stored = transaction.load::<WheelRecord>(&layout::wheel(id)).await?;
            let (version, written) = match &stored {
                Some(stored) if stored.wheel == *wheel => (stored.version, Written::Unchanged),
                Some(stored) => (stored.version + 1, Written::Changed),
                None => (1, Written::Created),
            };
            let record = WheelRecord { version, id: id.clone(), wheel: wheel.clone() };
            if written != Written::Unchanged {
                let before = stored.as_ref().map(|stored| &stored.wheel);
                self.audit(&transaction, author, Revision::new(Audited::Wheel, id, before, Some(wheel)));
                transaction.save(layout::wheel(id), &record);
            }
            Ok((with_counts(&transaction, record).await?, written))
        };
        Ok(self.store.transact(Urgency::within(PATIENCE), write).await?)
    }

    pub async fn wheel(&self, id: &Id) -> Result<WheelStanding, Error> {
        let read = |transaction: Transaction| async move { read(&transaction, id).await };
        self.store.transact(Urgency::within(PATIENCE), read).await?.ok_or_else(|| not_found(id))
    }

    /// By id.
    pub async fn wheels(&self, page: &PageRequest) -> Result<Listing<(Id, Wheel)>, Error> {
        Ok(self.list(layout::wheels(), page, |_| true).await?.map(|record: WheelRecord| (record.id, record.wheel)))
    }
}
