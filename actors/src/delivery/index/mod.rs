//! This node's index of the deliveries. It finds their numbers, and the store fills in the rest.

mod documents;
mod scan;
mod segment;

pub(crate) use documents::DeliveryIndex;

use crate::layout::{self, Owned};
use crate::node::PATIENCE;
use crate::{Error, Listing, Node, PageRequest, batches, search};
use kupon_domain::delivery::{Delivery, State};
use kupon_domain::{Id, Invalid, Timestamp};

#[derive(Debug, Clone, Default)]
pub struct DeliveryFilter {
    pub state: Option<State>,
    pub seller: Option<Id>,
    pub user: Option<Id>,
    pub region: Option<Id>,
    pub late: Option<bool>,
    /// These two bound its earliest event.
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

impl Node {
    /// The newest first, and ties by number.
    pub async fn search_deliveries(&self, filter: DeliveryFilter, page: &PageRequest) -> Result<DeliveryPage, Error> {
        search::check_words(filter.text.as_deref())?;
        let after = page.cursor.as_deref().map(postcard::from_bytes::<(Timestamp, Id)>).transpose();
        let after = after.map_err(|_| Invalid::cursor())?;
        let (stale, limit, asked) = (self.deliveries.check().await?, page.limit, filter.clone());
        let (places, counts) =
            self.deliveries.search(move |snapshot| scan::search(snapshot, &asked, after, limit + 1)).await?;
        let places = Listing::of(places.into_iter(), limit, |place| postcard::to_stdvec(place).unwrap_or_default());
        let Listing { items: keys, next } = places.map(|(_, no)| layout::delivery(&no));
        let stored = batches::read::<Owned<Delivery>>(&self.store, &keys, PATIENCE).await?.into_iter().flatten();
        // The index may be a moment behind, and these two decide who may see a delivery.
        let is = |asked: &Option<Id>, actual: Option<&Id>| asked.is_none() || asked.as_ref() == actual;
        let items = stored
            .map(|Owned(it)| it)
            .filter(|it| is(&filter.seller, it.seller_id.get()) && is(&filter.user, it.user_id.get()));
        Ok(DeliveryPage { deliveries: Listing { items: items.collect(), next }, counts, stale })
    }
}
