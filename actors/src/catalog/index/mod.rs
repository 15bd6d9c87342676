//! This node's index of the products on which a coupon may be used, and a type's list from it.

mod documents;
mod follow;
mod order;
mod query;
mod scan;
mod segment;

pub(super) use follow::follow;
pub use order::ProductSort;
pub use query::ProductFilter;
pub use scan::Facets;

use super::readiness::Readiness;
use crate::{Error, Listing, Node, PageRequest, TypeEntry};
use arc_swap::ArcSwapOption;
use kupon_domain::catalog::Product;
use order::Place;
use segment::Snapshot;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{sync::Arc, time::Duration};
use tokio::{sync::Semaphore, time::timeout};

const WHAT: &str = "product index";
const QUEUE_PATIENCE: Duration = Duration::from_secs(1);
/// An import pauses at this lag, so that other writes still show in time.
const IMPORT_LAG_MAX: Duration = Duration::from_millis(800);
const IMPORT_PAUSE_MAX: Duration = Duration::from_secs(5);

pub(super) struct ProductIndex {
    snapshot: ArcSwapOption<Snapshot>,
    readiness: Readiness,
    /// Set by a search that could not read the files.
    is_damaged: AtomicBool,
    /// A search keeps a core busy, so more at once would only hold up baskets.
    searches: Arc<Semaphore>,
}

impl Default for ProductIndex {
    fn default() -> Self {
        let searches = Arc::new(Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from)));
        Self { snapshot: Default::default(), readiness: Default::default(), is_damaged: false.into(), searches }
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

impl Node {
    pub async fn products_of_type(
        &self,
        entry: Arc<TypeEntry>,
        filter: ProductFilter,
        sort: ProductSort,
        page: &PageRequest,
    ) -> Result<ProductPage, Error> {
        filter.check()?;
        let (index, limit) = (&self.catalog.index, page.limit);
        let after = page.cursor.as_deref().map(|cursor| Place::read(cursor, sort)).transpose()?;
        let mut stale = index.readiness.check(WHAT).await? || self.terms.is_behind();
        if sort == ProductSort::Popular {
            stale |= self.catalog.ranking.check().await?;
        }
        let permit = timeout(QUEUE_PATIENCE, index.searches.clone().acquire_owned()).await;
        let permit = permit.map_err(|_| Error::Overloaded("product searches".into()))?;
        let (node, snapshot) =
            (self.clone(), index.snapshot.load_full().ok_or_else(|| Error::Rebuilding(WHAT.into()))?);
        let search = move || (snapshot.search(&node.catalog, &entry, &filter, sort, after, limit), permit).0;
        let outcome = tokio::task::spawn_blocking(search).await.map_err(|panic| panic.to_string());
        match outcome.and_then(|outcome| outcome.map_err(|error| error.to_string())) {
            Ok(page) => Ok(ProductPage { stale, ..page }),
            Err(cause) => {
                tracing::error!(cause, "cannot search the product index");
                index.is_damaged.store(true, Relaxed);
                Err(Error::Rebuilding(WHAT.into()))
            }
        }
    }

    pub(crate) async fn let_product_index_catch_up(&self) {
        self.catalog.index.readiness.wait(IMPORT_PAUSE_MAX, IMPORT_LAG_MAX).await;
    }

    /// `None` while it is being built.
    pub(crate) fn product_index_lag(&self) -> Option<Duration> {
        self.catalog.index.readiness.lag()
    }
}
