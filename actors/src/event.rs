//! The log of what happened to coupons and in the shop, in commit order, for whatever is derived from them.

use kupon_domain::coupon_type::TypeNumber;
use kupon_domain::demand::targeting::Goods;
use kupon_domain::order::{Order, OrderStatus};
use kupon_domain::statistics::{Figures, Scope};
use kupon_domain::trigger::{VariantNumber, is_news};
use kupon_domain::{Currency, Id, Money, Timestamp, catalog::Product, erasure::nobody, wallet::GrantId};
use kupon_store::{log::Log, record::Record};
use serde::{Deserialize, Serialize};

pub(crate) const EVENTS: Log<Vec<Event>> = Log::new("events");

/// So many of each fit in one entry, whatever their ids.
const FIGURES_AN_EVENT: usize = 200;
const GOODS_AN_ORDER_MAX: usize = 60;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Event {
    /// By user: each type, and how many of it.
    Issued {
        grant: GrantId,
        coupons: Vec<(Id, Vec<(TypeNumber, u32)>)>,
    },
    Order {
        user: Id,
        order: Id,
        was: Option<OrderStatus>,
        is: OrderStatus,
    },
    Refund {
        user: Id,
        order: Id,
        refund: Id,
    },
    /// Collected, unless on a wheel.
    Won {
        user: Id,
        type_number: TypeNumber,
        wheel: Option<Id>,
    },
    /// Changes to the statistics of the day of `at`.
    Counted {
        at: Timestamp,
        currency: Currency,
        figures: Vec<(Scope, Figures)>,
    },
    Bought {
        user: Id,
        at: Timestamp,
        goods: Vec<Goods>,
    },
    /// A recipe's coupon was used, or came back.
    Redeemed {
        variant: VariantNumber,
        is_used: bool,
    },
    Listed(ProductNews),
    PriceDropped {
        product: ProductNews,
        was: Money,
    },
    Followed {
        user: Id,
        seller: Id,
    },
    Expiring {
        user: Id,
        type_number: TypeNumber,
        ends_at: Timestamp,
    },
    Erased,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct ProductNews {
    pub id: Id,
    pub name: String,
    pub seller: Option<Id>,
    pub brand: Option<Id>,
    pub currency: Currency,
    pub price: Money,
}

impl Record for Event {}

/// What a step from `before` to `order` shows an interest in.
pub(crate) fn goods_bought(order: &Order, before: Option<&Order>) -> Vec<Goods> {
    let bought = order.sales_since(before).filter(|(_, is_sold)| *is_sold).take(GOODS_AN_ORDER_MAX);
    bought.map(|(line, _)| Goods::new(line.seller_id.as_ref(), line.brand_id.as_ref(), &line.categories)).collect()
}

impl Event {
    /// What the statistics and the targeting need of a step from `before` to `order`.
    pub fn of_trade(user: &Id, order: &Order, before: Option<&Order>) -> Vec<Self> {
        let (at, goods, mut figures) = (order.placed_at, goods_bought(order, before), order.figures_since(before));
        let mut events = Vec::from_iter((!goods.is_empty()).then(|| Self::Bought { user: user.clone(), at, goods }));
        while let Some(currency) = order.currency.filter(|_| !figures.is_empty()) {
            let rest = figures.split_off(figures.len().min(FIGURES_AN_EVENT));
            events.push(Self::Counted { at, currency, figures: std::mem::replace(&mut figures, rest) });
        }
        for (at, coupon) in order.coupons.iter().enumerate() {
            let is_used = |order: &Order| {
                order.status == OrderStatus::Confirmed && order.coupons.get(at).is_some_and(|coupon| !coupon.returned)
            };
            let variant = VariantNumber::of_grant(coupon.coupon.grant);
            let changed = variant.filter(|_| is_used(order) != before.is_some_and(is_used));
            events.extend(changed.map(|variant| Self::Redeemed { variant, is_used: is_used(order) }));
        }
        events
    }

    /// What shoppers may want to hear of a write to a product.
    pub fn of_product(before: Option<&Product>, after: &Product, may_be_new: bool, now: Timestamp) -> Option<Self> {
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
            _ if is_listed => Some(Self::Listed(news())),
            dearer => {
                dearer.filter(|_| is_recent).map(|before| Self::PriceDropped { product: news(), was: before.price })
            }
        }
    }

    /// Keeps its place in the entry, from which later events have their ids.
    pub fn erase(&mut self, is_erased: impl Fn(&Id) -> bool) {
        match self {
            Self::Issued { coupons, .. } => {
                for (user, given) in coupons.iter_mut().filter(|(user, _)| is_erased(user)) {
                    *user = nobody();
                    given.iter_mut().for_each(|(_, count)| *count = 0);
                }
            }
            Self::Order { user, .. }
            | Self::Refund { user, .. }
            | Self::Won { user, .. }
            | Self::Bought { user, .. }
            | Self::Followed { user, .. }
            | Self::Expiring { user, .. } => {
                if is_erased(user) {
                    *self = Self::Erased;
                }
            }
            Self::Counted { .. }
            | Self::Redeemed { .. }
            | Self::Listed(_)
            | Self::PriceDropped { .. }
            | Self::Erased => {}
        }
    }

    /// How many of the product's own events it may stand for.
    pub fn count(&self) -> usize {
        if let Self::Issued { coupons, .. } = self { coupons.iter().map(|(_, given)| given.len()).sum() } else { 1 }
    }
}
