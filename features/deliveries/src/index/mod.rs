//! This node's index of the deliveries. It finds their numbers, and the store fills in the rest.

mod documents;
mod indexed;
mod scan;
mod segment;

use crate::delivery::{Delivery, State};
use crate::records;
use indexed::DeliveryIndex;
use kupon_actors::{Error, Node};
use kupon_domain::{Id, Invalid, Timestamp};
use kupon_search::{Readiness, Searchable, check_words};
use kupon_store::{Listing, PageRequest, Store, TIMEOUT, batches};
use std::sync::Arc;

#[derive(Debug, Clone, Default)]
pub struct DeliveryFilter {
    pub state: Option<State>,
    pub seller: Option<Id>,
    pub user: Option<Id>,
    pub region: Option<Id>,
    pub late: Option<bool>,
    /// Its earliest event is at `from` or later, and before `to`.
    pub from: Option<Timestamp>,
    pub to: Option<Timestamp>,
    pub text: Option<String>,
}

pub struct DeliveryPage {
    pub deliveries: Listing<Delivery>,
    /// Of the whole filtered list, by `State`.
    pub counts: [u64; State::ALL.len()],
    /// It may lack a change of more than two seconds ago.
    pub stale: bool,
}

#[derive(Clone)]
pub struct DeliverySearch {
    store: Store,
    index: Arc<Searchable<DeliveryIndex>>,
}

impl DeliverySearch {
    pub(crate) fn start(node: &Node) -> Self {
        Self { store: node.store.clone(), index: Searchable::start(node, DeliveryIndex(node.tasks.bulk())) }
    }

    pub(crate) fn readiness(&self) -> Readiness {
        self.index.readiness.clone()
    }

    /// The newest first, and ties by number.
    pub async fn search(&self, filter: DeliveryFilter, page: &PageRequest) -> Result<DeliveryPage, Error> {
        check_words(filter.text.as_deref())?;
        let after = page.cursor.as_deref().map(postcard::from_bytes::<(Timestamp, Id)>).transpose();
        let after = after.map_err(|_| Invalid::cursor())?;
        let (stale, limit, asked) = (self.index.readiness.check().await?, page.limit, filter.clone());
        let (places, counts) =
            self.index.search(move |snapshot| scan::search(snapshot, &asked, after, limit + 1)).await?;
        let places = Listing::of(places.into_iter(), limit, |place| postcard::to_stdvec(place).unwrap_or_default());
        let Listing { items: keys, next } = places.map(|(_, no)| records::key(&no));
        let stored = batches::read::<Delivery>(&self.store, &keys, TIMEOUT).await?.into_iter().flatten();
        // The index may be a moment behind, and these two decide who may see a delivery.
        let is = |asked: &Option<Id>, actual: Option<&Id>| asked.is_none() || asked.as_ref() == actual;
        let items = stored.filter(|it| is(&filter.seller, it.seller_id.get()) && is(&filter.user, it.user_id.get()));
        Ok(DeliveryPage { deliveries: Listing { items: items.collect(), next }, counts, stale })
    }
}
