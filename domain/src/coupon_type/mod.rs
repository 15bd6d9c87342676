//! A coupon type: checked once when it is written, and compiled for matching.

mod bounds;
mod conditions;
mod discount;
mod line_filter;
mod offer;
pub(crate) mod sieve;
mod spec;
mod validity;

pub(crate) use conditions::BasketConditions;
pub use discount::Discount;
pub use offer::Offer;
pub use sieve::Attribute;
pub use spec::{CollectSpec, DiscountSpec, Headline, TypeSpec};
pub use validity::Schedule;

use crate::basket::LineKind;
use crate::time::time_zone;
use crate::{Currency, Id, Invalid, Money, Timestamp};
use compact_str::{CompactString, format_compact};
use line_filter::LineFilter;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// Stands for a type's id in wallets, where four bytes a coupon matter.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TypeNumber(pub u32);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum TypeStatus {
    Scheduled,
    Active,
    Paused,
    Expired,
}

/// In the order written: most coupons fall at the gate, and so cost one line of the processor's cache.
#[derive(Debug)]
#[repr(C)]
pub struct CouponType {
    pub(crate) gate: sieve::Gate,
    ends_at: Timestamp,
    valid_for_hours: Option<u32>,
    per_user: u32,
    pub(crate) currency: Currency,
    pub(crate) paused: bool,
    /// Spares a look at the spec when all types are searched.
    is_collectable: bool,
    pub(crate) starts_at: Timestamp,
    id: Id,
    group: Option<Id>,
    pub(crate) discount: Discount,
    pub(crate) aims_at: LineKind,
    pub(crate) stack: CompactString,
    pub(crate) exclusive: bool,
    pub(crate) min_spend: Money,
    pub(crate) min_quantity: u64,
    pub(crate) lines: LineFilter,
    /// Most types have no condition on the basket as a whole, and pay one word for that.
    pub(crate) conditions: Option<Box<BasketConditions>>,
    spec: Box<TypeSpec>,
}

impl CouponType {
    pub fn new(id: Id, mut spec: TypeSpec) -> Result<Self, Invalid> {
        Invalid::check_same_id(spec.id.as_ref(), &id)?;
        spec.normalise();
        bounds::check_texts(&spec)?;
        bounds::check_counts(&spec)?;
        let zone = spec.time_zone.as_deref().map(time_zone).transpose()?;
        let starts_at = spec.starts_at.map_or(Ok(Timestamp::MIN), |start| start.as_start(zone.as_ref()))?;
        let ends_at = spec.ends_at.as_end(zone.as_ref())?;
        if ends_at <= starts_at {
            return Err(Invalid::value("ends_at", "must be after starts_at"));
        }
        if spec.seller_id.is_none() && spec.collect.is_some_and(|collect| collect.requires_follow()) {
            return Err(Invalid::value("collect.requires_follow", "needs a seller_id to follow"));
        }
        let aims_at = spec.discount.on.unwrap_or_default();
        Ok(Self {
            id,
            currency: spec.currency,
            starts_at,
            ends_at,
            gate: sieve::Gate::new(line_filter::required_ids(&spec)),
            valid_for_hours: spec.valid_for_hours,
            per_user: spec.per_user.unwrap_or(1),
            group: spec.group.clone(),
            paused: spec.paused.unwrap_or(false),
            is_collectable: spec.collect.is_some(),
            discount: Discount::new(&spec.discount)?,
            aims_at,
            stack: stack(&spec, aims_at),
            exclusive: spec.exclusive.unwrap_or(false),
            min_spend: spec.min_spend.unwrap_or_default(),
            min_quantity: spec.min_quantity.unwrap_or(0).into(),
            lines: LineFilter::new(&spec)?,
            conditions: BasketConditions::new(&spec, zone.as_ref())?,
            spec: Box::new(spec),
        })
    }

    pub fn id(&self) -> &Id {
        &self.id
    }

    pub fn spec(&self) -> &TypeSpec {
        &self.spec
    }

    pub fn seller(&self) -> Option<&Id> {
        self.lines.seller.as_ref()
    }

    pub fn group(&self) -> Option<&Id> {
        self.group.as_ref()
    }

    pub fn per_user(&self) -> u32 {
        self.per_user
    }

    pub fn collect(&self) -> Option<CollectSpec> {
        if self.is_collectable { self.spec.collect } else { None }
    }

    pub fn is_featured(&self) -> bool {
        self.collect().is_some_and(|collect| collect.featured == Some(true))
    }

    /// An eligible line has an id from each of these lists.
    pub fn required_ids(&self) -> impl Iterator<Item = (Attribute, &[Id])> {
        line_filter::required_ids(&self.spec)
    }

    /// An eligible line has no id from any of these.
    pub fn excluded_ids(&self) -> impl Iterator<Item = (Attribute, &[Id])> {
        line_filter::excluded_ids(&self.spec)
    }

    /// When a coupon issued at `issued_at` ends. It is never stored, so extending a campaign is one write.
    pub fn end_of(&self, issued_at: Timestamp) -> Timestamp {
        let after = |hours| issued_at.plus(Duration::from_secs(u64::from(hours) * 3_600));
        self.valid_for_hours.map_or(self.ends_at, |hours| after(hours).min(self.ends_at))
    }

    pub fn status(&self, now: Timestamp) -> TypeStatus {
        match () {
            () if now >= self.ends_at => TypeStatus::Expired,
            () if self.paused => TypeStatus::Paused,
            () if now < self.starts_at => TypeStatus::Scheduled,
            () => TypeStatus::Active,
        }
    }

    /// Whether `next` may replace this type, for the coupons already issued too.
    pub fn check_successor(&self, next: &Self) -> Result<(), Invalid> {
        let fixed = |field| Err(Invalid::value(field, "cannot change once set; create another type"));
        match () {
            () if self.currency != next.currency => fixed("currency"),
            () if self.seller() != next.seller() => fixed("seller_id"),
            () if self.group().is_some() && self.group() != next.group() => fixed("group"),
            () => Ok(()),
        }
    }

    /// Whether `next` is this type paused, and differs in nothing else.
    pub fn is_paused_by(&self, next: &Self) -> bool {
        *next.spec == TypeSpec { paused: Some(true), ..TypeSpec::clone(&self.spec) }
    }

    /// Coupons apply in this order: sellers' first, then percent before amount, then by id.
    pub(crate) fn application_order(&self) -> (bool, bool, &Id) {
        (self.seller().is_none(), matches!(self.discount, Discount::Amount(_)), &self.id)
    }
}

fn stack(spec: &TypeSpec, aims_at: LineKind) -> CompactString {
    let suffix = if aims_at == LineKind::Shipping { ":shipping" } else { "" };
    match (&spec.stack, &spec.seller_id) {
        (Some(stack), _) => stack.as_str().into(),
        (None, Some(seller)) => format_compact!("seller:{seller}{suffix}"),
        (None, None) => format_compact!("platform{suffix}"),
    }
}
