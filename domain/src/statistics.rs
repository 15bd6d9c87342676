//! What is counted for each type, funder and day.

use crate::{Id, Timestamp};
use serde::{Deserialize, Serialize};

const DAY_MILLIS: i64 = 24 * 3_600 * 1_000;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Scope {
    Type(Id),
    /// A seller, or the platform.
    Funder(Option<Id>),
    All,
}

impl Scope {
    pub fn seller(&self) -> Option<&Id> {
        if let Self::Funder(seller) = self { seller.as_ref() } else { None }
    }
}

/// Counts, or changes to them. Cancels and refunds come off the day of their order.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Figures {
    pub demands: i64,
    /// By a request, an import or a demand.
    pub issued: i64,
    pub collected: i64,
    /// On a wheel.
    pub won: i64,
    pub used: i64,
    /// The discounts given.
    pub spend: i64,
    /// The goods, before coupons, in the orders that used these coupons. For a seller's coupon, that seller's goods.
    pub basket_value: i64,
    /// With coupons or without. Counted for each seller, and in all.
    pub orders: i64,
    pub order_value: i64,
}

impl Figures {
    fn combine(self, other: Self, with: fn(i64, i64) -> i64) -> Self {
        Self {
            demands: with(self.demands, other.demands),
            issued: with(self.issued, other.issued),
            collected: with(self.collected, other.collected),
            won: with(self.won, other.won),
            used: with(self.used, other.used),
            spend: with(self.spend, other.spend),
            basket_value: with(self.basket_value, other.basket_value),
            orders: with(self.orders, other.orders),
            order_value: with(self.order_value, other.order_value),
        }
    }

    pub fn add(&mut self, more: Self) {
        *self = self.combine(more, i64::saturating_add);
    }

    pub(crate) fn reversed(self) -> Self {
        Self::default().combine(self, i64::saturating_sub)
    }

    /// Used coupons for each that was given, by any way.
    pub fn usage_ratio(self) -> Option<f64> {
        let given = self.issued + self.collected + self.won;
        (given > 0).then(|| self.used as f64 / given as f64)
    }
}

/// A day in UTC.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Day(pub i64);

impl Day {
    pub fn of(at: Timestamp) -> Self {
        Self(at.millis().div_euclid(DAY_MILLIS))
    }

    pub fn date(self) -> String {
        Timestamp::from_millis(self.0 * DAY_MILLIS).to_jiff().strftime("%F").to_string()
    }
}

impl std::str::FromStr for Day {
    type Err = String;

    /// A date, or the instant at which one starts.
    fn from_str(text: &str) -> Result<Self, String> {
        let start = text.parse().or_else(|_| format!("{text}T00:00:00Z").parse::<Timestamp>());
        let start = start.ok().filter(|start| start.millis() % DAY_MILLIS == 0);
        start.map(Self::of).ok_or_else(|| "statistics go by whole days in UTC; give a date such as 2027-11-26".into())
    }
}
