//! Writing and reading wheels.

use crate::{keys, wheel::Wheel};
use kupon_actors::document::{Document, Edit, Written};
use kupon_actors::{Clock, Error, audit::Audited, terms::Terms};
use kupon_domain::{Id, Invalid};
use kupon_store::{Key, Listing, PageRequest, Store, StoreError, Transaction, Urgency, record::Record};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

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

pub(crate) fn counters(id: &Id, wheel: &Wheel) -> Vec<Key> {
    wheel.prize_names().map(|(type_id, nth)| keys::prizes_won(id, type_id, nth)).collect()
}

async fn with_counts(transaction: &Transaction, record: WheelRecord) -> Result<WheelStanding, StoreError> {
    let WheelRecord { version, id, wheel } = record;
    let won = transaction.snapshot().load_many::<u64>(&counters(&id, &wheel)).await?;
    Ok(WheelStanding { id, version, wheel, won: won.into_iter().map(Option::unwrap_or_default).collect() })
}

pub(crate) async fn read(transaction: &Transaction, id: &Id) -> Result<Option<WheelStanding>, StoreError> {
    match transaction.load(&keys::wheel(id)).await? {
        Some(record) => with_counts(transaction, record).await.map(Some),
        None => Ok(None),
    }
}

impl Document for Wheel {
    const NAME: &str = "wheel";
    const KIND: Audited = Audited::Wheel;

    fn content(&self) -> Value {
        json!(self)
    }
}

pub struct Wheels {
    pub(crate) store: Store,
    pub(crate) clock: Clock,
    pub(crate) terms: Terms,
}

impl Wheels {
    /// What has been won of a prize stays counted through a change.
    pub async fn put(&self, id: &Id, wheel: &Wheel, edit: &Edit) -> Result<(WheelStanding, Written), Error> {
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
            let stored = transaction.load::<WheelRecord>(&keys::wheel(id)).await?;
            let stored = stored.as_ref().map(|stored| (stored.version, &stored.wheel));
            let written = match edit.apply(&transaction, self.clock.now(), id, stored, Some(wheel)) {
                Ok(written) => written,
                Err(refusal) => return Ok(Err(refusal)),
            };
            let version = stored.map_or(0, |(version, _)| version) + u64::from(written != Written::Unchanged);
            let record = WheelRecord { version, id: id.clone(), wheel: wheel.clone() };
            if written != Written::Unchanged {
                transaction.save(keys::wheel(id), &record);
            }
            Ok(Ok((with_counts(&transaction, record).await?, written)))
        };
        self.store.transact(Urgency::request(), write).await?
    }

    pub async fn get(&self, id: &Id) -> Result<WheelStanding, Error> {
        let read = |transaction: Transaction| async move { read(&transaction, id).await };
        self.store.transact(Urgency::request(), read).await?.ok_or_else(|| Wheel::not_found(id))
    }

    /// By id.
    pub async fn list(&self, page: &PageRequest) -> Result<Listing<(Id, Wheel)>, Error> {
        Ok(self.store.list(keys::wheels(), page, |_| true).await?.map(|record: WheelRecord| (record.id, record.wheel)))
    }
}
