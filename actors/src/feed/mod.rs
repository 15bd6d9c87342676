//! The product's own events, as recipes, webhooks and Kafka get them. They are made from the logs when
//! somebody listens, so a checkout pays nothing for them.

mod describe;
mod orders;
mod relay;

pub(crate) use relay::relay_forever;

use crate::delivery::{DELIVERY_CHANGES, DeliveryChange};
use crate::event::{self, EVENTS};
use crate::node::BULK_PATIENCE;
use crate::{Error, Node, layout};
use bytes::Bytes;
use kupon_cluster::ShardId;
use kupon_domain::Timestamp;
use kupon_domain::trigger::{Event, own};
use kupon_store::log::{Cursor, Entry, Log, Reading};
use kupon_store::record::Record;
use kupon_store::{StoreError, Transaction, Urgency};
use serde_json::json;

const ENTRIES_A_READ: usize = 512;
const ITEMS_A_PAGE: usize = 2_000;

/// A log. Events of one target are all in one, and so in order.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Feed {
    Coupons = 0,
    Deliveries = 1,
}

/// Where in its log an item stands.
#[derive(Clone, Copy, serde::Serialize)]
struct Place {
    cursor: Cursor,
    index: usize,
    at: Timestamp,
}

/// What follows a reader's cursor.
#[derive(Default)]
pub struct FeedPage {
    /// Each with the cursor of its entry.
    events: Vec<(Cursor, Event)>,
    /// This or the next has what is in the log.
    items: Vec<(Place, event::Event)>,
    changes: Vec<(Place, DeliveryChange)>,
    key: kupon_store::Key,
    stored: Option<Cursor>,
    end: Option<Cursor>,
    pub has_more: bool,
}

impl Feed {
    pub const ALL: [Self; 2] = [Self::Coupons, Self::Deliveries];

    pub fn has(self, kind: &str) -> bool {
        [own::DELIVERY_UPDATED, own::DELIVERED, own::DELIVERY_LATE].iter().any(|it| it.name == kind)
            == (self == Self::Deliveries)
    }
}

impl FeedPage {
    pub fn events(&self) -> impl Iterator<Item = &Event> {
        self.events.iter().map(|(_, event)| event)
    }
}

/// As webhooks and Kafka carry it.
pub fn envelope(event: &Event) -> Bytes {
    json!({"id": event.id, "type": event.kind, "timestamp": event.at, "data": event.data}).to_string().into()
}

impl Node {
    /// One node reads the feeds for all. Two at once would only repeat events.
    pub fn reads_feeds(&self) -> bool {
        self.shards.get(ShardId(0)).is_some()
    }

    /// A reader that is new starts at the oldest entry that the log has.
    pub async fn read_feed(&self, reader: String, feed: Feed, kinds: Vec<String>) -> Result<FeedPage, Error> {
        let node = self.clone();
        let wants = move |kind: &own::Kind| kinds.iter().any(|wanted| wanted == kind.name);
        self.in_bulk(async move {
            let mut page = node.read_page(&reader, feed, None).await?;
            node.describe_page(&mut page, &wants).await.map(|()| page)
        })
        .await
    }

    /// Call once the page's events are safe. Until then they are read again.
    pub async fn pass_feed(&self, page: &FeedPage) -> Result<(), Error> {
        Ok(self.pass_feed_with(page, |_| {}).await?)
    }

    /// `write` takes effect once for a page, whoever else has read it.
    async fn pass_feed_with(&self, page: &FeedPage, write: impl Fn(&Transaction)) -> Result<(), StoreError> {
        let (Some(end), write) = (&page.end, &write) else { return Ok(()) };
        let pass = |transaction: Transaction| async move {
            if transaction.load(&page.key).await? == page.stored {
                write(&transaction);
                transaction.save(page.key.clone(), end);
            }
            Ok(())
        };
        self.store.transact(Urgency::within(BULK_PATIENCE), pass).await
    }

    /// Without its events, which `describe_page` adds.
    async fn read_page(&self, reader: &str, feed: Feed, earliest: Option<Cursor>) -> Result<FeedPage, StoreError> {
        let mut page = FeedPage { key: layout::feed_cursor(reader, feed as u16), ..FeedPage::default() };
        match feed {
            Feed::Coupons => page.items = self.read_items(&EVENTS, &mut page, earliest, event::Event::count).await?,
            Feed::Deliveries => page.changes = self.read_items(&DELIVERY_CHANGES, &mut page, earliest, |_| 1).await?,
        }
        Ok(page)
    }

    async fn read_items<T: Record>(
        &self,
        log: &Log<Vec<T>>,
        page: &mut FeedPage,
        earliest: Option<Cursor>,
        count_of: fn(&T) -> usize,
    ) -> Result<Vec<(Place, T)>, StoreError> {
        let key = &page.key;
        let read = |transaction: Transaction| async move {
            let stored = transaction.load::<Cursor>(key).await?;
            Ok((stored, log.read(&transaction, stored.max(earliest).unwrap_or_default(), ENTRIES_A_READ).await?))
        };
        let (stored, reading) = self.store.transact(Urgency::within(BULK_PATIENCE), read).await?;
        let (mut items, mut count) = (Vec::new(), 0);
        page.stored = stored;
        match reading {
            Reading::Entries { entries, more, .. } => {
                let mut entries = entries.into_iter().peekable();
                while let Some(Entry { at_millis, event: found, cursor }) = entries.next_if(|_| count < ITEMS_A_PAGE) {
                    count += found.iter().map(count_of).sum::<usize>();
                    let at = Timestamp::from_millis(at_millis);
                    items
                        .extend(found.into_iter().enumerate().map(|(index, item)| (Place { cursor, index, at }, item)));
                    page.end = Some(cursor);
                }
                page.has_more = more || entries.peek().is_some();
            }
            Reading::Gap { resumes } => {
                if stored.or(earliest).is_some() {
                    tracing::error!(
                        "events were lost to recipes, webhooks or Kafka; raise --event-log-size or its age"
                    );
                    metrics::counter!("kupon_feed_gaps_total").increment(1);
                }
                (page.end, page.has_more) = (Some(resumes), true);
            }
        }
        Ok(items)
    }
}
