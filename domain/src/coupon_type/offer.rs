//! What a shopper is shown of a type.

use super::{CouponType, spec::DiscountSpec};
use crate::{Currency, Id, Money, Timestamp};
use serde::Serialize;

#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct Offer<'a> {
    r#type: &'a Id,
    name: &'a str,
    description: Option<&'a str>,
    image_url: Option<&'a str>,
    currency: Currency,
    discount: &'a DiscountSpec,
    min_spend: Option<Money>,
    min_quantity: Option<u32>,
    seller_id: Option<&'a Id>,
    ends_at: Timestamp,
    valid_for_hours: Option<u32>,
}

impl CouponType {
    pub fn offer(&self) -> Offer<'_> {
        let spec = self.spec();
        Offer {
            r#type: &self.id,
            name: &spec.name,
            description: spec.description.as_deref(),
            image_url: spec.image_url.as_deref(),
            currency: self.currency,
            discount: &spec.discount,
            min_spend: spec.min_spend,
            min_quantity: spec.min_quantity,
            seller_id: self.seller(),
            ends_at: self.ends_at,
            valid_for_hours: self.valid_for_hours,
        }
    }
}
