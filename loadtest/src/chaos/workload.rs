//! Shoppers who price baskets, order, confirm and cancel, at a steady rate and through any node.

use super::{ADMIN_KEY, market};
use crate::api::connect;
use crate::history::{self, Call, Outcome, READS_AT_ONCE, Request, Step, Terms};
use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use kupon_client::{Client, Method};
use kupon_domain::order::OrderStatus::Held;
use parking_lot::Mutex;
use rand::prelude::*;
use serde_json::json;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use std::{collections::HashMap, sync::Arc};
use tokio::time::MissedTickBehavior;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

const IN_FLIGHT_MAX: usize = 2_000;
const SHORT_HOLD_SECONDS: u64 = 1;
const LONG_HOLD_SECONDS: u64 = 24 * 3_600;
const SELL_OUT_TIMEOUT: Duration = Duration::from_secs(30);
const SELL_OUT_PAUSE: Duration = Duration::from_millis(100);

pub struct Workload {
    pub history: Mutex<Vec<Request>>,
    origin: Instant,
    /// As a load balancer has them: a dead node is out, but one that is paused or cut off is not.
    nodes: Mutex<Vec<Option<Client>>>,
    /// By user, the orders that may be live.
    open: Mutex<HashMap<String, Vec<Call>>>,
    orders_made: AtomicU64,
    /// When each unanswered request was sent.
    in_flight: Mutex<Vec<Duration>>,
}

pub struct Running {
    stop: tokio_util::sync::DropGuard,
    tasks: TaskTracker,
}

impl Running {
    pub async fn finish(self) {
        drop(self.stop);
        self.tasks.close();
        self.tasks.wait().await;
    }
}

impl Workload {
    pub fn new(nodes: usize) -> Self {
        let (history, open, in_flight, orders_made) = Default::default();
        Self { history, origin: Instant::now(), nodes: Mutex::new(vec![None; nodes]), open, orders_made, in_flight }
    }

    pub async fn wait_for_requests_sent_before(&self, time: Duration) {
        while self.in_flight.lock().iter().any(|sent| *sent < time) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    pub fn now(&self) -> Duration {
        self.origin.elapsed()
    }

    pub fn add_node(&self, node: usize, url: &str) -> Result<()> {
        self.nodes.lock()[node] = Some(connect(url, ADMIN_KEY)?);
        Ok(())
    }

    pub fn remove_node(&self, node: usize) {
        self.nodes.lock()[node] = None;
    }

    pub fn nodes(&self) -> Vec<(usize, Client)> {
        self.nodes.lock().iter().enumerate().filter_map(|(node, api)| Some((node, api.clone()?))).collect()
    }

    pub fn any_node(&self) -> Result<Client> {
        Ok(self.nodes().pop().context("no node is running")?.1)
    }

    fn new_order(&self, user: String, coupons: Vec<String>, hold_seconds: Option<u64>) -> Call {
        let order = self.orders_made.fetch_add(1, Ordering::Relaxed).to_string();
        Call { user, step: Step::Place, order, terms: Some(Terms { coupons, hold_seconds }) }
    }

    /// Requests go out when they are due, whatever became of the earlier ones.
    pub fn start(self: &Arc<Self>, seed: u64, requests_per_second: u32) -> Running {
        let (workload, stop, tasks) = (self.clone(), CancellationToken::new(), TaskTracker::new());
        let (requests, mut rng) = (tasks.clone(), StdRng::seed_from_u64(!seed));
        tasks.spawn(stop.clone().run_until_cancelled_owned(async move {
            let mut due = tokio::time::interval(Duration::from_secs(1) / requests_per_second);
            due.set_missed_tick_behavior(MissedTickBehavior::Skip);
            loop {
                due.tick().await;
                let node = workload.nodes().choose(&mut rng).cloned();
                if let Some((node, api)) = node.filter(|_| requests.len() < IN_FLIGHT_MAX) {
                    let (workload, user) = (workload.clone(), rng.random_range(0..market::USERS));
                    let call = workload.choose(market::user_id(user), &mut rng);
                    requests.spawn(async move { workload.perform(node, &api, call).await });
                }
            }
        }));
        Running { stop: stop.drop_guard(), tasks }
    }

    fn choose(&self, user: String, rng: &mut StdRng) -> Call {
        let open = self.open.lock().get(&user).and_then(|open| open.choose(rng)).cloned();
        match (rng.random_range(0..100), open) {
            (0..30, _) => Call { user, step: Step::Basket, order: String::new(), terms: None },
            (30..55, Some(placed)) => Call { step: Step::Cancel, ..placed },
            (55..65, Some(placed)) => Call { step: Step::Confirm, ..placed },
            (65..70, Some(placed)) => placed,
            _ => {
                let count = rng.random_range(1..=2);
                let coupons = market::COUPONS.sample(rng, count).map(|(id, _)| id.to_string()).collect();
                let holds = [None, None, Some(SHORT_HOLD_SECONDS), Some(LONG_HOLD_SECONDS)];
                self.new_order(user, coupons, holds[rng.random_range(0..holds.len())])
            }
        }
    }

    /// Sends one request, once, and records it.
    async fn perform(&self, node: usize, api: &Client, call: Call) -> Outcome {
        let on_order = |step: &[&str]| api.url(&[&["users", &call.user, "orders", &call.order], step].concat(), &[]);
        let (method, url, body) = match (call.step, &call.terms) {
            (Step::Place, Some(Terms { coupons, hold_seconds })) => {
                let order = json!({"basket": market::basket(), "coupons": coupons, "hold_seconds": hold_seconds});
                (Method::PUT, on_order(&[]), order)
            }
            (Step::Confirm, _) => (Method::POST, on_order(&["confirm"]), json!({})),
            (Step::Cancel, _) => (Method::POST, on_order(&["cancel"]), json!({})),
            _ => (Method::POST, api.url(&["users", &call.user, "basket"], &[("explain", "true")]), market::basket()),
        };
        let sent = self.now();
        self.in_flight.lock().push(sent);
        let outcome = match api.once().send(method, url, body.to_string()).await {
            Ok(reply) => Outcome::of(call.step, reply.status.as_u16(), &reply.body),
            Err(error) => Outcome::Unknown(error.root_cause().to_string()),
        };
        let answered = self.now();
        self.in_flight.lock().retain(|other| *other != sent);
        let mut open = self.open.lock();
        let open = open.entry(call.user.clone()).or_default();
        match (call.step, &outcome) {
            (Step::Place, Outcome::Succeeded(_) | Outcome::Unknown(_)) if !open.contains(&call) => {
                open.push(call.clone())
            }
            (Step::Cancel, Outcome::Succeeded(_)) => open.retain(|placed| placed.order != call.order),
            _ => {}
        }
        self.history.lock().push(Request { node: Some(node), call, sent, answered, outcome: outcome.clone() });
        outcome
    }

    /// Once the short holds have run out, every user asks for every capped coupon. Call when the load has stopped.
    pub async fn sell_out(&self) -> Result<()> {
        let (api, history, started) = (self.any_node()?, self.history.lock().clone(), Instant::now());
        for life in history::lives(&history).iter().filter(|life| life.may_be_live_at_the_end()) {
            let is_short = life.terms().is_some_and(|terms| terms.hold_seconds == Some(SHORT_HOLD_SECONDS));
            while is_short && history::read_order(&api, life.call()).await?.is_some_and(|it| it.told.status == Held) {
                ensure!(
                    started.elapsed() < SELL_OUT_TIMEOUT,
                    "the hold of order {} does not expire",
                    life.call().order
                );
                tokio::time::sleep(SELL_OUT_PAUSE).await;
            }
        }
        let (nodes, started) = (&self.nodes(), Instant::now());
        let capped = market::COUPONS.iter().filter(|(_, cap)| cap.is_some());
        let wishes = capped.flat_map(|(id, _)| (0..market::USERS).map(|user| (user, *id)));
        let buy = async |(user, coupon): (usize, &'static str)| {
            let (node, api) = &nodes[user % nodes.len()];
            let call = self.new_order(market::user_id(user), vec![coupon.into()], None);
            while let Outcome::Unknown(cause) = self.perform(*node, api, call.clone()).await {
                ensure!(started.elapsed() < SELL_OUT_TIMEOUT, "{} cannot order {coupon}: {cause}", call.user);
                tokio::time::sleep(SELL_OUT_PAUSE).await;
            }
            Ok(())
        };
        stream::iter(wishes).map(buy).buffer_unordered(READS_AT_ONCE).try_collect().await
    }
}
