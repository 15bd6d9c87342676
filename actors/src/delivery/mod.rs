//! Deliveries: each whole in the store by its number, and each change in a log that indexes and listeners follow.

mod index;
mod sources;

pub(crate) use index::DeliveryIndex;
pub use index::{DeliveryFilter, DeliveryPage};
pub use sources::{NATIVE_SOURCE, Posted};

use crate::layout::{self, Owned};
use crate::node::PATIENCE;
use crate::{Error, Node, batches, search};
use kupon_domain::delivery::{Delivery, DeliveryEvent};
use kupon_domain::{Id, trigger::is_news};
use kupon_store::{StoreError, Transaction, Urgency, background, log::Items, log::Log, record::Record};
use serde::{Deserialize, Serialize};

pub(crate) const DELIVERY_CHANGES: Log<Vec<DeliveryChange>> = Log::new("deliveries");

#[derive(Serialize, Deserialize)]
pub(crate) struct DeliveryChange {
    pub delivery: Delivery,
    pub is_new: bool,
    /// This and the next are never set for history.
    pub is_newly_delivered: bool,
    pub is_newly_late: bool,
}

impl Record for DeliveryChange {}

/// Whether it is delivered, and whether late. Neither counts while there is nobody to tell.
fn standing(delivery: Option<&Delivery>) -> [bool; 2] {
    let addressed = delivery.filter(|delivery| delivery.user_id.get().is_some());
    addressed.map_or([false; 2], |delivery| [delivery.delivered_at().is_some(), delivery.is_late()])
}

pub(crate) fn start(node: &Node) {
    node.spawn_bulk(search::follow::<DeliveryIndex>(node.clone()));
}

impl Node {
    pub async fn delivery(&self, no: &Id) -> Result<Delivery, Error> {
        let read = |transaction: Transaction| async move { transaction.load(&layout::delivery(no)).await };
        let stored: Option<Owned<Delivery>> = self.store.transact(Urgency::within(PATIENCE), read).await?;
        Ok(stored.ok_or_else(|| Error::NotFound(format!("there is no delivery {no:?}")))?.0)
    }

    /// Unless `is_live`, they are history, and set nothing off.
    pub(crate) async fn merge_deliveries(&self, events: &[DeliveryEvent], is_live: bool) -> Result<(), Error> {
        self.deliveries.let_catch_up().await;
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
        let keys: Vec<_> = by_number.iter().map(|same| layout::delivery(&same[0].delivery_no)).collect();
        let (stored, now) = (transaction.load_many::<Owned<Delivery>>(&keys).await?, self.clock.now());
        let mut changes = Vec::with_capacity(keys.len());
        for ((key, same), before) in keys.into_iter().zip(by_number).zip(stored) {
            background::step();
            let before = before.map(|Owned(delivery)| delivery);
            let after = same.iter().fold(before.clone(), |delivery, event| Some(Delivery::merged(delivery, event)));
            let Some(delivery) = after.filter(|after| Some(after) != before.as_ref()).map(Owned) else { continue };
            transaction.save(key, &delivery);
            let (Owned(delivery), was) = (delivery, standing(before.as_ref()));
            let is_recent = is_live && delivery.delivered_at().is_some_and(|at| is_news(at, now));
            let [is_newly_delivered, is_newly_late] =
                [0, 1].map(|it| is_recent && standing(Some(&delivery))[it] && !was[it]);
            changes.push(DeliveryChange { delivery, is_new: before.is_none(), is_newly_delivered, is_newly_late });
        }
        DELIVERY_CHANGES.extend(transaction, now.millis(), [&Items::of(&changes)]);
        Ok(Vec::new())
    }
}
