//! The shoppers and coupons of a fault run. Few enough that they collide, and that caps are reached.

use crate::api::Api;
use anyhow::Result;
use reqwest::Method;
use serde_json::{Value, json};

pub const USERS: usize = 120;
pub const DISCOUNT: u64 = 1_000;

/// Every user has one coupon of each. Each has its own stack, so an order may take any of them.
pub const COUPONS: [Coupon; 4] = [
    Coupon { id: "first", cap: Some(Cap::Limit(30)) },
    Coupon { id: "money", cap: Some(Cap::Budget(40 * DISCOUNT + DISCOUNT / 2)) },
    Coupon { id: "wide", cap: Some(Cap::Limit(USERS as u64)) },
    Coupon { id: "plain", cap: None },
];

/// A coupon type. With a cap it has a group of the same id.
pub struct Coupon {
    pub id: &'static str,
    pub cap: Option<Cap>,
}

#[derive(Clone, Copy)]
pub enum Cap {
    Limit(u64),
    Budget(u64),
}

impl Cap {
    pub fn uses(self) -> u64 {
        match self {
            Self::Limit(uses) => uses,
            Self::Budget(budget) => budget / DISCOUNT,
        }
    }
}

pub fn user_id(user: usize) -> String {
    format!("user-{user}")
}

pub fn basket() -> Value {
    json!({"currency": "TRY", "lines": [{"id": "a", "product_id": "p", "total": 100_000}]})
}

pub async fn create(api: &Api) -> Result<()> {
    for Coupon { id, cap } in COUPONS {
        let group = cap.map(|cap| match cap {
            Cap::Limit(limit) => json!({"limit": limit}),
            Cap::Budget(budget) => json!({"budget": budget, "currency": "TRY"}),
        });
        if group.is_some() {
            api.call(Method::PUT, &["groups", id], group.as_ref()).await?;
        }
        let terms = json!({
            "name": id, "currency": "TRY", "discount": {"amount": DISCOUNT}, "ends_at": "2099-01-01T00:00:00Z",
            "stack": id, "group": cap.map(|_| id),
        });
        api.call(Method::PUT, &["coupon-types", id], Some(&terms)).await?;
        let users = json!({"user_ids": (0..USERS).map(user_id).collect::<Vec<_>>()});
        api.call(Method::POST, &["coupon-types", id, "coupons"], Some(&users)).await?;
    }
    Ok(())
}
