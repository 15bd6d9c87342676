//! Brings a store of an earlier format up to date, before the node serves. Every migration is here, since one may
//! touch the records of any feature. A record that only gained a field needs none: it has a version of its own.

use kupon_actors::event::{EVENTS, SALES, Sale, goods_bought};
use kupon_actors::format::{self, FORMAT_VERSION};
use kupon_actors::layout::{self, Stored};
use kupon_actors::ledger::{INDEX_READER, LEDGER};
use kupon_actors::{Clock, StartError};
use kupon_campaigns::{STATISTICS_READER, note_gap};
use kupon_catalog::interests::Interests;
use kupon_cluster::{Config, running_members};
use kupon_domain::{Timestamp, order::Order};
use kupon_store::log::{Checkpoint, Cursor, Items, ReaderState};
use kupon_store::record::{decode, decode_start};
use kupon_store::{Key, KeyRange, Store, StoreError, Transaction, pack, unpack};
use kupon_triggers::RELAY;
use kupon_triggers::feed::{CouponFeed, DeliveryFeed, Feed};

const ORDERS_PER_STEP: usize = 2_000;
const ORDER_BYTES_PER_STEP: usize = 500_000;

pub async fn run(store: &Store, clock: &Clock, config: &Config) -> Result<(), StartError> {
    if config.peering.is_some() && format::read(store).await? < FORMAT_VERSION {
        // They could not read what this release writes, and would take orders that a migration has passed.
        let running = running_members(store, config.lease_duration).await?;
        if !running.is_empty() && format::read(store).await? < FORMAT_VERSION {
            return Err(StartError::EarlierReleaseRuns(FORMAT_VERSION, running.join(", ")));
        }
    }
    if let earlier @ ..FORMAT_VERSION = format::read(store).await? {
        tracing::info!("bringing the store from format {earlier} to {FORMAT_VERSION}");
        store.transact(format::urgency(), |transaction| migrate(transaction, clock)).await?;
    }
    while store
        .transact(format::urgency(), |transaction| async move { count_orders(&transaction, clock).await })
        .await?
    {}
    Ok(())
}

/// All that fits in the transaction that raises the format. Formats 3 and 4 only added to the one before.
async fn migrate(transaction: Transaction, clock: &Clock) -> Result<(), StoreError> {
    let stored = transaction.load::<u32>(&layout::format()).await?.unwrap_or(FORMAT_VERSION);
    if stored < 2 {
        transaction.set(uncounted_orders(), layout::orders().begin);
        transaction.save(EVENTS.checkpoint_key(STATISTICS_READER), &reading(Cursor::at(&transaction)));
        note_gap(&transaction, clock.now());
    }
    if stored < 5 {
        move_checkpoints(&transaction).await?;
        // It named a list by its position. Reading the lists again from the first is harmless.
        transaction.clear(layout::erasure_pass());
        transaction.save(layout::format(), &FORMAT_VERSION);
    }
    Ok(())
}

fn reading(cursor: Cursor) -> Checkpoint {
    Checkpoint { cursor, state: ReaderState::Reading }
}

/// Up to format 4, each follower kept its cursor under a key of its own, and no log waited for it.
async fn move_checkpoints(transaction: &Transaction) -> Result<(), StoreError> {
    let (statistics, ledger_index) = (pack(&("digest",)), pack(&("ledger-index",)));
    if let Some(progress) = transaction.get(&statistics).await? {
        let (cursor, complete_from) = decode_start::<(Cursor, Option<Timestamp>)>(&progress)?;
        transaction.save(EVENTS.checkpoint_key(STATISTICS_READER), &reading(cursor));
        complete_from.inspect(|until| note_gap(transaction, *until));
    }
    if let Some(cursor) = transaction.load(&ledger_index).await? {
        transaction.save(LEDGER.checkpoint_key(INDEX_READER), &reading(cursor));
    }
    for (key, cursor) in transaction.scan(KeyRange::under(&("feed",))).await? {
        let (_, reader, feed): (String, String, u16) = unpack(&key)?;
        let reader = if reader == "rules" { RELAY } else { &reader };
        let moved = match feed {
            0 => CouponFeed::LOG.checkpoint_key(&CouponFeed::reader_name(reader)),
            _ => DeliveryFeed::LOG.checkpoint_key(&DeliveryFeed::reader_name(reader)),
        };
        // A topic may have left the configuration long ago, so the log waits for each only once it has started.
        transaction.save(moved, &Checkpoint { cursor: decode(&cursor)?, state: ReaderState::Away });
        transaction.clear(key);
    }
    transaction.clear(statistics);
    transaction.clear(ledger_index);
    Ok(())
}

/// While orders of format 1 are being counted, holds the key of the last one that is.
fn uncounted_orders() -> Key {
    pack(&("uncounted-orders",))
}

/// Format 1 had no record of sales. No node serves until its orders are in it, or a cancel would
/// take back what was never counted. Says whether more are left.
async fn count_orders(transaction: &Transaction, clock: &Clock) -> Result<bool, StoreError> {
    let Some(after) = transaction.get(&uncounted_orders()).await? else {
        return Ok(false);
    };
    let page = transaction.snapshot().range(&layout::orders().after(&after), ORDERS_PER_STEP).await?;
    let (mut sales, mut interests, mut bytes) = (Vec::new(), Interests::default(), 0);
    transaction.clear(uncounted_orders());
    for (key, head) in page.pairs {
        if let Some((user, _)) = layout::parse_order(&key) {
            let Stored::<Order>(order) = transaction.snapshot().complete(&key, &head).await?;
            sales.extend(Sale::of_order(&order, None));
            goods_bought(&order, None).iter().for_each(|goods| interests.note_purchase(&user, order.placed_at, goods));
        }
        transaction.set(uncounted_orders(), key);
        // A full value may go on in others, so it ends the step.
        bytes += if head.len() < kupon_store::VALUE_BYTES_MAX { head.len() } else { ORDER_BYTES_PER_STEP };
        if bytes + interests.bytes() / 2 >= ORDER_BYTES_PER_STEP {
            break;
        }
    }
    SALES.extend(transaction, clock.now().millis(), [&Items::of(&sales)]);
    interests.write(transaction, clock.now());
    Ok(true)
}
