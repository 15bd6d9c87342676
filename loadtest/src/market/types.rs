//! 10,000 coupon types: four for each of 2,000 sellers, and 2,000 of the platform's.

use super::products::{BRANDS, CATEGORIES, DEPARTMENTS, PRODUCTS, SELLERS};
use super::{User, draw};
use kupon_domain::coupon_type::CouponType;
use serde_json::{Value, json};

pub const TYPES: u64 = 10_000;
pub const CAMPAIGN_DISCOUNT: u64 = 500;
pub(super) const SELLER_TYPES: u64 = 4 * SELLERS;
/// Seven of every ten coupons in a wallet are a seller's.
pub(super) const SELLERS_OF_TEN: u64 = 7;
/// Shares no factor with the number of either kind of type, so no wallet has a type twice.
const STRIDE: u64 = 7_919;

pub fn type_id(number: u64) -> String {
    format!("coupon-{number}")
}

pub fn type_of(user: User, slot: u64) -> u64 {
    let position = draw(user.0, 1, SELLER_TYPES) + slot * STRIDE;
    if slot % 10 < SELLERS_OF_TEN { position % SELLER_TYPES } else { SELLER_TYPES + position % (TYPES - SELLER_TYPES) }
}

/// The first line of each of this user's baskets is from this seller.
pub fn seller_of_user(user: User) -> u64 {
    type_of(user, 0) % SELLERS
}

/// A type that applies to every basket, with `changes` merged in.
pub fn campaign(id: &str, changes: Value) -> Value {
    let mut terms = json!({
        "id": id, "name": format!("Black Friday offer {id}"), "currency": "TRY",
        "discount": {"amount": CAMPAIGN_DISCOUNT}, "ends_at": "2099-01-01T00:00:00Z",
    });
    changes.as_object().into_iter().flatten().for_each(|(field, value)| terms[field] = value.clone());
    terms
}

pub fn terms(number: u64) -> Value {
    let mut terms = if number < SELLER_TYPES { seller_terms(number) } else { platform_terms(number) };
    if terms.get("discount").is_none() {
        terms["discount"] = match draw(number, 2, 2) {
            0 => json!({"amount": 1_000 * (1 + draw(number, 3, 10))}),
            _ => json!({"percent": 5 * (1 + draw(number, 3, 5)), "max": 15_000}),
        };
    }
    campaign(&type_id(number), terms)
}

fn seller_terms(number: u64) -> Value {
    let seller = format!("seller-{}", number % SELLERS);
    match number / SELLERS {
        0 => json!({"seller_id": seller}),
        1 => json!({"seller_id": seller, "min_spend": 10_000 * (1 + draw(number, 4, 5))}),
        2 => json!({"seller_id": seller, "min_quantity": 2}),
        _ => json!({"seller_id": seller, "exclude_on_sale": true}),
    }
}

fn platform_terms(number: u64) -> Value {
    let some = |prefix: &str, count: u64, of: u64| -> Vec<String> {
        (0..count).map(|index| format!("{prefix}-{}", draw(number, 100 + index, of))).collect()
    };
    match draw(number, 5, 20) {
        0..2 => json!({"min_spend": 50_000 * (1 + draw(number, 4, 6))}),
        2..4 => json!({"exclude": {"brands": some("brand", 5, BRANDS)}, "payment_methods": ["wallet"]}),
        4 => json!({"discount": {"percent": 100, "on": "shipping"}, "min_spend": 50_000}),
        5 => json!({"first_order": true}),
        6..10 => json!({"include": {"categories": some("department", 1, DEPARTMENTS)}, "min_spend": 20_000}),
        10..14 => json!({"include": {"categories": some("category", 3, CATEGORIES)}}),
        14..18 => json!({"include": {"brands": some("brand", 2, BRANDS)}, "exclude_on_sale": true}),
        _ => json!({"include": {"products": some("product", 200, PRODUCTS)}}),
    }
}

/// The type that an import makes of these terms, whose id may be written as a number.
pub fn compile(terms: &Value) -> anyhow::Result<CouponType> {
    Ok(CouponType::new(serde_json::from_value(terms["id"].clone())?, serde_json::from_value(terms.clone())?)?)
}

/// By number.
pub fn compiled_types() -> anyhow::Result<Vec<CouponType>> {
    (0..TYPES).map(|number| compile(&terms(number))).collect()
}
