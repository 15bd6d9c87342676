//! Writing and reading products. Each change also goes, whole, into a log that the indexes follow.

use crate::keys;
use crate::product::{Product, ProductSpec};
use foldhash::HashMap;
use kupon_actors::event::{EVENTS, Event, ProductNews, SALES, Sale};
use kupon_actors::import::{Cell, Column, Import, Loaded, RowSource, Shape, optional, refusals, required};
use kupon_actors::{Clock, Error};
use kupon_domain::{Id, Invalid, Timestamp, is_news, json, order::Goods};
use kupon_search::Readiness;
use kupon_store::log::{Items, Log};
use kupon_store::{Store, StoreError, Transaction, Urgency, background, batches, record::Record};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

pub const PRODUCTS: &str = "products";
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

/// What shoppers may want to hear of a write to a product.
fn news_of(before: Option<&Product>, after: &Product, may_be_new: bool, now: Timestamp) -> Option<Event> {
    let Product { id, name, seller_id, brand_id, currency, price, .. } = after;
    let news = || {
        let (id, name, seller, brand) = (id.clone(), name.clone(), seller_id.clone(), brand_id.clone());
        ProductNews { id, name, seller, brand, currency: *currency, price: *price }
    };
    let is_listed = may_be_new && before.is_none_or(|before| !before.active) && is_news(after.listed_at, now);
    let is_recent =
        after.updated_at.is_none_or(|at| is_news(at, now) || before.is_some_and(|it| it.updated_at == Some(at)));
    match before.filter(|before| before.currency == *currency && before.price > *price) {
        _ if !after.active => None,
        _ if is_listed => Some(Event::Listed(news())),
        dearer => dearer.filter(|_| is_recent).map(|before| Event::PriceDropped { product: news(), was: before.price }),
    }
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
        after.iter().for_each(|record| transaction.save(keys::product(id), record));
        let product = after.and_then(ProductRecord::into_product);
        self.0.push(product.map_or_else(|| ProductChange::Deleted(id.clone()), ProductChange::Written));
    }

    fn announce(self, transaction: &Transaction, now: Timestamp) {
        PRODUCT_CHANGES.extend(transaction, now.millis(), [&Items::of(&self.0)]);
        SALES.extend(transaction, now.millis(), [&Items::of(&self.1)]);
        EVENTS.extend(transaction, now.millis(), [&Items::of(&self.2)]);
    }
}

#[derive(Clone)]
pub struct Products {
    pub(crate) store: Store,
    pub(crate) clock: Clock,
    pub(crate) index: Readiness,
}

impl Products {
    pub async fn get(&self, id: &Id) -> Result<Product, Error> {
        let record = self.store.load(Urgency::request(), &keys::product(id)).await?;
        record
            .and_then(ProductRecord::into_product)
            .ok_or_else(|| Error::NotFound(format!("there is no product {id:?}")))
    }

    /// Returns the product as it is now, unless it stays deleted.
    pub async fn put(
        &self,
        row: (Id, ProductSpec),
        by_seller: Option<&Id>,
    ) -> Result<(Option<Product>, ProductWritten), Error> {
        let row = &row;
        let write = |transaction: Transaction| async move {
            let written = self.write_products(&transaction, &[row], by_seller, true).await?.remove(0);
            let record = transaction.load(&keys::product(&row.0)).await?;
            Ok(written.map(|written| (record.and_then(ProductRecord::into_product), written)))
        };
        self.store.transact(Urgency::request(), write).await?
    }

    /// One outcome a row. Rows of one id stand together, and apply in turn.
    async fn write_products(
        &self,
        transaction: &Transaction,
        rows: &[&(Id, ProductSpec)],
        by_seller: Option<&Id>,
        is_live: bool,
    ) -> Result<Vec<Result<ProductWritten, Error>>, StoreError> {
        let by_id = || rows.chunk_by(|a, b| a.0 == b.0);
        let keys: Vec<_> = by_id().map(|same| keys::product(&same[0].0)).collect();
        let (mut outcomes, mut changes, now) = (Vec::with_capacity(rows.len()), Changes::default(), self.clock.now());
        for (same, before) in by_id().zip(transaction.load_many::<ProductRecord>(&keys).await?) {
            background::step();
            let mut after = before.clone();
            outcomes.extend(same.iter().map(|&row| overwrite(&mut after, row.clone(), by_seller, now)));
            // A file that gives no time of listing may well be the whole back catalog.
            let may_be_new = is_live || same.iter().any(|(_, spec)| spec.listed_at.is_some());
            changes.2.extend(listed(&after).and_then(|it| news_of(listed(&before), it, may_be_new, now)));
            changes.note(transaction, &same[0].0, &before, after);
        }
        changes.announce(transaction, now);
        Ok(outcomes)
    }

    /// Deleting what is not there succeeds, so that a repeat does.
    pub async fn delete(&self, id: &Id, by_seller: Option<&Id>) -> Result<(), Error> {
        let delete = |transaction: Transaction| async move {
            let before = transaction.load(&keys::product(id)).await?;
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
        self.store.transact(Urgency::request(), delete).await?
    }
}

/// What an interest in each of these products is an interest in, as far as the catalog has them.
pub async fn goods_of(transaction: &Transaction, ids: BTreeSet<&Id>) -> Result<HashMap<Id, Goods>, StoreError> {
    let records =
        transaction.snapshot().load_many(&Vec::from_iter(ids.into_iter().map(|id| keys::product(id)))).await?;
    let products = records.into_iter().flatten().filter_map(ProductRecord::into_product);
    Ok(products.map(|it| (it.id, Goods::new(it.seller_id.as_ref(), it.brand_id.as_ref(), &it.categories))).collect())
}

impl Import for Products {
    type Row = (Id, ProductSpec);

    fn shape(_: Option<&Id>) -> Shape {
        const COLUMNS: &[Column] = &[
            required("id", Cell::Id),
            required("name", Cell::Text),
            required("currency", Cell::Id),
            required("price", Cell::Money),
            optional("seller_id", Cell::Id),
            optional("brand_id", Cell::Id),
            optional("categories", Cell::Ids),
            optional("tags", Cell::Ids),
            optional("on_sale", Cell::Flag),
            optional("coupons_allowed", Cell::Flag),
            optional("active", Cell::Flag),
            optional("listed_at", Cell::Instant),
            optional("updated_at", Cell::Instant),
        ];
        Shape::flat(COLUMNS, 8_192, &[PRODUCTS])
    }

    fn parse(json: &[u8], _: Option<&Id>, _: Timestamp) -> Result<Self::Row, Invalid> {
        json::parse::<ProductSpec>(json)?.check(None)
    }

    async fn load(&self, source: &RowSource<'_>, lines: &[u64], rows: &[Self::Row]) -> Result<Loaded, Error> {
        self.index.let_catch_up().await;
        let mut sorted: Vec<_> = rows.iter().zip(lines.iter().copied()).collect();
        sorted.sort_by_key(|((id, _), _)| id);
        let (rows, lines): (Vec<_>, Vec<_>) = sorted.into_iter().unzip();
        let batches = batches::cut(&rows, |(id, spec)| id.len() + spec.text_bytes(), |a, b| a.0 == b.0);
        let write = |transaction: Transaction, batch| async move {
            let outcomes = self.write_products(&transaction, batch, source.seller(), source.is_live()).await?;
            if source.is_dry_run() {
                transaction.discard();
            }
            Ok(outcomes)
        };
        Ok(refusals(lines, batches::write(&self.store, batches, write).await?).into())
    }
}
