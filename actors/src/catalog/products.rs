//! Writing and reading products. Each change also goes, whole, into a log that the indexes follow.

use super::{SALES, Sale};
use crate::event::{EVENTS, Event};
use crate::node::PATIENCE;
use crate::{Error, Node, layout};
use foldhash::HashMap;
use kupon_domain::catalog::{Product, ProductSpec};
use kupon_domain::demand::targeting::Goods;
use kupon_domain::{Id, Timestamp};
use kupon_store::{StoreError, Transaction, Urgency, background, log::Items, log::Log, record::Record};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

pub(crate) const PRODUCT_CHANGES: Log<Vec<ProductChange>> = Log::new("products");

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum ProductRecord {
    Listed(Product),
    /// Keeps an older write that comes late from bringing the product back, and another seller from its sales.
    Deleted {
        seller: Option<Id>,
        updated_at: Option<Timestamp>,
    },
}

#[derive(Serialize, Deserialize)]
pub(crate) enum ProductChange {
    Written(Product),
    Deleted(Id),
}

impl Record for ProductRecord {}
impl Record for ProductChange {}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ProductWritten {
    Created,
    Replaced,
    /// What is stored has a later `updated_at`.
    Ignored,
}

impl ProductRecord {
    pub fn into_product(self) -> Option<Product> {
        if let Self::Listed(product) = self { Some(product) } else { None }
    }
}

fn listed(record: &Option<ProductRecord>) -> Option<&Product> {
    if let Some(ProductRecord::Listed(product)) = record { Some(product) } else { None }
}

fn check_seller(id: &Id, owner: &Option<Id>, by_seller: Option<&Id>) -> Result<(), Error> {
    match by_seller {
        Some(seller) if owner.as_ref() != Some(seller) => {
            Err(Error::Forbidden(format!("product {id:?} is not seller {seller:?}'s")))
        }
        _ => Ok(()),
    }
}

fn overwrite(
    record: &mut Option<ProductRecord>,
    (id, mut spec): (Id, ProductSpec),
    by_seller: Option<&Id>,
    now: Timestamp,
) -> Result<ProductWritten, Error> {
    spec.seller_id = spec.seller_id.or_else(|| by_seller.cloned());
    if let Some(seller) = by_seller.filter(|&seller| spec.seller_id.as_ref() != Some(seller)) {
        return Err(Error::Forbidden(format!("seller_id: this key writes only products with {seller:?} there")));
    }
    let last_update = match &*record {
        Some(
            ProductRecord::Listed(Product { seller_id: seller, updated_at, .. })
            | ProductRecord::Deleted { seller, updated_at },
        ) => check_seller(&id, seller, by_seller).map(|()| *updated_at)?,
        None => None,
    };
    if spec.is_older_than(last_update) {
        return Ok(ProductWritten::Ignored);
    }
    let written = if listed(record).is_some() { ProductWritten::Replaced } else { ProductWritten::Created };
    *record = Some(ProductRecord::Listed(spec.into_product(id, listed(record), now)));
    Ok(written)
}

/// The changes of one transaction.
#[derive(Default)]
struct Changes(Vec<ProductChange>, Vec<Sale>, Vec<Event>);

impl Changes {
    fn note(
        &mut self,
        transaction: &Transaction,
        id: &Id,
        before: &Option<ProductRecord>,
        after: Option<ProductRecord>,
    ) {
        if *before == after {
            return;
        }
        let [were_in, is_in] = [before, &after].map(|record| listed(record).map_or(&[][..], |it| &it.categories));
        // A deleted product keeps its place among the top sellers, as its purchases stay.
        if listed(&after).is_some() && (were_in != is_in || listed(before).is_none()) {
            self.1.push(Sale::Shelved { product: id.clone(), categories: is_in.to_vec() });
        }
        after.iter().for_each(|record| transaction.save(layout::product(id), record));
        let product = after.and_then(ProductRecord::into_product);
        self.0.push(product.map_or_else(|| ProductChange::Deleted(id.clone()), ProductChange::Written));
    }

    fn announce(self, transaction: &Transaction, now: Timestamp) {
        PRODUCT_CHANGES.extend(transaction, now.millis(), [&Items::of(&self.0)]);
        SALES.extend(transaction, now.millis(), [&Items::of(&self.1)]);
        EVENTS.extend(transaction, now.millis(), [&Items::of(&self.2)]);
    }
}

impl Node {
    pub async fn product(&self, id: &Id) -> Result<Product, Error> {
        let read = |transaction: Transaction| async move { transaction.load(&layout::product(id)).await };
        let record = self.store.transact(Urgency::within(PATIENCE), read).await?;
        record
            .and_then(ProductRecord::into_product)
            .ok_or_else(|| Error::NotFound(format!("there is no product {id:?}")))
    }

    /// Returns the product as it is now, unless it stays deleted.
    pub async fn put_product(
        &self,
        row: (Id, ProductSpec),
        by_seller: Option<&Id>,
    ) -> Result<(Option<Product>, ProductWritten), Error> {
        let row = &row;
        let write = |transaction: Transaction| async move {
            let written = self.write_products(&transaction, &[row], by_seller, true).await?.remove(0);
            let record = transaction.load(&layout::product(&row.0)).await?;
            Ok(written.map(|written| (record.and_then(ProductRecord::into_product), written)))
        };
        self.store.transact(Urgency::within(PATIENCE), write).await?
    }

    /// One outcome a row. Rows of one id stand together, and apply in turn.
    pub(crate) async fn write_products(
        &self,
        transaction: &Transaction,
        rows: &[&(Id, ProductSpec)],
        by_seller: Option<&Id>,
        is_live: bool,
    ) -> Result<Vec<Result<ProductWritten, Error>>, StoreError> {
        let by_id = || rows.chunk_by(|a, b| a.0 == b.0);
        let keys: Vec<_> = by_id().map(|same| layout::product(&same[0].0)).collect();
        let (mut outcomes, mut changes, now) = (Vec::with_capacity(rows.len()), Changes::default(), self.clock.now());
        for (same, before) in by_id().zip(transaction.load_many::<ProductRecord>(&keys).await?) {
            background::step();
            let mut after = before.clone();
            outcomes.extend(same.iter().map(|&row| overwrite(&mut after, row.clone(), by_seller, now)));
            // A file that gives no time of listing may well be the whole back catalog.
            let may_be_new = is_live || same.iter().any(|(_, spec)| spec.listed_at.is_some());
            changes.2.extend(listed(&after).and_then(|it| Event::of_product(listed(&before), it, may_be_new, now)));
            changes.note(transaction, &same[0].0, &before, after);
        }
        changes.announce(transaction, now);
        Ok(outcomes)
    }

    /// What an interest in each of these products is an interest in, as far as the catalog has them.
    pub(crate) async fn goods_of<'a>(
        &self,
        transaction: &Transaction,
        ids: impl Iterator<Item = &'a Id>,
    ) -> Result<HashMap<Id, Goods>, StoreError> {
        let keys: Vec<_> = BTreeSet::from_iter(ids).into_iter().map(|id| layout::product(id)).collect();
        let products = transaction
            .snapshot()
            .load_many(&keys)
            .await?
            .into_iter()
            .flatten()
            .filter_map(ProductRecord::into_product);
        Ok(products
            .map(|it| (it.id, Goods::new(it.seller_id.as_ref(), it.brand_id.as_ref(), &it.categories)))
            .collect())
    }

    /// Deleting what is not there succeeds, so that a repeat does.
    pub async fn delete_product(&self, id: &Id, by_seller: Option<&Id>) -> Result<(), Error> {
        let delete = |transaction: Transaction| async move {
            let before = transaction.load(&layout::product(id)).await?;
            let Some(product) = listed(&before) else {
                return Ok(Ok(()));
            };
            Ok(check_seller(id, &product.seller_id, by_seller).map(|()| {
                let (seller, mut changes) = (product.seller_id.clone(), Changes::default());
                let after = Some(ProductRecord::Deleted { seller, updated_at: product.updated_at });
                changes.note(&transaction, id, &before, after);
                changes.announce(&transaction, self.clock.now());
            }))
        };
        self.store.transact(Urgency::within(PATIENCE), delete).await?
    }
}
