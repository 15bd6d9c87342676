//! The store's format: stamped at the first start, and brought up to date at the first start of a later release.

use crate::catalog::{SALES, Sale};
use crate::demand::Interests;
use crate::event::goods_bought;
use crate::layout::{self, Stored};
use crate::statistics::Progress;
use crate::{Clock, StartError};
use kupon_cluster::{Config, running_members};
use kupon_domain::order::Order;
use kupon_store::{Priority, Store, StoreError, Transaction, Urgency, log::Cursor, log::Items};
use std::time::Duration;

/// Raised by any change to a key or a record that an earlier release could not read.
pub const FORMAT_VERSION: u32 = 4;
const PATIENCE: Duration = Duration::from_secs(30);
const ORDERS_A_STEP: usize = 2_000;
const ORDER_BYTES_A_STEP: usize = 500_000;

pub(crate) async fn prepare(store: &Store, clock: &Clock, config: &Config) -> Result<(), StartError> {
    let urgency = || Urgency::within(PATIENCE).at(Priority::Control);
    let read = |transaction: Transaction| async move { transaction.load::<u32>(&layout::format()).await };
    let is_restoring = |transaction: Transaction| async move { transaction.get(&layout::restoring()).await };
    if store.transact(urgency(), is_restoring).await?.is_some() {
        return Err(StartError::HalfRestored);
    }
    let is_earlier = |stored: Option<u32>| stored.is_some_and(|stored| stored < FORMAT_VERSION);
    if config.peering.is_some() && is_earlier(store.transact(urgency(), read).await?) {
        // They could not read what this release writes, and would take orders that a migration has passed.
        let running = running_members(store, config.lease_duration).await?;
        if !running.is_empty() && is_earlier(store.transact(urgency(), read).await?) {
            return Err(StartError::EarlierReleaseRuns(running.join(", ")));
        }
    }
    let stamp = |transaction: Transaction| async move {
        let stored = transaction.load::<u32>(&layout::format()).await?;
        if stored == Some(1) {
            transaction.set(layout::uncounted_orders(), layout::orders().begin);
            let progress = Progress { cursor: Cursor::at(&transaction), complete_from: Some(clock.now()) };
            transaction.save(layout::digest_progress(), &progress);
        }
        if stored < Some(FORMAT_VERSION) {
            transaction.save(layout::format(), &FORMAT_VERSION);
        }
        Ok(stored)
    };
    match store.transact(urgency(), stamp).await? {
        Some(newer) if newer > FORMAT_VERSION => return Err(StartError::NewerFormat(newer)),
        Some(earlier @ ..FORMAT_VERSION) => {
            tracing::info!("bringing the store from format {earlier} to {FORMAT_VERSION}")
        }
        _ => {}
    }
    while store.transact(urgency(), |transaction| async move { count_orders(&transaction, clock).await }).await? {}
    Ok(())
}

/// Format 1 had no record of sales. No node serves until its orders are in it, or a cancel would
/// take back what was never counted. Says whether more are left.
async fn count_orders(transaction: &Transaction, clock: &Clock) -> Result<bool, StoreError> {
    let Some(after) = transaction.get(&layout::uncounted_orders()).await? else {
        return Ok(false);
    };
    let page = transaction.snapshot().range(&layout::orders().after(&after), ORDERS_A_STEP).await?;
    let (mut sales, mut interests, mut bytes) = (Vec::new(), Interests::default(), 0);
    transaction.clear(layout::uncounted_orders());
    for (key, head) in page.pairs {
        if let Some((user, _)) = layout::parse_order(&key) {
            let Stored::<Order>(order) = transaction.snapshot().complete(&key, &head).await?;
            sales.extend(Sale::of_order(&order, None));
            goods_bought(&order, None).iter().for_each(|goods| interests.note_purchase(&user, order.placed_at, goods));
        }
        transaction.set(layout::uncounted_orders(), key);
        // A full value may go on in others, so it ends the step.
        bytes += if head.len() < kupon_store::VALUE_BYTES_MAX { head.len() } else { ORDER_BYTES_A_STEP };
        if bytes + interests.bytes() / 2 >= ORDER_BYTES_A_STEP {
            break;
        }
    }
    SALES.extend(transaction, clock.now().millis(), [&Items::of(&sales)]);
    interests.write(transaction, clock.now());
    Ok(true)
}
