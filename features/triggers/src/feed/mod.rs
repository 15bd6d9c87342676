//! The product's own events, as recipes, webhooks and Kafka get them. They are made from the logs when
//! somebody listens, so a checkout pays nothing for them.

mod describe;
mod orders;

pub use describe::{CouponFeed, DeliveryFeed};

use crate::recipe::{Event, own};
use bytes::Bytes;
use kupon_actors::Error;
use kupon_cluster::follower::Batch;
use kupon_domain::Timestamp;
use kupon_store::log::{Cursor, Entry, Log};
use kupon_store::record::Record;
use serde_json::json;

pub const ENTRIES_PER_READ: usize = 512;
const ITEMS_PER_PAGE: usize = 2_000;

pub type Wants<'a> = &'a (dyn Fn(&own::Kind) -> bool + Sync);

/// A log, and the events that its items stand for. Events of one target are all in one feed, and so in order.
pub trait Feed: Clone + Send + Sync + 'static {
    type Item: Record + Send + Sync;

    /// In the names of its followers.
    const NAME: &str;
    const LOG: Log<Vec<Self::Item>>;

    fn has(kind: &str) -> bool;

    /// The name under which `listener` keeps its checkpoint in this feed.
    fn reader_name(listener: &str) -> String {
        format!("{listener}:{}", Self::NAME)
    }

    /// How many events an item may stand for.
    fn count(_: &Self::Item) -> usize {
        1
    }

    /// Each event with the cursor of its entry.
    fn describe(
        &self,
        items: &[(Place, Self::Item)],
        wants: Wants,
    ) -> impl Future<Output = Result<Vec<(Cursor, Event)>, Error>> + Send;

    /// The items, if they are the core's. Recipes' results and reminders are made from those.
    fn of_core(_: &[(Place, Self::Item)]) -> &[(Place, kupon_actors::event::Event)] {
        &[]
    }
}

/// Where in its log an item stands.
#[derive(Clone, Copy, serde::Serialize)]
pub struct Place {
    cursor: Cursor,
    index: usize,
    pub(crate) at: Timestamp,
}

/// Takes as many entries as make one page of events.
pub fn take_page<F: Feed>(batch: &mut Batch<Vec<F::Item>>) -> Vec<(Place, F::Item)> {
    if batch.has_missed() {
        metrics::counter!("kupon_feed_gaps_total").increment(1);
    }
    let (mut items, mut count) = (Vec::new(), 0);
    while count < ITEMS_PER_PAGE
        && let Some(Entry { at_millis, event: found, cursor }) = batch.next()
    {
        count += found.iter().map(F::count).sum::<usize>();
        let at = Timestamp::from_millis(at_millis);
        items.extend(found.into_iter().enumerate().map(|(index, item)| (Place { cursor, index, at }, item)));
    }
    items
}

/// As webhooks and Kafka carry it.
pub fn envelope(event: &Event) -> Bytes {
    json!({"id": event.id, "type": event.kind, "timestamp": event.at, "data": event.data}).to_string().into()
}
