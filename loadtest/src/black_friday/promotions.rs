//! The day's two events: a first-X coupon at midnight, and a campaign issued in the morning.

use super::Plan;
use crate::history::{Coupon, Request, State};
use crate::market::{self, User, scatter};
use crate::{measure::fresh_name, seed};
use anyhow::{Result, ensure};
use kupon_client::Client;
use kupon_domain::order::OrderStatus;
use serde::Serialize;
use serde_json::json;
use std::time::{Duration, Instant};
use tokio::task::JoinHandle;

const RACERS_PER_USE: u64 = 5;
const BULK_STARTS_AT: f64 = 9.0 / 24.0;
const BULK_WALLETS_CHECKED: u64 = 200;

pub struct Promotions {
    /// Of the group and of its type.
    pub rush_id: String,
    rush_limit: u64,
    bulk_id: String,
    bulk_users: u64,
    bulk_starts: Duration,
    users: u64,
}

#[derive(Serialize)]
pub struct Outcomes {
    pub rush_limit: u64,
    pub rush_shoppers: u64,
    pub rush_orders: u64,
    pub bulk_coupons: u64,
    pub bulk_starts_at_second: f64,
    pub bulk_seconds: f64,
    pub bulk_failure: Option<String>,
}

impl Promotions {
    pub async fn prepare(api: &Client, plan: &Plan) -> Result<Self> {
        ensure!(plan.rush < plan.market.users(), "--rush must be below the market's {} users", plan.market.users());
        let (users, rush_id, bulk_id) = (plan.market.users(), fresh_name("rush"), fresh_name("gift"));
        api.put(&["groups", &rush_id], &json!({"limit": plan.rush})).await?;
        let types = [market::campaign(&rush_id, json!({"group": rush_id})), market::campaign(&bulk_id, json!({}))];
        seed::import_types(api, types).await?;
        let (bulk_users, bulk_starts) = (plan.bulk.min(users), plan.duration.mul_f64(BULK_STARTS_AT));
        let promotions = Self { rush_id, rush_limit: plan.rush, bulk_id, bulk_users, bulk_starts, users };
        api.import("coupons", seed::audience(promotions.racers().map(|user| (user, &promotions.rush_id)))).await?;
        Ok(promotions)
    }

    pub fn racers(&self) -> impl Iterator<Item = User> {
        (0..self.users.min(self.rush_limit * RACERS_PER_USE))
            .map(|number| User(scatter(self.users - 1 - number, self.users)))
    }

    /// Spread over the market, in the order of their ids.
    fn bulk_user(&self, number: u64) -> User {
        User(number * (self.users / self.bulk_users))
    }

    /// Call as the day starts. The task returns how long the import took.
    pub fn issue_later(&self, api: &Client) -> JoinHandle<Result<Duration>> {
        let file = seed::audience((0..self.bulk_users).map(|number| (self.bulk_user(number), &self.bulk_id)));
        let (api, delay) = (api.clone(), self.bulk_starts);
        tokio::spawn(async move {
            tokio::time::sleep(delay).await;
            let started = Instant::now();
            api.import("coupons", file).await.map(|_| started.elapsed())
        })
    }

    /// No order of the rush is cancelled, so it must have sold out if anyone lost.
    pub fn rush(&self, history: &[Request]) -> Coupon {
        let must_sell_out = history.iter().any(|request| request.outcome.refuses(&self.rush_id));
        Coupon {
            id: self.rush_id.clone(),
            discount: market::CAMPAIGN_DISCOUNT,
            cap: Some(self.rush_limit),
            must_sell_out,
        }
    }

    pub async fn audit(
        &self,
        api: &Client,
        state: &State,
        bulk: Result<Duration>,
        violations: &mut Vec<String>,
    ) -> Result<Outcomes> {
        for number in 0..self.bulk_users.min(BULK_WALLETS_CHECKED) * u64::from(bulk.is_ok()) {
            let user = self.bulk_user(scatter(number, self.bulk_users));
            let wallet = api.list(&["users", &user.to_string(), "coupons"], &[]).await?;
            let count = wallet.iter().filter(|coupon| coupon["type"] == self.bulk_id).count();
            violations.extend((count != 1).then(|| format!("the bulk issue gave {user} {count} coupons")));
        }
        Ok(Outcomes {
            rush_limit: self.rush_limit,
            rush_shoppers: self.racers().count() as u64,
            rush_orders: state.count(OrderStatus::Confirmed, &self.rush_id),
            bulk_coupons: bulk.as_ref().map_or(0, |_| self.bulk_users),
            bulk_starts_at_second: self.bulk_starts.as_secs_f64(),
            bulk_failure: bulk.as_ref().err().map(|error| format!("{error:#}")),
            bulk_seconds: bulk.map_or(0.0, |took| took.as_secs_f64()),
        })
    }
}
