//! The shoppers and coupons of a fault run. Few enough that they collide, and that caps are reached.

use crate::history::{Coupon, Rules};
use anyhow::Result;
use kupon_client::Client;
use serde_json::{Value, json};

pub const USERS: usize = 120;
const DISCOUNT: u64 = 1_000;

/// Every user has one coupon of each type. Each has its own stack, so an order may take any of them. A type with a cap
/// has a group of the same id.
pub const COUPONS: [(&str, Option<Cap>); 4] = [
    ("first", Some(Cap::Limit(30))),
    ("money", Some(Cap::Budget(40 * DISCOUNT + DISCOUNT / 2))),
    ("wide", Some(Cap::Limit(USERS as u64))),
    ("plain", None),
];

#[derive(Clone, Copy)]
pub enum Cap {
    Limit(u64),
    Budget(u64),
}

pub fn rules() -> Rules {
    let uses = |cap| match cap {
        Cap::Limit(uses) => uses,
        Cap::Budget(budget) => budget / DISCOUNT,
    };
    let coupons =
        COUPONS.map(|(id, cap)| Coupon { id: id.into(), discount: DISCOUNT, cap: cap.map(uses), must_sell_out: true });
    Rules { coupons: coupons.into(), all_users: Some((0..USERS).map(user_id).collect()) }
}

pub fn user_id(user: usize) -> String {
    format!("user-{user}")
}

pub fn basket() -> Value {
    json!({"currency": "TRY", "lines": [{"id": "a", "product_id": "p", "total": 100_000}]})
}

pub async fn create(api: &Client) -> Result<()> {
    for (id, cap) in COUPONS {
        let group = cap.map(|cap| match cap {
            Cap::Limit(limit) => json!({"limit": limit}),
            Cap::Budget(budget) => json!({"budget": budget, "currency": "TRY"}),
        });
        if let Some(group) = group {
            api.put(&["groups", id], &group).await?;
        }
        let terms = json!({
            "name": id, "currency": "TRY", "discount": {"amount": DISCOUNT}, "ends_at": "2099-01-01T00:00:00Z",
            "stack": id, "group": cap.map(|_| id),
        });
        api.put(&["coupon-types", id], &terms).await?;
        let users = json!({"user_ids": (0..USERS).map(user_id).collect::<Vec<_>>()});
        api.post(&["coupon-types", id, "coupons"], &users).await?;
    }
    Ok(())
}
