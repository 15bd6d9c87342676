//! Statistics: one row for each scope, day and currency, summed as they are asked for.

mod follower;

pub use follower::{STATISTICS_READER, note_gap};

use crate::keys;
use bytes::Bytes;
use futures::future::try_join_all;
use kupon_actors::{Clock, Error, Node, terms::Terms};
use kupon_domain::statistics::{Day, Figures, Scope};
use kupon_domain::{Currency, Id, Invalid, Money, Timestamp};
use kupon_store::record::{Record, decode};
use kupon_store::{Key, Listing, PageRequest, Store, StoreError, Transaction, Urgency};
use serde::{Deserialize, Serialize};
use std::{ops::Range, sync::Arc};

const AVERAGE_BASKET_DAYS: i64 = 180;
/// Each is a read of its own.
const SCOPES_PER_PAGE_MAX: usize = 100;

pub struct StatisticsRow {
    pub scope: Scope,
    /// `None` for a sum over days.
    pub day: Option<Day>,
    pub currency: Currency,
    pub figures: Figures,
}

pub struct AverageBasket {
    pub currency: Currency,
    pub value: Money,
    pub orders: u64,
}

async fn read_days(
    transaction: &Transaction,
    scope: &Scope,
    days: &Range<Day>,
) -> Result<Vec<StatisticsRow>, StoreError> {
    let pairs = transaction.scan(keys::figures_within(scope, days)).await?;
    let row = |(key, value): &(Key, Bytes)| {
        let (scope, day, currency) = keys::parse_figures(key)?;
        Ok(StatisticsRow { scope, day: Some(day), currency, figures: decode::<Row>(value)?.0 })
    };
    pairs.iter().map(row).collect()
}

/// The first sellers after `after` that have figures. The platform comes before all.
async fn read_funders(
    transaction: &Transaction,
    mut after: Option<Scope>,
    count: usize,
) -> Result<Vec<Scope>, StoreError> {
    let mut funders = Vec::new();
    while funders.len() < count
        && let Some((key, _)) = transaction.range(&keys::funders_after(after.as_ref()), 1).await?.pairs.first()
    {
        funders.push(after.insert(keys::parse_figures(key)?.0).clone());
    }
    Ok(funders)
}

/// The figures of one scope, day and currency.
#[derive(Serialize, Deserialize)]
pub(crate) struct Row(pub Figures);

/// What happened before this time may be lacking.
#[derive(Serialize, Deserialize)]
pub(crate) struct Gap(pub Timestamp);

impl Record for Row {}
impl Record for Gap {}

#[derive(Clone)]
pub struct Statistics {
    store: Store,
    clock: Clock,
    terms: Terms,
}

impl Statistics {
    pub(crate) async fn start(node: &Node) -> Result<Self, StoreError> {
        let statistics = Self { store: node.store.clone(), clock: node.clock.clone(), terms: node.terms.clone() };
        let follower = follower::StatisticsFollower { statistics: statistics.clone(), shrinkage: 1 };
        node.followers.follow_shared(&node.tasks.bulk(), &node.cluster, STATISTICS_READER, follower).await?;
        node.erasures.register(Arc::new(statistics.clone()));
        Ok(statistics)
    }

    /// Before this, figures may be lacking.
    pub async fn complete_from(&self) -> Result<Option<Timestamp>, StoreError> {
        Ok(self.store.load(Urgency::request(), &keys::statistics_gap()).await?.map(|Gap(until)| until))
    }

    /// Oldest first. Days without figures are left out.
    pub async fn by_day(
        &self,
        scope: &Scope,
        days: &Range<Day>,
        page: &PageRequest,
    ) -> Result<Listing<StatisticsRow>, Error> {
        let after = page.cursor.as_deref().map(postcard::from_bytes::<(Option<Day>, Currency)>).transpose();
        let after = after.map_err(|_| Invalid::cursor())?;
        let read = |transaction: Transaction| async move { read_days(&transaction, scope, days).await };
        let rows = self.store.transact(Urgency::request(), read).await?;
        let following = rows.into_iter().filter(|row| Some((row.day, row.currency)) > after);
        Ok(Listing::of(following, page.limit, |row| postcard::to_stdvec(&(row.day, row.currency)).unwrap_or_default()))
    }

    /// One row for each scope and currency that has figures.
    pub async fn sums(&self, scopes: &[Scope], days: &Range<Day>) -> Result<Vec<StatisticsRow>, Error> {
        let read = |transaction: Transaction| async move {
            try_join_all(scopes.iter().map(|scope| read_days(&transaction, scope, days))).await
        };
        let mut sums = Vec::new();
        for mut rows in self.store.transact(Urgency::request(), read).await? {
            rows.sort_by_key(|row| row.currency);
            for same in rows.chunk_by(|a, b| a.currency == b.currency) {
                let mut figures = Figures::default();
                same.iter().for_each(|row| figures.add(row.figures));
                sums.push(StatisticsRow {
                    scope: same[0].scope.clone(),
                    day: None,
                    currency: same[0].currency,
                    figures,
                });
            }
        }
        Ok(sums)
    }

    /// By id.
    pub async fn by_type(
        &self,
        seller: Option<&Id>,
        days: &Range<Day>,
        page: &PageRequest,
    ) -> Result<Listing<StatisticsRow>, Error> {
        let page = PageRequest { limit: page.limit.min(SCOPES_PER_PAGE_MAX), ..page.clone() };
        let types = self.terms.coupon_types(&page, |terms| seller.is_none() || terms.seller() == seller).await?;
        let scopes = types.map(|entry| Scope::Type(entry.terms.id().clone()));
        Ok(Listing { items: self.sums(&scopes.items, days).await?, next: scopes.next })
    }

    /// The platform, then the sellers by id.
    pub async fn by_funder(&self, days: &Range<Day>, page: &PageRequest) -> Result<Listing<StatisticsRow>, Error> {
        let after = page.cursor.as_deref().map(postcard::from_bytes).transpose().map_err(|_| Invalid::cursor())?;
        let (after, limit) = (&after.map(Scope::Funder), page.limit.min(SCOPES_PER_PAGE_MAX));
        let read = |transaction: Transaction| async move { read_funders(&transaction, after.clone(), limit + 1).await };
        let funders = self.store.transact(Urgency::request(), read).await?;
        let cursor_of = |scope: &Scope| postcard::to_stdvec(&scope.seller()).unwrap_or_default();
        let scopes = Listing::of(funders.into_iter(), limit, cursor_of);
        Ok(Listing { items: self.sums(&scopes.items, days).await?, next: scopes.next })
    }

    /// The seller's goods in its recent orders, for each currency that it has any in.
    pub async fn average_baskets(&self, seller: &Id) -> Result<Vec<AverageBasket>, Error> {
        let Day(today) = Day::of(self.clock.now());
        let days = Day(today - AVERAGE_BASKET_DAYS)..Day(today + 1);
        let rows = self.sums(&[Scope::Funder(Some(seller.clone()))], &days).await?;
        let average = |StatisticsRow { currency, figures: Figures { orders, order_value, .. }, .. }| {
            let value = order_value.checked_div(orders).filter(|value| *value > 0 && orders > 0)?;
            Some(AverageBasket { currency, value: Money(value as u64), orders: orders as u64 })
        };
        Ok(rows.into_iter().filter_map(average).collect())
    }
}
