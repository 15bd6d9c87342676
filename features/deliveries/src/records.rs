//! Merges events into the stored deliveries, and logs each change.

use crate::delivery::{Delivery, DeliveryEvent};
use kupon_actors::import::{Cell, Column, Import, Loaded, RowSource, Shape, optional, required};
use kupon_actors::{Clock, Error};
use kupon_domain::{Id, Invalid, Timestamp, is_news, json};
use kupon_search::Readiness;
use kupon_store::log::{Items, Log};
use kupon_store::{Key, KeyRange, Store, StoreError, Transaction, Urgency, background, batches, pack, record::Record};
use serde::{Deserialize, Serialize};

pub const DELIVERY_CHANGES: Log<Vec<DeliveryChange>> = Log::new("deliveries");

#[derive(Serialize, Deserialize)]
pub struct DeliveryChange {
    pub delivery: Delivery,
    pub is_new: bool,
    /// Never set for history.
    pub is_newly_delivered: bool,
    /// Never set for history.
    pub is_newly_late: bool,
}

impl Record for DeliveryChange {}
impl Record for Delivery {}

pub(crate) fn key(no: &str) -> Key {
    pack(&("delivery", no))
}

pub(crate) fn all_keys() -> KeyRange {
    KeyRange::under(&("delivery",))
}

/// Whether it is delivered, and whether late. Neither counts while there is nobody to tell.
fn standing(delivery: Option<&Delivery>) -> [bool; 2] {
    let addressed = delivery.filter(|delivery| delivery.user_id.get().is_some());
    addressed.map_or([false; 2], |delivery| [delivery.delivered_at().is_some(), delivery.is_late()])
}

#[derive(Clone)]
pub struct DeliveryRecords {
    pub(crate) store: Store,
    pub(crate) clock: Clock,
    pub(crate) index: Readiness,
}

impl DeliveryRecords {
    pub async fn get(&self, no: &Id) -> Result<Delivery, Error> {
        let stored = self.store.load(Urgency::request(), &key(no)).await?;
        stored.ok_or_else(|| Error::NotFound(format!("there is no delivery {no:?}")))
    }

    /// Unless `is_live`, they are history, and set nothing off.
    pub(crate) async fn merge(&self, events: &[DeliveryEvent], is_live: bool) -> Result<(), Error> {
        self.index.let_catch_up().await;
        let mut events = Vec::from_iter(events);
        events.sort_unstable_by_key(|event| &event.delivery_no);
        let batches = batches::cut(&events, |event| event.bytes(), |a, b| a.delivery_no == b.delivery_no);
        let write = |transaction, batch| async move { self.write_deliveries(&transaction, batch, is_live).await };
        Ok(batches::write(&self.store, batches, write).await.map(drop)?)
    }

    async fn write_deliveries(
        &self,
        transaction: &Transaction,
        events: &[&DeliveryEvent],
        is_live: bool,
    ) -> Result<Vec<()>, StoreError> {
        let by_number = Vec::from_iter(events.chunk_by(|a, b| a.delivery_no == b.delivery_no));
        let keys: Vec<_> = by_number.iter().map(|same| key(&same[0].delivery_no)).collect();
        let (stored, now) = (transaction.load_many::<Delivery>(&keys).await?, self.clock.now());
        let mut changes = Vec::with_capacity(keys.len());
        for ((key, same), before) in keys.into_iter().zip(by_number).zip(stored) {
            background::step();
            let after = same.iter().fold(before.clone(), |delivery, event| Some(Delivery::merged(delivery, event)));
            let Some(delivery) = after.filter(|after| Some(after) != before.as_ref()) else { continue };
            transaction.save(key, &delivery);
            let was = standing(before.as_ref());
            let is_recent = is_live && delivery.delivered_at().is_some_and(|at| is_news(at, now));
            let [is_newly_delivered, is_newly_late] =
                [0, 1].map(|it| is_recent && standing(Some(&delivery))[it] && !was[it]);
            changes.push(DeliveryChange { delivery, is_new: before.is_none(), is_newly_delivered, is_newly_late });
        }
        DELIVERY_CHANGES.extend(transaction, now.millis(), [&Items::of(&changes)]);
        Ok(Vec::new())
    }
}

impl Import for DeliveryRecords {
    type Row = DeliveryEvent;

    fn shape(_: Option<&Id>) -> Shape {
        const COLUMNS: &[Column] = &[
            required("delivery_no", Cell::Id),
            required("state", Cell::Id),
            required("at", Cell::Instant),
            optional("order_id", Cell::Id),
            optional("user_id", Cell::Id),
            optional("seller_id", Cell::Id),
            optional("city", Cell::Text),
            optional("region", Cell::Id),
            optional("recipient", Cell::Text),
            optional("carrier", Cell::Text),
            optional("promised_at", Cell::Instant),
        ];
        Shape::flat(COLUMNS, 8_192, &[])
    }

    fn parse(json: &[u8], _: Option<&Id>, _: Timestamp) -> Result<DeliveryEvent, Invalid> {
        json::parse::<DeliveryEvent>(json)?.check()
    }

    async fn load(&self, source: &RowSource<'_>, _: &[u64], rows: &[DeliveryEvent]) -> Result<Loaded, Error> {
        if !source.is_dry_run() {
            self.merge(rows, source.is_live()).await?;
        }
        Ok(Loaded::default())
    }
}
