//! The log of what happened to coupons, in commit order, for whatever is derived from them.

use kupon_domain::coupon_type::TypeNumber;
use kupon_domain::order::OrderStatus;
use kupon_domain::{Id, wallet::GrantId};
use kupon_store::{log::Log, record::Record};
use serde::{Deserialize, Serialize};

pub(crate) const EVENTS: Log<Events> = Log::new("events");

/// All that one transaction did.
#[derive(Serialize, Deserialize)]
pub(crate) struct Events(pub Vec<Event>);

impl Record for Events {}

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
}
