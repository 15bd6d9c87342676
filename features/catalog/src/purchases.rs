//! Purchases that were not placed as orders here. Each counts once towards the rankings and its buyer's interests.

use crate::products::{PRODUCTS, goods_of};
use crate::{interests::Interests, keys, purchase::Purchase};
use kupon_actors::event::{SALES, Sale};
use kupon_actors::import::{Cell, Column, Import, Loaded, RowSource, Shape, optional, required};
use kupon_actors::{Clock, Error};
use kupon_domain::{Id, Invalid, Timestamp, json, limits::PURCHASES_PER_REQUEST_MAX, order::Goods};
use kupon_store::{Store, StoreError, Transaction, batches, log::Items};

#[derive(Clone)]
pub struct Purchases {
    pub(crate) store: Store,
    pub(crate) clock: Clock,
}

fn weight(purchase: &Purchase) -> usize {
    let named = [&purchase.user_id, &purchase.seller_id, &purchase.brand_id].into_iter().flatten();
    named.chain([&purchase.id, &purchase.product_id]).chain(purchase.categories()).map(|id| id.len() + 8).sum()
}

impl Purchases {
    /// Counts them all, or refuses them all.
    pub async fn post(&self, purchases: Vec<Purchase>) -> Result<(), Error> {
        Invalid::check_count("purchases", purchases.len(), PURCHASES_PER_REQUEST_MAX, "a request; import more")?;
        let now = self.clock.now();
        let check = |(at, purchase): (usize, Purchase)| {
            purchase.check(now).map_err(|invalid| invalid.within(format_args!("purchases[{at}]")))
        };
        let purchases: Vec<_> = purchases.into_iter().enumerate().map(check).collect::<Result<_, _>>()?;
        self.count_purchases(purchases.iter().collect()).await
    }

    /// Of purchases with one id, the first counts.
    async fn count_purchases(&self, mut purchases: Vec<&Purchase>) -> Result<(), Error> {
        purchases.sort_by_key(|purchase| &purchase.id);
        purchases.dedup_by_key(|purchase| &purchase.id);
        let batches = batches::cut(&purchases, |purchase| weight(purchase), |_, _| false);
        let write =
            |transaction, batch| async move { self.write_purchases(&transaction, batch).await.map(|()| vec![()]) };
        Ok(batches::write(&self.store, batches, write).await.map(drop)?)
    }

    async fn write_purchases(&self, transaction: &Transaction, purchases: &[&Purchase]) -> Result<(), StoreError> {
        let keys: Vec<_> = purchases.iter().map(|purchase| keys::purchase(&purchase.id)).collect();
        let (counted, mut new) = (transaction.get_many(&keys).await?, Vec::new());
        for ((key, purchase), _) in keys.into_iter().zip(purchases).zip(counted).filter(|(_, was)| was.is_none()) {
            transaction.set(key, Vec::new());
            new.push(*purchase);
        }
        let sold = |purchase: &&Purchase| Sale::Sold {
            product: purchase.product_id.clone(),
            at: purchase.at,
            categories: purchase.categories().to_vec(),
        };
        SALES.extend(transaction, self.clock.now().millis(), [&Items::of(&new.iter().map(sold).collect::<Vec<_>>())]);
        self.note_buyers(transaction, &new).await
    }

    /// The catalog tells what a purchase that names no seller leaves out.
    async fn note_buyers(&self, transaction: &Transaction, purchases: &[&Purchase]) -> Result<(), StoreError> {
        let unnamed: Vec<_> = purchases.iter().filter(|it| it.user_id.is_some() && it.seller_id.is_none()).collect();
        let (listed, mut interests) = (
            goods_of(transaction, unnamed.into_iter().map(|it| &it.product_id).collect()).await?,
            Interests::default(),
        );
        for (purchase, user) in purchases.iter().filter_map(|purchase| Some((purchase, purchase.user_id.as_ref()?))) {
            kupon_store::background::step();
            let own = Goods::new(purchase.seller_id.as_ref(), purchase.brand_id.as_ref(), purchase.categories());
            interests.note_purchase(user, purchase.at, &own.or(listed.get(&purchase.product_id)));
        }
        interests.write(transaction, self.clock.now());
        Ok(())
    }
}

impl Import for Purchases {
    type Row = Purchase;

    fn shape(_: Option<&Id>) -> Shape {
        const COLUMNS: &[Column] = &[
            required("id", Cell::Id),
            required("product_id", Cell::Id),
            required("at", Cell::Instant),
            optional("categories", Cell::Ids),
            optional("user_id", Cell::Id),
            optional("seller_id", Cell::Id),
            optional("brand_id", Cell::Id),
        ];
        Shape::flat(COLUMNS, 16_384, &[PRODUCTS])
    }

    fn parse(json: &[u8], _: Option<&Id>, now: Timestamp) -> Result<Purchase, Invalid> {
        json::parse::<Purchase>(json)?.check(now)
    }

    async fn load(&self, source: &RowSource<'_>, _: &[u64], rows: &[Purchase]) -> Result<Loaded, Error> {
        if !source.is_dry_run() {
            self.count_purchases(rows.iter().collect()).await?;
        }
        Ok(Loaded::default())
    }
}
