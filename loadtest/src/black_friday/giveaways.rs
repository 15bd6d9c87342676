//! What shoppers get by themselves during the day: a limited coupon to collect, and a wheel.

use crate::history::{READS_AT_ONCE, Tally, check_limit};
use crate::market::{self, User};
use crate::{engine::Outcome, measure::fresh_name, seed};
use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use kupon_client::{Client, Method};
use serde::Serialize;
use serde_json::{Value, json};
use std::collections::BTreeMap;

const SPINS_PER_DAY: u64 = 2;
const DAY_MILLIS: i64 = 24 * 3_600 * 1_000;

#[derive(Clone)]
pub struct Giveaways {
    /// Each of a type. The prize's is also the wheel's.
    pub collect_id: String,
    pub prize_id: String,
    /// Of the collect, and the prize's stock.
    limit: u64,
    first_day: i64,
    by_user: BTreeMap<u64, Told>,
}

#[derive(Clone, Default)]
struct Told {
    collected: Tally,
    prizes: Tally,
    /// By spin id.
    spins: BTreeMap<u64, Value>,
    was_sold_out: bool,
}

#[derive(Serialize)]
pub struct Given {
    pub limit: u64,
    pub collected: u64,
    pub spins: usize,
    pub prizes: u64,
}

impl Giveaways {
    pub async fn prepare(api: &Client, limit: u64) -> Result<Self> {
        let (collect_id, prize_id) = (fresh_name("mega"), fresh_name("prize"));
        let collectable = market::campaign(&collect_id, json!({"collect": {"limit": limit, "featured": true}}));
        seed::import_types(api, [collectable, market::campaign(&prize_id, json!({"per_user": 2 * SPINS_PER_DAY}))])
            .await?;
        let prizes = json!([{"type": prize_id, "weight": 1, "stock": limit}, {"type": null, "weight": 3}]);
        api.put(&["wheels", &prize_id], &json!({"prizes": prizes, "spins_per_day": SPINS_PER_DAY})).await?;
        Ok(Self {
            collect_id,
            prize_id,
            limit,
            first_day: crate::now().millis() / DAY_MILLIS,
            by_user: BTreeMap::new(),
        })
    }

    /// `spin` is `None` for a collect.
    pub fn note(&mut self, user: User, spin: Option<u64>, outcome: Outcome) {
        let told = self.by_user.entry(user.0).or_default();
        let json = |body| serde_json::from_slice::<Value>(body).unwrap_or_default();
        match (outcome, spin) {
            (Outcome::Answered { status: 200..300, .. }, None) => told.collected.acknowledged = 1,
            (Outcome::Answered { status: 200..300, body }, Some(spin)) => {
                told.prizes.acknowledged += u64::from(json(body)["prize"].is_string());
                told.spins.insert(spin, json(body));
            }
            (Outcome::Answered { status: 400..429, body }, _) => told.was_sold_out |= json(body)["code"] == "sold_out",
            (Outcome::Unsent, _) => {}
            (_, None) => told.collected.unknown += 1,
            (_, Some(_)) => told.prizes.unknown += 1,
        }
    }

    /// Returns the user's collected coupons and prizes, and the violations.
    async fn audit_user(&self, api: &Client, user: User, told: &Told) -> Result<([u64; 2], Vec<String>)> {
        let (id, days) = (user.to_string(), crate::now().millis() / DAY_MILLIS - self.first_day + 1);
        let mut violations = Vec::new();
        for (spin, reply) in &told.spins {
            let url = api.url(&["users", &id, "wheels", &self.prize_id, "spins", &spin.to_string()], &[]);
            let again = api.call(Method::PUT, url, "").await?;
            violations
                .extend((again != *reply).then(|| format!("spin {spin} of {user} gave {reply}, and then {again}")));
        }
        let wallet = api.list(&["users", &id, "coupons"], &[]).await?;
        let [collected, prizes] = [&self.collect_id, &self.prize_id]
            .map(|id| wallet.iter().filter(|coupon| coupon["type"] == *id).count() as u64);
        violations.extend(check_limit(&format!("collected coupons of {user}"), collected, 1, false));
        violations.extend(told.collected.check(&format!("collected coupons of {user}"), collected));
        violations.extend(told.prizes.check(&format!("prizes of {user}"), prizes));
        if told.spins.len() as u64 > SPINS_PER_DAY * days as u64 {
            violations.push(format!("{user} spun {} times", told.spins.len()));
        }
        Ok(([collected, prizes], violations))
    }

    pub async fn audit(&self, api: &Client, violations: &mut Vec<String>) -> Result<Given> {
        let audits = stream::iter(&self.by_user).map(|(user, told)| self.audit_user(api, User(*user), told));
        let (counts, found): (Vec<_>, Vec<_>) = audits.buffered(READS_AT_ONCE).try_collect().await?;
        violations.extend(found.concat());
        let ([collected, prizes], limit) =
            ([0, 1].map(|at| counts.iter().map(|counts| counts[at]).sum::<u64>()), self.limit);
        let was_sold_out = self.by_user.values().any(|told| told.was_sold_out);
        violations.extend(check_limit("collected coupons", collected, limit, was_sold_out));
        let counted = api.get(&["wheels", &self.prize_id]).await?["prizes"][0]["won"].take();
        if prizes > limit || counted != prizes {
            violations.push(format!("wallets hold {prizes} prizes; the wheel counts {counted}, of a stock of {limit}"));
        }
        Ok(Given { limit, collected, spins: self.by_user.values().map(|told| told.spins.len()).sum(), prizes })
    }
}
