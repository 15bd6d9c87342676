//! Shoppers who price baskets, order, confirm and cancel, at a steady rate and through any node.

use super::history::{Action, Order, Outcome, Request};
use super::{ADMIN_KEY, market};
use crate::api::{Api, Reply};
use anyhow::{Context, Result};
use parking_lot::Mutex;
use rand::prelude::*;
use reqwest::Method;
use serde_json::json;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use tokio::time::MissedTickBehavior;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

const IN_FLIGHT_MAX: usize = 2_000;
pub const SHORT_HOLD_SECONDS: u64 = 1;
const LONG_HOLD_SECONDS: u64 = 24 * 3_600;

pub struct Workload {
    pub history: Mutex<Vec<Request>>,
    origin: Instant,
    /// As a load balancer has them: a dead node is out, but one that is paused or cut off is not.
    nodes: Mutex<Vec<Option<Api>>>,
    /// By user, the orders that may be live.
    open: Mutex<Vec<Vec<Order>>>,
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
        let (nodes, open) = (Mutex::new(vec![None; nodes]), Mutex::new(vec![Vec::new(); market::USERS]));
        let (history, in_flight, orders_made) = Default::default();
        Self { history, origin: Instant::now(), nodes, open, orders_made, in_flight }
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
        self.nodes.lock()[node] = Some(Api::new(url, ADMIN_KEY)?);
        Ok(())
    }

    pub fn remove_node(&self, node: usize) {
        self.nodes.lock()[node] = None;
    }

    pub fn nodes(&self) -> Vec<(usize, Api)> {
        self.nodes.lock().iter().enumerate().filter_map(|(node, api)| Some((node, api.clone()?))).collect()
    }

    pub fn any_node(&self) -> Result<Api> {
        Ok(self.nodes().pop().context("no node is running")?.1)
    }

    pub fn new_order(&self, coupons: Vec<&'static str>, hold_seconds: Option<u64>) -> Order {
        Order { id: self.orders_made.fetch_add(1, Ordering::Relaxed), coupons, hold_seconds }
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
                    let action = workload.choose(user, &mut rng);
                    requests.spawn(async move { workload.perform(node, &api, user, action).await });
                }
            }
        }));
        Running { stop: stop.drop_guard(), tasks }
    }

    fn choose(&self, user: usize, rng: &mut StdRng) -> Action {
        let open = self.open.lock()[user].choose(rng).cloned();
        match (rng.random_range(0..100), open) {
            (0..30, _) => Action::Basket,
            (30..55, Some(order)) => Action::Cancel(order.id),
            (55..65, Some(order)) => Action::Confirm(order.id),
            (65..70, Some(order)) => Action::Place(order),
            _ => {
                let count = rng.random_range(1..=2);
                let coupons = market::COUPONS.sample(rng, count).map(|coupon| coupon.id).collect();
                let holds = [None, None, Some(SHORT_HOLD_SECONDS), Some(LONG_HOLD_SECONDS)];
                Action::Place(self.new_order(coupons, holds[rng.random_range(0..holds.len())]))
            }
        }
    }

    /// Sends one request, once, and records it.
    pub async fn perform(&self, node: usize, api: &Api, user: usize, action: Action) -> Outcome {
        let id = &market::user_id(user);
        let on_order =
            |order: u64, step: &[&str]| api.url(&[&["users", id, "orders", &order.to_string()], step].concat(), &[]);
        let (method, url, body) = match &action {
            Action::Basket => {
                (Method::POST, api.url(&["users", id, "basket"], &[("explain", "true")]), market::basket())
            }
            Action::Place(Order { id, coupons, hold_seconds }) => (
                Method::PUT,
                on_order(*id, &[]),
                json!({"basket": market::basket(), "coupons": coupons, "hold_seconds": hold_seconds}),
            ),
            Action::Confirm(order) => (Method::POST, on_order(*order, &["confirm"]), json!({})),
            Action::Cancel(order) => (Method::POST, on_order(*order, &["cancel"]), json!({})),
        };
        let sent = self.now();
        self.in_flight.lock().push(sent);
        let outcome = outcome_of(&action, api.send(method, url, body.to_string().into()).await);
        let answered = self.now();
        self.in_flight.lock().retain(|other| *other != sent);
        let open = &mut self.open.lock()[user];
        match (&action, &outcome) {
            (Action::Place(order), Outcome::Succeeded | Outcome::Unknown(_)) if !open.contains(order) => {
                open.push(order.clone())
            }
            (Action::Cancel(id), Outcome::Succeeded) => open.retain(|order| order.id != *id),
            _ => {}
        }
        self.history.lock().push(Request { node, user, action, sent, answered, outcome: outcome.clone() });
        outcome
    }
}

fn outcome_of(action: &Action, reply: reqwest::Result<Reply>) -> Outcome {
    let (json, reply) = match reply {
        Ok(reply) => (reply.json(), reply),
        Err(error) => return Outcome::Unknown(format!("{:#}", anyhow::Error::from(error.without_url()))),
    };
    match action {
        _ if !reply.is_definite() => {
            Outcome::Unknown(format!("{} {}", reply.status, json["detail"].as_str().unwrap_or_default()))
        }
        _ if !reply.succeeded() => Outcome::Refused(json["code"].as_str().unwrap_or_default().into()),
        Action::Basket => {
            let inapplicable = json["inapplicable"].as_array().into_iter().flatten();
            let taken = inapplicable.filter(|coupon| coupon["reason"] == "used" || coupon["reason"] == "held");
            Outcome::Priced {
                taken: taken.filter_map(|coupon| coupon["type"].as_str().map(Into::into)).collect(),
                stale: json["stale"] == true,
            }
        }
        _ => Outcome::Succeeded,
    }
}
