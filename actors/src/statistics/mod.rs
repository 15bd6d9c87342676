//! Statistics: one row for each scope, day and currency, summed as they are asked for.

mod digest;

pub(crate) use digest::{Progress, digest_forever};

use crate::layout::Owned;
use crate::node::PATIENCE;
use crate::{Error, Listing, Node, PageRequest, layout};
use futures::future::try_join_all;
use kupon_domain::statistics::{Day, Figures, Scope};
use kupon_domain::{Currency, Id, Invalid, Money, Timestamp};
use kupon_store::{StoreError, Transaction, Urgency, record::decode};
use std::ops::Range;

const AVERAGE_BASKET_DAYS: i64 = 180;
/// Each is a read of its own.
const SCOPES_A_PAGE_MAX: usize = 100;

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
    let pairs = transaction.scan(layout::figures_within(scope, days)).await?;
    let row = |(key, value): (Vec<u8>, bytes::Bytes)| {
        let (scope, day, currency) = layout::parse_figures(&key)?;
        Ok(StatisticsRow { scope, day: Some(day), currency, figures: decode::<Owned<Figures>>(&value)?.0 })
    };
    pairs.into_iter().map(row).collect()
}

/// The first sellers after `after` that have figures. The platform comes before all.
async fn read_funders(
    transaction: &Transaction,
    mut after: Option<Scope>,
    count: usize,
) -> Result<Vec<Scope>, StoreError> {
    let mut funders = Vec::new();
    while funders.len() < count
        && let Some((key, _)) = transaction.range(&layout::funders_after(after.as_ref()), 1).await?.pairs.first()
    {
        funders.push(after.insert(layout::parse_figures(key)?.0).clone());
    }
    Ok(funders)
}

impl Node {
    /// Before this, figures may be lacking.
    pub async fn statistics_complete_from(&self) -> Result<Option<Timestamp>, Error> {
        let read = |transaction: Transaction| async move { digest::read_progress(&transaction).await };
        Ok(self.store.transact(Urgency::within(PATIENCE), read).await?.complete_from)
    }

    /// Oldest first. Days without figures are left out.
    pub async fn statistics_by_day(
        &self,
        scope: &Scope,
        days: &Range<Day>,
        page: &PageRequest,
    ) -> Result<Listing<StatisticsRow>, Error> {
        let after = page.cursor.as_deref().map(postcard::from_bytes::<(Option<Day>, Currency)>).transpose();
        let after = after.map_err(|_| Invalid::cursor())?;
        let read = |transaction: Transaction| async move { read_days(&transaction, scope, days).await };
        let rows = self.store.transact(Urgency::within(PATIENCE), read).await?;
        let following = rows.into_iter().filter(|row| Some((row.day, row.currency)) > after);
        Ok(Listing::of(following, page.limit, |row| postcard::to_stdvec(&(row.day, row.currency)).unwrap_or_default()))
    }

    /// One row for each scope and currency that has figures.
    pub async fn sum_statistics(&self, scopes: &[Scope], days: &Range<Day>) -> Result<Vec<StatisticsRow>, Error> {
        let read = |transaction: Transaction| async move {
            try_join_all(scopes.iter().map(|scope| read_days(&transaction, scope, days))).await
        };
        let mut sums = Vec::new();
        for mut rows in self.store.transact(Urgency::within(PATIENCE), read).await? {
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
    pub async fn statistics_by_type(
        &self,
        seller: Option<&Id>,
        days: &Range<Day>,
        page: &PageRequest,
    ) -> Result<Listing<StatisticsRow>, Error> {
        let page = PageRequest { limit: page.limit.min(SCOPES_A_PAGE_MAX), ..page.clone() };
        let types = self.coupon_types(&page, |terms| seller.is_none() || terms.seller() == seller).await?;
        let scopes = types.map(|entry| Scope::Type(entry.terms.id().clone()));
        Ok(Listing { items: self.sum_statistics(&scopes.items, days).await?, next: scopes.next })
    }

    /// The platform, then the sellers by id.
    pub async fn statistics_by_funder(
        &self,
        days: &Range<Day>,
        page: &PageRequest,
    ) -> Result<Listing<StatisticsRow>, Error> {
        let after = page.cursor.as_deref().map(postcard::from_bytes).transpose().map_err(|_| Invalid::cursor())?;
        let (after, limit) = (&after.map(Scope::Funder), page.limit.min(SCOPES_A_PAGE_MAX));
        let read = |transaction: Transaction| async move { read_funders(&transaction, after.clone(), limit + 1).await };
        let funders = self.store.transact(Urgency::within(PATIENCE), read).await?;
        let cursor_of = |scope: &Scope| postcard::to_stdvec(&scope.seller()).unwrap_or_default();
        let scopes = Listing::of(funders.into_iter(), limit, cursor_of);
        Ok(Listing { items: self.sum_statistics(&scopes.items, days).await?, next: scopes.next })
    }

    /// The seller's goods in its recent orders, for each currency that it has any in.
    pub async fn average_baskets(&self, seller: &Id) -> Result<Vec<AverageBasket>, Error> {
        let Day(today) = Day::of(self.clock.now());
        let days = Day(today - AVERAGE_BASKET_DAYS)..Day(today + 1);
        let rows = self.sum_statistics(&[Scope::Funder(Some(seller.clone()))], &days).await?;
        let average = |StatisticsRow { currency, figures: Figures { orders, order_value, .. }, .. }| {
            let value = order_value.checked_div(orders).filter(|value| *value > 0 && orders > 0)?;
            Some(AverageBasket { currency, value: Money(value as u64), orders: orders as u64 })
        };
        Ok(rows.into_iter().filter_map(average).collect())
    }
}
