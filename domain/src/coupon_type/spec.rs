//! A coupon type as a client writes it.

use super::validity::{Boundary, ScheduleSpec};
use crate::basket::LineKind;
use crate::{Currency, Id, Money, Percent};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// What the coupons of one campaign share.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "a coupon type object")]
#[schema(as = CouponType)]
pub struct TypeSpec {
    /// Required in an import. Elsewhere, if given, it repeats the id in the path.
    #[serde(skip_serializing)]
    pub id: Option<Id>,
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image_url: Option<String>,
    pub currency: Currency,
    pub discount: DiscountSpec,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub starts_at: Option<Boundary>,
    pub ends_at: Boundary,
    /// An IANA name. Required with a plain date or a schedule.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_zone: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub valid_for_hours: Option<u32>,
    /// The most coupons of this type that one user is ever given; 1 unless given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub per_user: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paused: Option<bool>,
    /// The seller who funds it. It then touches only that seller's lines.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seller_id: Option<Id>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<Id>,
    /// An order takes at most one coupon of a stack.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stack: Option<Id>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exclusive: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_spend: Option<Money>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_quantity: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub include: Option<ListsSpec>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exclude: Option<ListsSpec>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unit_price: Option<PriceBounds>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exclude_on_sale: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub channels: Option<Vec<Id>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub payment_methods: Option<Vec<Id>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub regions: Option<Vec<Id>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub segments: Option<Vec<Id>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_order: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schedule: Option<ScheduleSpec>,
    /// Lets shoppers collect it themselves.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub collect: Option<CollectSpec>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with any of limit, requires_follow and featured")]
#[schema(as = Collect)]
pub struct CollectSpec {
    /// The most that are collected, by all users together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<u64>,
    /// Only by those who follow the type's seller.
    #[serde(skip_serializing_if = "Option::is_none")]
    requires_follow: Option<bool>,
    /// Among the Mega Coupons.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) featured: Option<bool>,
}

impl CollectSpec {
    pub fn requires_follow(&self) -> bool {
        self.requires_follow == Some(true)
    }
}

/// Either `amount`, or `percent` with an optional `max`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with amount or percent")]
#[schema(as = Discount)]
pub struct DiscountSpec {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub amount: Option<Money>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub percent: Option<Percent>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max: Option<Money>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on: Option<LineKind>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object of id lists")]
#[schema(as = Lists)]
pub struct ListsSpec {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub products: Option<Vec<Id>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub categories: Option<Vec<Id>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub brands: Option<Vec<Id>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sellers: Option<Vec<Id>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tags: Option<Vec<Id>>,
}

/// Inclusive bounds on the price of one unit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with min or max")]
pub struct PriceBounds {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min: Option<Money>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max: Option<Money>,
}

/// What a list shows of a type.
#[derive(Debug, Serialize, ToSchema)]
pub struct Headline {
    name: String,
    currency: Currency,
    discount: DiscountSpec,
    starts_at: Option<Boundary>,
    ends_at: Boundary,
    time_zone: Option<String>,
    seller_id: Option<Id>,
    group: Option<Id>,
}

impl TypeSpec {
    pub fn headline(&self) -> Headline {
        Headline {
            name: self.name.clone(),
            currency: self.currency,
            discount: self.discount.clone(),
            starts_at: self.starts_at,
            ends_at: self.ends_at,
            time_zone: self.time_zone.clone(),
            seller_id: self.seller_id.clone(),
            group: self.group.clone(),
        }
    }

    /// Drops the id and spells each default one way, so that equal terms compare equal.
    pub(super) fn normalise(&mut self) {
        self.id = None;
        self.per_user.get_or_insert(1);
        self.paused.get_or_insert(false);
        let of_collect = self.collect.iter_mut().flat_map(|it| [&mut it.requires_follow, &mut it.featured]);
        for flag in
            [&mut self.exclusive, &mut self.exclude_on_sale, &mut self.first_order].into_iter().chain(of_collect)
        {
            flag.take_if(|set| !*set);
        }
        self.discount.on.take_if(|kind| *kind == LineKind::Goods);
    }
}
