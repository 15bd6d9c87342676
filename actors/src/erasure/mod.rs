//! Erasing a user.
//!
//! The request deletes all that is stored under the user. Lists that are shared with others, such as the ledger
//! and the logs, have no index by user: a sweep reads them through once for all the erasures that wait.

mod account;
mod scrub;
mod sweep;

pub(crate) use account::ErasedDraw;
#[cfg(test)]
pub(crate) use sweep::Pass;
pub(crate) use sweep::sweep_forever;

use crate::call::Call;
use crate::delivery::{DELIVERY_CHANGES, DeliveryChange};
use crate::layout::{self, Owned};
use crate::node::BULK_PATIENCE;
use crate::shard::Task;
use crate::{Author, DeliveryFilter, Error, Job, JobKind, Node, PageRequest};
use kupon_domain::{Id, Timestamp, delivery::Delivery, relation::Relation, wallet::GrantId};
use kupon_store::record::{Record, decode, encode};
use kupon_store::{Key, KeyRange, Priority, StoreError, Transaction, Urgency, log::Items};
use serde::{Deserialize, Serialize};
use std::{sync::Arc, time::Duration};

const KEYS_A_ROUND: usize = 200;
/// Enough for the sweep of a small deployment.
const SWEEP_PATIENCE: Duration = Duration::from_secs(4);

/// Waits for the sweep. Its versionstamp parts what is to go from what a new user of the same id does.
#[derive(Serialize, Deserialize)]
pub(crate) enum Subject {
    User { id: Id, at: Timestamp, job: GrantId },
    Delivery(Id),
}

impl Record for Subject {}

/// A full disk must not keep anyone from being erased.
fn urgency() -> Urgency {
    Urgency::within(BULK_PATIENCE).at(Priority::Cleanup)
}

impl Node {
    /// Returns the job of the sweep.
    pub async fn erase_user(&self, user: Id, author: &Author) -> Result<Job, Error> {
        let (node, job) = (self.clone(), Arc::new(self.new_job(JobKind::Erasure, author)));
        let (id, shard) = (job.id, self.cluster.shard_of(&user));
        self.take_in_bulk(async move {
            node.erase_deliveries(&user).await?;
            let unrelate = |transaction: &Transaction, _, value: &[u8]| {
                decode(value).map(|Owned::<Relation>(relation)| node.erase_relation(transaction, &relation))
            };
            node.clear_all(layout::relations_of(&user), unrelate).await?;
            let profile = layout::profile(shard, &user);
            let clear = |transaction: &Transaction, key, _: &[u8]| {
                if key == profile {
                    transaction.clear_record(key)
                } else {
                    transaction.clear(key)
                };
                Ok(())
            };
            node.clear_all(layout::spins_of(&user), clear).await?;
            node.clear_all(layout::inbox(shard, &user), clear).await?;
            node.route(shard, Call::Shard(shard, Task::Erase(user, job)), BULK_PATIENCE).await
        })
        .await?;
        self.wait_for_job(id, SWEEP_PATIENCE).await
    }

    async fn clear_all(
        &self,
        range: KeyRange,
        clear: impl Fn(&Transaction, Key, &[u8]) -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        let (range, clear) = (&range, &clear);
        let round = |transaction: Transaction| async move {
            let page = transaction.range(range, KEYS_A_ROUND).await?;
            page.pairs.into_iter().try_for_each(|(key, value)| clear(&transaction, key, &value)).map(|()| page.more)
        };
        while self.store.transact(urgency(), round).await? {}
        Ok(())
    }

    async fn erase_deliveries(&self, user: &Id) -> Result<(), Error> {
        self.deliveries.catch_up().await?;
        let (filter, mut cursor) = (DeliveryFilter { user: Some(user.clone()), ..DeliveryFilter::default() }, None);
        loop {
            let found = self.search_deliveries(filter.clone(), &PageRequest { limit: KEYS_A_ROUND, cursor }).await?;
            let keys = &Vec::from_iter(found.deliveries.items.iter().map(|it| layout::delivery(&it.no)));
            let erase = |transaction: Transaction| async move {
                let (stored, mut changes) = (transaction.load_many::<Owned<Delivery>>(keys).await?, Vec::new());
                for mut delivery in stored.into_iter().flatten().filter(|it| it.0.user_id.get() == Some(user)) {
                    delivery.0.erase();
                    transaction.save(layout::delivery(&delivery.0.no), &delivery);
                    transaction.append(&layout::erasure_queue(), encode(&Subject::Delivery(delivery.0.no.clone())));
                    changes.push(DeliveryChange {
                        delivery: delivery.0,
                        is_new: false,
                        is_newly_delivered: false,
                        is_newly_late: false,
                    });
                }
                DELIVERY_CHANGES.extend(&transaction, self.clock.now().millis(), [&Items::of(&changes)]);
                Ok(())
            };
            self.store.transact(urgency(), erase).await?;
            cursor = found.deliveries.next;
            if cursor.is_none() {
                return Ok(());
            }
        }
    }
}
