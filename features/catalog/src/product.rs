//! A product as a client writes it and as it is kept, and which coupon types list it.

use kupon_domain::basket::{Line, LineKind};
use kupon_domain::limits::{PRODUCT_LABELS_MAX, PRODUCT_NAME_CHARS_MAX};
use kupon_domain::pricing::eligibility_of;
use kupon_domain::{Currency, Id, Invalid, Money, Timestamp, coupon_type::CouponType, order::distinct_labels};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Debug, Clone, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "a product object")]
#[schema(as = ProductRequest)]
pub struct ProductSpec {
    /// Required in an import. Elsewhere, if given, it repeats the id in the path.
    pub id: Option<Id>,
    name: String,
    currency: Currency,
    /// Of one unit.
    price: Money,
    pub seller_id: Option<Id>,
    brand_id: Option<Id>,
    /// Every category that the product is in, ancestors too.
    categories: Option<Vec<Id>>,
    tags: Option<Vec<Id>>,
    on_sale: Option<bool>,
    /// True unless given.
    coupons_allowed: Option<bool>,
    /// True unless given.
    active: Option<bool>,
    /// What `sort=newest` goes by. Unless given, the time of the first write.
    pub listed_at: Option<Timestamp>,
    /// A write with an older one than is stored is ignored.
    pub updated_at: Option<Timestamp>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Product {
    pub id: Id,
    pub name: String,
    pub currency: Currency,
    pub price: Money,
    pub seller_id: Option<Id>,
    pub brand_id: Option<Id>,
    pub categories: Vec<Id>,
    pub tags: Vec<Id>,
    pub on_sale: bool,
    pub coupons_allowed: bool,
    pub active: bool,
    pub listed_at: Timestamp,
    pub updated_at: Option<Timestamp>,
}

/// Categories or tags, each once and in the order given.
pub(crate) fn check_labels(field: &str, labels: Option<Vec<Id>>) -> Result<Vec<Id>, Invalid> {
    let labels = labels.unwrap_or_default();
    Invalid::check_count(field, labels.len(), PRODUCT_LABELS_MAX, "a product")?;
    Ok(distinct_labels(&labels))
}

impl ProductSpec {
    /// Returns the product's id with the spec. `in_path` is `None` in an import.
    pub fn check(mut self, in_path: Option<Id>) -> Result<(Id, Self), Invalid> {
        if let Some(id) = &in_path {
            Invalid::check_same_id(self.id.as_ref(), id)?;
        }
        let id =
            in_path.or(self.id.take()).ok_or_else(|| Invalid::value("id", "each product in an import needs one"))?;
        if self.name.trim().is_empty() || self.name.chars().count() > PRODUCT_NAME_CHARS_MAX {
            return Err(Invalid::value("name", format!("must have 1 to {PRODUCT_NAME_CHARS_MAX} characters")));
        }
        self.categories = Some(check_labels("categories", self.categories)?);
        self.tags = Some(check_labels("tags", self.tags)?);
        Ok((id, self))
    }

    /// About what it takes to store.
    pub fn text_bytes(&self) -> usize {
        let ids =
            [&self.categories, &self.tags].into_iter().flatten().flatten().chain(&self.seller_id).chain(&self.brand_id);
        self.name.len() + ids.map(|id| id.len() + 1).sum::<usize>()
    }

    pub fn is_older_than(&self, updated_at: Option<Timestamp>) -> bool {
        self.updated_at.zip(updated_at).is_some_and(|(own, stored)| own < stored)
    }

    /// The product that replaces `stored`.
    pub fn into_product(self, id: Id, stored: Option<&Product>, now: Timestamp) -> Product {
        // Capped, so that a write without a time frees a product from a mistyped year.
        let last_update = stored.and_then(|stored| stored.updated_at).map(|at| at.min(now));
        Product {
            id,
            name: self.name,
            currency: self.currency,
            price: self.price,
            seller_id: self.seller_id,
            brand_id: self.brand_id,
            categories: self.categories.unwrap_or_default(),
            tags: self.tags.unwrap_or_default(),
            on_sale: self.on_sale.unwrap_or(false),
            coupons_allowed: self.coupons_allowed.unwrap_or(true),
            active: self.active.unwrap_or(true),
            listed_at: self.listed_at.or(stored.map(|stored| stored.listed_at)).unwrap_or(now),
            updated_at: self.updated_at.or(last_update),
        }
    }
}

impl Product {
    /// Tells of any type whether it lists this product, by the check that a basket of one unit makes.
    pub fn is_listed_by(&self) -> impl Fn(&CouponType) -> bool + use<> {
        let line = Line {
            id: self.id.clone(),
            kind: LineKind::Goods,
            product_id: Some(self.id.clone()),
            seller_id: self.seller_id.clone(),
            brand_id: self.brand_id.clone(),
            categories: self.categories.clone(),
            tags: self.tags.clone(),
            amount: self.price,
            quantity: 1,
            on_sale: self.on_sale,
            coupons_allowed: self.coupons_allowed,
        };
        let (is_eligible, active) = (eligibility_of(line, self.currency), self.active);
        move |terms| active && is_eligible(terms)
    }
}
