//! What the core publishes, in commit order, for whatever features derive from it.
//!
//! A checkout only appends here, in its own transaction, and knows nothing of who reads. Features add news of the shop
//! to the same logs, so that one reader sees all of it in order.

use crate::erased::nobody;
use kupon_domain::order::{Goods, Order, OrderStatus, distinct_labels};
use kupon_domain::statistics::{Figures, Scope};
use kupon_domain::wallet::{GrantId, VariantNumber};
use kupon_domain::{Currency, Id, Money, Timestamp, coupon_type::TypeNumber};
use kupon_store::{log::Log, record::Record};
use serde::{Deserialize, Serialize};

pub const EVENTS: Log<Vec<Event>> = Log::new("events");
/// It names no user, and is never trimmed.
pub const SALES: Log<Vec<Sale>> = Log::new("sales");

/// So many of each fit in one entry, whatever their ids.
const FIGURES_PER_EVENT: usize = 200;
const GOODS_PER_ORDER_MAX: usize = 60;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Event {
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
pub struct ProductNews {
    pub id: Id,
    pub name: String,
    pub seller: Option<Id>,
    pub brand: Option<Id>,
    pub currency: Currency,
    pub price: Money,
}

impl Record for Event {}

/// What a step from `before` to `order` shows an interest in.
pub fn goods_bought(order: &Order, before: Option<&Order>) -> Vec<Goods> {
    let bought = order.sales_since(before).filter(|(_, is_sold)| *is_sold).take(GOODS_PER_ORDER_MAX);
    bought.map(|(line, _)| Goods::new(line.seller_id.as_ref(), line.brand_id.as_ref(), &line.categories)).collect()
}

impl Event {
    /// What the statistics and the targeting need of a step from `before` to `order`.
    pub fn of_trade(user: &Id, order: &Order, before: Option<&Order>) -> Vec<Self> {
        let (at, goods, mut figures) = (order.placed_at, goods_bought(order, before), order.figures_since(before));
        let mut events = Vec::from_iter((!goods.is_empty()).then(|| Self::Bought { user: user.clone(), at, goods }));
        while let Some(currency) = order.currency.filter(|_| !figures.is_empty()) {
            let rest = figures.split_off(figures.len().min(FIGURES_PER_EVENT));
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

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Sale {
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
