//! What a deployment shows once a run is over, and how that is read through the API.

use super::record::{Call, Rules, Told};
use super::timeline::Life;
use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use kupon_client::{Client, Method};
use kupon_domain::order::OrderStatus;
use serde::Deserialize;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet, HashSet};

pub const READS_AT_ONCE: usize = 32;

#[derive(Default)]
pub struct State {
    /// The history's orders that exist, by user and id.
    pub orders: BTreeMap<(String, String), Order>,
    /// A user may be here once for each node.
    pub wallets: Vec<Wallet>,
    /// The sum of the entries for each user, order and type.
    pub ledger: BTreeMap<[String; 3], i64>,
    pub groups: BTreeMap<String, Group>,
    /// What `kupon verify` found.
    pub mismatches: Vec<Value>,
}

#[derive(Deserialize)]
pub struct Order {
    #[serde(flatten)]
    pub told: Told,
    pub refunded: u64,
    pub coupons: Vec<Applied>,
}

#[derive(Deserialize)]
pub struct Applied {
    pub r#type: String,
    pub discount: u64,
}

pub struct Wallet {
    pub user: String,
    /// Each coupon's type and status.
    pub coupons: Vec<(String, String)>,
}

#[derive(Debug, PartialEq, Deserialize)]
pub struct Group {
    pub used: u64,
    pub held: u64,
    pub spent: u64,
    /// The sum of the entries that the ledger lists under the group.
    #[serde(skip)]
    pub in_ledger: i64,
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

/// `None` if there is no such order. A recording may have an id that none could have, which gets a 422.
pub async fn read_order(api: &Client, Call { user, order, .. }: &Call) -> Result<Option<Order>> {
    let reply = api.send(Method::GET, api.url(&["users", user, "orders", order], &[]), "").await?;
    let exists = !matches!(reply.status.as_u16(), 404 | 422);
    exists.then(|| reply.read().with_context(|| format!("order {order:?}"))).transpose()
}

impl State {
    /// Reads wallets from each of `nodes`, since each has its own cache, and all else from the first.
    pub async fn read(nodes: &[Client], lives: &[Life<'_>], rules: &Rules) -> Result<Self> {
        let (api, mut state) = (nodes.first().context("no node is running")?, Self::default());
        let read = async |call: &Call| {
            anyhow::Ok(read_order(api, call).await?.map(|order| ((call.user.clone(), call.order.clone()), order)))
        };
        let orders = stream::iter(lives.iter().map(Life::call)).map(read).buffer_unordered(READS_AT_ONCE);
        state.orders = orders.try_filter_map(async |order| Ok(order)).try_collect().await?;
        for node in nodes {
            state.wallets.extend(state.read_wallets(node, rules).await?);
        }
        state.read_ledger(api, lives, rules).await?;
        for id in rules.coupons.iter().filter(|coupon| coupon.cap.is_some()).map(|coupon| &coupon.id) {
            let entries = api.list(&["ledger"], &[("group", id)]).await?;
            let in_ledger = entries.iter().filter_map(|entry| entry["amount"].as_i64()).sum();
            let group = serde_json::from_value(api.get(&["groups", id]).await?)?;
            state.groups.insert(id.clone(), Group { in_ledger, ..group });
        }
        // A recount takes as long as the store is large, so a run on a larger deployment leaves it out.
        if rules.all_users.is_some() {
            state.mismatches = serde_json::from_value(api.act(&["verify"]).await?["mismatches"].take())?;
        }
        Ok(state)
    }

    /// The orders with this status and coupon.
    pub fn count(&self, status: OrderStatus, coupon: &str) -> u64 {
        let has_coupon = |order: &&Order| order.coupons.iter().any(|applied| applied.r#type == coupon);
        self.orders.values().filter(|order| order.told.status == status).filter(has_coupon).count() as u64
    }

    /// Unless the rules have all users, only the used coupons of those who ordered with one.
    async fn read_wallets(&self, api: &Client, rules: &Rules) -> Result<Vec<Wallet>> {
        let uses_coupons = |order: &Order| order.told.status == OrderStatus::Confirmed && !order.coupons.is_empty();
        let buyers = self.orders.iter().filter(|(_, order)| uses_coupons(order)).map(|((user, _), _)| user);
        let (users, filter): (BTreeSet<_>, &[_]) = match &rules.all_users {
            Some(users) => (users.iter().collect(), &[]),
            None => (buyers.collect(), &[("status", "used")]),
        };
        let read = async |user: &String| {
            let items = api.list(&["users", user, "coupons"], filter).await?;
            let coupons = items.iter().map(|item| (text(&item["type"]), text(&item["status"]))).collect();
            Ok(Wallet { user: user.clone(), coupons })
        };
        stream::iter(users).map(read).buffered(READS_AT_ONCE).try_collect().await
    }

    /// Unless the rules have all users, it keeps only the entries of the history's orders.
    async fn read_ledger(&mut self, api: &Client, lives: &[Life<'_>], rules: &Rules) -> Result<()> {
        let ours = HashSet::<_>::from_iter(lives.iter().map(Life::call).map(|call| (&*call.user, &*call.order)));
        if ours.is_empty() && rules.all_users.is_none() {
            return Ok(());
        }
        let add = |entry: Value| {
            let key = ["user_id", "order", "type"].map(|field| text(&entry[field]));
            if rules.all_users.is_some() || ours.contains(&(&*key[0], &*key[1])) {
                *self.ledger.entry(key).or_default() += entry["amount"].as_i64().unwrap_or(0);
            }
        };
        api.for_each(api.url(&["ledger"], &[("limit", "1000")]), add).await
    }
}
