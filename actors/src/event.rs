//! The log of what happened to coupons, in commit order, for whatever is derived from them.

use kupon_domain::coupon_type::TypeNumber;
use kupon_domain::demand::targeting::Goods;
use kupon_domain::order::{Order, OrderStatus};
use kupon_domain::statistics::{Figures, Scope};
use kupon_domain::{Currency, Id, Timestamp, wallet::GrantId};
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
        events
    }
}
