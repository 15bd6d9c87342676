//! An erased user's deliveries stay, without the user, the recipient and the city.

use crate::delivery::Delivery;
use crate::index::{DeliveryFilter, DeliverySearch};
use crate::records::{self, DELIVERY_CHANGES, DeliveryChange, DeliveryRecords};
use async_trait::async_trait;
use kupon_actors::erasure::{SharedList, UserData};
use kupon_actors::{Error, erased::Subject};
use kupon_domain::Id;
use kupon_store::{PageRequest, Transaction, Urgency, log::Items};

const DELIVERIES_PER_ROUND: usize = 200;

pub(crate) struct ErasedDeliveries {
    pub records: DeliveryRecords,
    pub search: DeliverySearch,
}

#[async_trait]
impl UserData for ErasedDeliveries {
    async fn erase(&self, user: &Id) -> Result<(), Error> {
        self.records.index.catch_up().await?;
        let filter = DeliveryFilter { user: Some(user.clone()), ..DeliveryFilter::default() };
        let mut page = PageRequest::first(DELIVERIES_PER_ROUND);
        loop {
            let found = self.search.search(filter.clone(), &page).await?.deliveries;
            let keys = &Vec::from_iter(found.items.iter().map(|it| records::key(&it.no)));
            let erase = |transaction: Transaction| async move {
                let (stored, mut changes) = (transaction.load_many::<Delivery>(keys).await?, Vec::new());
                for mut delivery in stored.into_iter().flatten().filter(|it| it.user_id.get() == Some(user)) {
                    delivery.erase();
                    transaction.save(records::key(&delivery.no), &delivery);
                    Subject::Delivery(delivery.no.clone()).enqueue(&transaction);
                    changes.push(DeliveryChange {
                        delivery,
                        is_new: false,
                        is_newly_delivered: false,
                        is_newly_late: false,
                    });
                }
                DELIVERY_CHANGES.extend(&transaction, self.records.clock.now().millis(), [&Items::of(&changes)]);
                Ok(())
            };
            self.records.store.transact(Urgency::cleanup(), erase).await?;
            page.cursor = found.next;
            if page.cursor.is_none() {
                return Ok(());
            }
        }
    }

    fn shared_lists(&self) -> Vec<Box<dyn SharedList>> {
        vec![<dyn SharedList>::plain(DELIVERY_CHANGES.entries(), |transaction, erased, key, value| {
            DELIVERY_CHANGES.rewrite(transaction, key, value, |changes| {
                for it in changes.iter_mut().map(|change| &mut change.delivery) {
                    if erased.deliveries.contains(&*it.no)
                        || it.user_id.get().is_some_and(|user| erased.had_at_key(user, key))
                    {
                        it.erase();
                    }
                }
            })
        })]
    }
}
