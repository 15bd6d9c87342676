//! Orders: placing, holding, closing and refunding them.
//!
//! Each step takes the order and the wallet, changes both, and returns what else must be written
//! in the same transaction.

mod close;
mod figures;
mod place;
mod recount;
mod refund;
mod sales;

pub use place::{OrderRequest, OrderSpec, place};
pub use recount::{Drawn, Recount};
pub use refund::{Refund, RefundRequest, RefundSpec};
pub use sales::{Goods, distinct_labels};

use crate::group::{Draw, Movement};
use crate::pricing::{Rejection, Share};
use crate::{Currency, Id, Invalid, Money, Timestamp, basket::Line, digest::Digest, wallet::Coupon};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum OrderStatus {
    Held,
    Confirmed,
    Cancelled,
    Expired,
    Refunded,
}

impl OrderStatus {
    pub fn name(self) -> &'static str {
        match self {
            Self::Held => "held",
            Self::Confirmed => "confirmed",
            Self::Cancelled => "cancelled",
            Self::Expired => "expired",
            Self::Refunded => "refunded",
        }
    }

    fn is_closed(self) -> bool {
        !matches!(self, Self::Held | Self::Confirmed)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Order {
    pub status: OrderStatus,
    /// Of the request that placed it, to tell a repeat from a conflict.
    fingerprint: Fingerprint,
    /// `None` for an id that was cancelled before any order arrived.
    pub currency: Option<Currency>,
    pub placed_at: Timestamp,
    pub hold_until: Option<Timestamp>,
    pub lines: Vec<OrderLine>,
    /// In the order applied.
    pub coupons: Vec<OrderCoupon>,
    pub placed_by: RequestId,
}

/// Drawn anew for each request of a client, and kept through Kupon's own retries. It tells a request that finds its
/// own earlier commit from a client's repeat. The default is no request's.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RequestId(pub u32);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct OrderLine {
    pub line: Line,
    pub units_refunded: u32,
}

/// One coupon's discount, or the part of it that comes back, and whose money that is.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Funding {
    pub type_id: Id,
    pub seller: Option<Id>,
    pub group: Option<Id>,
    pub shares: Vec<Share>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct OrderCoupon {
    pub coupon: Coupon,
    /// Has a share for every target line, zero or not.
    pub funding: Funding,
    /// Whether it has gone back to the wallet.
    pub returned: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum EntryKind {
    Use,
    Cancel,
    Refund,
}

/// What a step changes beside the order and the wallet.
#[derive(Debug, Default)]
pub struct Effects {
    pub draws: Vec<Draw>,
    pub ledger: Vec<(EntryKind, Funding)>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum OrderRefusal {
    #[error("coupon {coupon:?} is refused: {}", rejection.reason.describe())]
    Coupon { coupon: Id, rejection: Rejection },
    #[error("the discount is {discount}, not the expected_discount of {expected}; price the basket again")]
    PriceChanged { expected: Money, discount: Money },
    #[error("this order id exists with another body; use a new id")]
    Conflict,
    #[error("the order is {}; use a new id for a new order", .0.name())]
    Closed(OrderStatus),
    #[error("the order is held; confirm it before a refund, or cancel it")]
    NotConfirmed,
    #[error("this refund id exists with other lines; use a new id")]
    RefundConflict,
    #[error("line {line:?} has {left} units left to refund")]
    RefundTooLarge { line: Id, left: u32 },
    #[error(transparent)]
    Invalid(Invalid),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Fingerprint([u8; 16]);

impl From<Digest> for Fingerprint {
    fn from(digest: Digest) -> Self {
        Self(digest.xxh3().to_be_bytes())
    }
}

impl Order {
    pub fn subtotal(&self) -> Money {
        self.lines.iter().map(|line| line.line.amount).sum()
    }

    pub fn discount(&self) -> Money {
        self.coupons.iter().map(|coupon| coupon.funding.amount()).sum()
    }

    /// When its hold runs out, if it is still held.
    pub fn deadline(&self) -> Option<Timestamp> {
        self.hold_until.filter(|_| self.status == OrderStatus::Held)
    }
}

impl Funding {
    pub fn amount(&self) -> Money {
        self.shares.iter().map(|share| share.discount).sum()
    }

    /// The same coupon with each share replaced by `part` of it, and zero shares left out.
    fn part(&self, part: impl Fn(&Share) -> Money) -> Self {
        let shares = self.shares.iter().map(|share| Share { line: share.line, discount: part(share) });
        Self {
            type_id: self.type_id.clone(),
            seller: self.seller.clone(),
            group: self.group.clone(),
            shares: shares.filter(|share| share.discount > Money::ZERO).collect(),
        }
    }
}

impl Effects {
    fn draw(&mut self, funding: &Funding, movement: Movement) {
        self.draws.extend(funding.group.clone().map(|group| Draw { group, movement }));
    }

    fn record_use(&mut self, funding: &Funding) {
        self.ledger.push((EntryKind::Use, funding.part(|share| share.discount)));
    }
}
