//! This node's index of the products on which a coupon may be used, and a type's list from it.

mod documents;
mod order;
mod query;
mod scan;
mod segment;

pub use order::ProductSort;
pub use query::{Offered, ProductFilter};
pub use scan::Facets;

use super::products::{PRODUCT_CHANGES, ProductChange};
use crate::{keys, product::Product, products::ProductRecord, ranking::Rankings};
use documents::FIELDS;
use kupon_actors::{Error, Node, terms::Terms};
use kupon_domain::{Id, coupon_type::Attribute};
use kupon_search::{Indexed, Readiness, Searchable, check_words};
use kupon_store::{KeyRange, Listing, PageRequest, StoreError, log::Log, record::decode};
use order::Place;
use segment::Snapshot;
use std::sync::Arc;
use tantivy::{Searcher, TantivyDocument, Term, schema::Schema};

struct ProductIndex(Arc<Rankings>);

impl Indexed for ProductIndex {
    type Change = ProductChange;
    type Snapshot = Snapshot;

    const FOLDER: &str = "products";
    const WHAT: &str = "product index";
    const EDITION: u32 = 1;
    const LOG: Log<Vec<ProductChange>> = PRODUCT_CHANGES;
    const MERGED_DOCUMENTS_MAX: usize = 10_000_000;

    fn schema() -> Schema {
        FIELDS.schema.clone()
    }

    fn records() -> KeyRange {
        keys::products()
    }

    fn change_from(record: &[u8]) -> Result<Option<ProductChange>, StoreError> {
        Ok(decode::<ProductRecord>(record)?.into_product().map(ProductChange::Written))
    }

    fn id(change: &ProductChange) -> &Id {
        let (ProductChange::Written(Product { id, .. }) | ProductChange::Deleted(id)) = change;
        id
    }

    fn is_first(_: &ProductChange) -> bool {
        false
    }

    fn term(id: &Id) -> Term {
        FIELDS.having(Attribute::Product, id)
    }

    fn document(change: &ProductChange) -> Option<TantivyDocument> {
        if let ProductChange::Written(product) = change { FIELDS.document(product) } else { None }
    }

    fn snapshot(&self, searcher: Searcher, earlier: Option<&Snapshot>) -> tantivy::Result<Snapshot> {
        Snapshot::new(searcher, earlier, &self.0.numbers)
    }
}

pub struct ProductPage {
    pub products: Listing<Product>,
    /// This and the facets count the whole filtered list.
    pub total: u64,
    pub facets: Facets,
    /// It may lack a change of more than two seconds ago.
    pub stale: bool,
}

#[derive(Clone)]
pub struct ProductLists {
    terms: Terms,
    rankings: Arc<Rankings>,
    index: Arc<Searchable<ProductIndex>>,
}

impl ProductLists {
    pub(crate) fn start(node: &Node, rankings: &Arc<Rankings>) -> Self {
        let index = Searchable::start(node, ProductIndex(rankings.clone()));
        Self { terms: node.terms.clone(), rankings: rankings.clone(), index }
    }

    pub(crate) fn readiness(&self) -> Readiness {
        self.index.readiness.clone()
    }

    pub async fn of_type(
        &self,
        offered: Offered,
        filter: ProductFilter,
        sort: ProductSort,
        page: &PageRequest,
    ) -> Result<ProductPage, Error> {
        check_words(filter.text.as_deref())?;
        let (index, limit) = (&self.index, page.limit);
        let after = page.cursor.as_deref().map(|cursor| Place::read(cursor, sort)).transpose()?;
        let mut stale = index.readiness.check().await? || self.terms.is_behind();
        if sort == ProductSort::Popular {
            stale |= self.rankings.readiness.check().await?;
        }
        let rankings = self.rankings.clone();
        let page = index.search(move |snapshot| snapshot.search(&rankings, &offered, &filter, sort, after, limit));
        Ok(ProductPage { stale, ..page.await? })
    }
}
