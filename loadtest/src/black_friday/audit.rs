//! Reads every order back, and holds it against its replies, its user's wallet and the ledger.

use super::book::{Book, Entry, Told};
use crate::api::Api;
use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use kupon_domain::order::OrderStatus;
use reqwest::Method;
use serde::Deserialize;
use std::collections::{BTreeMap, HashMap};

pub const READS_AT_ONCE: usize = 32;

pub struct Ending<'a> {
    user: &'a str,
    id: &'a str,
    pub entry: &'a Entry,
    order: Option<Order>,
}

#[derive(Deserialize)]
struct Order {
    #[serde(flatten)]
    told: Told,
    refunded: u64,
    coupons: Vec<Applied>,
}

#[derive(Deserialize)]
struct Applied {
    r#type: String,
    discount: i64,
}

impl Ending<'_> {
    /// A refund may have returned a coupon, or a part of its discount.
    fn has_refunds(&self) -> bool {
        self.entry.may_have_refunds() || self.order.as_ref().is_some_and(|order| order.refunded > 0)
    }

    /// Each type with its discount.
    pub fn confirmed_coupons(&self) -> impl Iterator<Item = (&str, i64)> {
        let confirmed =
            self.order.iter().filter(|order| order.told.status == OrderStatus::Confirmed && !self.has_refunds());
        confirmed.flat_map(|order| &order.coupons).map(|coupon| (coupon.r#type.as_str(), coupon.discount))
    }
}

/// Returns how the orders ended, and the violations.
pub async fn run<'a>(api: &Api, book: &'a Book) -> Result<(Vec<Ending<'a>>, Vec<String>)> {
    let read = async |((user, id), entry): (&'a (String, String), &'a Entry)| {
        let reply = api.insist(Method::GET, api.url(&["users", user, "orders", id], &[]), None).await?;
        ensure!(matches!(reply.status, 200 | 404 | 422), "order {id:?}: {} {}", reply.status, reply.json()["detail"]);
        let order = reply.succeeded().then(|| serde_json::from_slice(&reply.body)).transpose()?;
        Ok(Ending { user, id, entry, order })
    };
    let endings: Vec<_> = stream::iter(&book.orders).map(read).buffered(READS_AT_ONCE).try_collect().await?;
    let mut violations = Vec::new();
    for Ending { user, id, entry, order } in &endings {
        let found = order.as_ref().map(|order| order.told);
        violations
            .extend((!entry.allows(found)).then(|| format!("order {id:?} of {user:?} is {found:?}, after {entry:?}")));
    }
    let by_user = stream::iter(endings.chunk_by(|a, b| a.user == b.user));
    violations
        .extend(by_user.map(|orders| check_wallet(api, orders)).buffer_unordered(READS_AT_ONCE).try_concat().await?);
    violations.extend(check_ledger(api, &endings).await?);
    Ok((endings, violations))
}

/// No coupon is in two orders, and none that an order used can be used again.
async fn check_wallet(api: &Api, orders: &[Ending<'_>]) -> Result<Vec<String>> {
    let (user, mut uses) = (orders[0].user, BTreeMap::<&str, usize>::new());
    orders.iter().flat_map(Ending::confirmed_coupons).for_each(|(id, _)| *uses.entry(id).or_default() += 1);
    if uses.is_empty() {
        return Ok(Vec::new());
    }
    let wallet = api.list_where(&["users", user, "coupons"], &[("status", "used")]).await?;
    let overused =
        uses.into_iter().filter(|(id, uses)| wallet.iter().filter(|coupon| coupon["type"] == *id).count() < *uses);
    Ok(overused
        .map(|(id, uses)| format!("{user:?} has {uses} confirmed orders with {id:?}, and fewer used coupons"))
        .collect())
}

async fn check_ledger(api: &Api, endings: &[Ending<'_>]) -> Result<Vec<String>> {
    let owed = |ending: &Ending| ending.confirmed_coupons().map(|(_, discount)| discount).sum::<i64>();
    let whole = endings.iter().filter(|ending| !ending.has_refunds());
    let mut missing: HashMap<_, _> =
        whole.map(|ending| ((ending.user.to_owned(), ending.id.to_owned()), owed(ending))).collect();
    if !missing.is_empty() {
        api.for_each(&["ledger"], &[], |entry| {
            let text = |field| entry[field].as_str().unwrap_or_default().to_owned();
            missing
                .entry((text("user_id"), text("order")))
                .and_modify(|owed| *owed -= entry["amount"].as_i64().unwrap_or(0));
        })
        .await?;
    }
    let unbalanced = missing.into_iter().filter(|(_, missing)| *missing != 0);
    Ok(unbalanced
        .map(|((user, id), missing)| format!("the ledger lacks {missing} for order {id:?} of {user:?}"))
        .collect())
}
