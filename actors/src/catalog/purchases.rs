//! The record of sales, from which the rankings follow. It names no user, and is never trimmed.

use crate::demand::Interests;
use crate::{Error, Node, batches, layout};
use kupon_domain::catalog::{Purchase, distinct_labels};
use kupon_domain::demand::targeting::Goods;
use kupon_domain::limits::PURCHASES_A_REQUEST_MAX;
use kupon_domain::{Id, Invalid, Timestamp, order::Order};
use kupon_store::{StoreError, Transaction, log::Items, log::Log, record::Record};
use serde::{Deserialize, Serialize};

pub(crate) const SALES: Log<Vec<Sale>> = Log::new("sales");

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Sale {
    Sold {
        product: Id,
        at: Timestamp,
        categories: Vec<Id>,
    },
    /// Repeats what it takes back.
    TakenBack {
        product: Id,
        at: Timestamp,
        categories: Vec<Id>,
    },
    /// The catalog now has the product in these categories.
    Shelved {
        product: Id,
        categories: Vec<Id>,
    },
}

impl Record for Sale {}

impl Sale {
    /// What a step from `before` to `order` adds and takes back.
    pub fn of_order(order: &Order, before: Option<&Order>) -> Vec<Self> {
        let sales = order.sales_since(before).filter_map(|(line, is_sold)| {
            let (product, at, categories) =
                (line.product_id.clone()?, order.placed_at, distinct_labels(&line.categories));
            Some(if is_sold {
                Self::Sold { product, at, categories }
            } else {
                Self::TakenBack { product, at, categories }
            })
        });
        sales.collect()
    }

    pub fn product(&self) -> &Id {
        let (Self::Sold { product, .. } | Self::TakenBack { product, .. } | Self::Shelved { product, .. }) = self;
        product
    }
}

fn weight(purchase: &Purchase) -> usize {
    let named = [&purchase.user_id, &purchase.seller_id, &purchase.brand_id].into_iter().flatten();
    named.chain([&purchase.id, &purchase.product_id]).chain(purchase.categories()).map(|id| id.len() + 8).sum()
}

impl Node {
    /// Counts them all, or refuses them all.
    pub async fn post_purchases(&self, purchases: Vec<Purchase>) -> Result<(), Error> {
        Invalid::check_count("purchases", purchases.len(), PURCHASES_A_REQUEST_MAX, "a request; import more")?;
        let now = self.clock.now();
        let check = |(at, purchase): (usize, Purchase)| {
            purchase.check(now).map_err(|invalid| invalid.within(format_args!("purchases[{at}]")))
        };
        let purchases: Vec<_> = purchases.into_iter().enumerate().map(check).collect::<Result<_, _>>()?;
        self.count_purchases(purchases.iter().collect()).await
    }

    /// Of purchases with one id, the first counts.
    pub(crate) async fn count_purchases(&self, mut purchases: Vec<&Purchase>) -> Result<(), Error> {
        purchases.sort_by_key(|purchase| &purchase.id);
        purchases.dedup_by_key(|purchase| &purchase.id);
        let batches = batches::cut(&purchases, |purchase| weight(purchase), |_, _| false);
        let write =
            |transaction, batch| async move { self.write_purchases(&transaction, batch).await.map(|()| vec![()]) };
        Ok(batches::write(&self.store, batches, write).await.map(drop)?)
    }

    async fn write_purchases(&self, transaction: &Transaction, purchases: &[&Purchase]) -> Result<(), StoreError> {
        let keys: Vec<_> = purchases.iter().map(|purchase| layout::purchase(&purchase.id)).collect();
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
        let (listed, mut interests) =
            (self.goods_of(transaction, unnamed.into_iter().map(|it| &it.product_id)).await?, Interests::default());
        for (purchase, user) in purchases.iter().filter_map(|purchase| Some((purchase, purchase.user_id.as_ref()?))) {
            kupon_store::background::step();
            let own = Goods::new(purchase.seller_id.as_ref(), purchase.brand_id.as_ref(), purchase.categories());
            interests.note_purchase(user, purchase.at, &own.or(listed.get(&purchase.product_id)));
        }
        interests.write(transaction, self.clock.now());
        Ok(())
    }
}
