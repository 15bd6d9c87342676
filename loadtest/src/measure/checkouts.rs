//! Checkouts that draw on one hot group, alone or among the groups of 200 sellers.

use super::{LINES, Pace};
use crate::engine::{Kind, Outcome, Request, Script};
use crate::market::{self, SELLERS, User, scatter, seller_of_user};
use crate::{history::Tally, seed};
use anyhow::{Result, anyhow};
use kupon_client::Client;
use serde_json::json;
use std::{collections::VecDeque, fmt::Write as _, io::Write as _, time::Duration};

const SELLER_GROUPS: u64 = 200;
/// Every order is checked against it, and none reaches it.
pub const LIMIT: u64 = 1_000_000_000;

/// Coupons for a number of orders, and how many of those are left.
pub struct Stock {
    /// Of the hot group; the ids of the types and of the other groups start with it.
    pub name: String,
    pub users: u64,
    orders: u64,
    has_sellers: bool,
    next: u64,
    /// Orders that were shed, which the next requests try again.
    again: VecDeque<u64>,
    /// The orders that drew on the hot group.
    placed: Tally,
}

/// The orders of one group, or of all that use the hot group alone.
#[derive(Clone, Copy, Default)]
pub struct Service {
    pub orders: u64,
    pub slowest: Duration,
}

struct Order {
    user: User,
    hot_type: Option<String>,
    seller_type: Option<String>,
}

impl Stock {
    /// Past `users` orders, each user orders again with a coupon of another type.
    pub fn new(name: &str, users: u64, orders: u64, has_sellers: bool) -> Self {
        let (name, again) = (name.into(), VecDeque::new());
        Self { name, users, orders, has_sellers, next: 0, again, placed: Tally::default() }
    }

    /// With sellers, half of the orders draw on both kinds of group, and a quarter on each kind alone.
    fn order(&self, number: u64) -> Order {
        let (user, round) = (User(scatter(number, self.users)), number / self.users);
        let [has_hot, has_seller] =
            if self.has_sellers { [0, 1].map(|without| number % 4 != without) } else { [true, false] };
        Order {
            user,
            hot_type: has_hot.then(|| format!("{}-{round}", self.name)),
            seller_type: has_seller.then(|| format!("{}-{round}-{}", self.name, seller_of_user(user))),
        }
    }

    pub async fn issue(&self, api: &Client) -> Result<()> {
        let (name, caps) = (&self.name, json!({"limit": LIMIT}));
        let seller_group = |seller| format!("{name}-seller-{}", seller % SELLER_GROUPS);
        let sellers = 0..if self.has_sellers { SELLERS } else { 0 };
        for group in sellers.clone().take(SELLER_GROUPS as usize).map(seller_group).chain([name.clone()]) {
            api.put(&["groups", &group], &caps).await?;
        }
        let types = (0..self.orders.div_ceil(self.users)).flat_map(|round| {
            let of_seller = move |seller| {
                let terms = json!({"group": seller_group(seller), "seller_id": format!("seller-{seller}")});
                market::campaign(&format!("{name}-{round}-{seller}"), terms)
            };
            sellers.clone().map(of_seller).chain([market::campaign(&format!("{name}-{round}"), json!({"group": name}))])
        });
        seed::import_types(api, types).await?;
        let mut coupons: Vec<_> = (0..self.orders)
            .map(|number| self.order(number))
            .flat_map(|order| order.hot_type.into_iter().chain(order.seller_type).map(move |id| (order.user, id)))
            .collect();
        coupons.sort_unstable_by_key(|(user, _)| user.0);
        api.import("coupons", seed::audience(coupons)).await.map(drop)
    }

    /// Fails unless the hot group has counted the orders that were acknowledged.
    pub fn check_count(&self, used: u64) -> Result<()> {
        let violation = self.placed.check(&format!("uses in group {}", self.name), used);
        violation.map_or(Ok(()), |violation| Err(anyhow!(violation)))
    }

    pub async fn audit(&self, api: &Client) -> Result<()> {
        self.check_count(api.get(&["groups", &self.name]).await?["used"].as_u64().unwrap_or_default())
    }
}

pub struct Checkouts<'a> {
    stock: &'a mut Stock,
    pace: Pace,
    sent: u64,
    now: Duration,
    /// By seller group, then the orders on the hot group alone.
    pub service: Vec<Service>,
}

impl<'a> Checkouts<'a> {
    pub fn new(stock: &'a mut Stock, pace: Pace) -> Self {
        let service = vec![Service::default(); SELLER_GROUPS as usize + 1];
        Self { stock, pace, sent: 0, now: Duration::ZERO, service }
    }
}

pub struct Ticket {
    number: u64,
    is_hot: bool,
    group: u64,
    sent: Duration,
}

impl Script for Checkouts<'_> {
    type Ticket = Ticket;

    fn next_due(&mut self, now: Duration) -> Option<Duration> {
        self.now = now;
        self.pace.due(self.sent, now).filter(|_| self.stock.next < self.stock.orders || !self.stock.again.is_empty())
    }

    fn take(&mut self, request: &mut Request) -> (Kind, Ticket) {
        let stock = &mut *self.stock;
        let number = stock.again.pop_front().unwrap_or(stock.next);
        (stock.next, self.sent) = (stock.next.max(number + 1), self.sent + 1);
        let Order { user, hot_type, seller_type } = stock.order(number);
        request.method = "PUT";
        _ = write!(request.path, "/v1/users/{user}/orders/{}-{number}", stock.name);
        let coupons: Vec<_> = hot_type.iter().chain(&seller_type).collect();
        _ = write!(request.body, r#"{{"coupons":{coupons:?},"basket":"#);
        market::write_basket(&mut request.body, user, number, LINES);
        request.body.push(b'}');
        let group = seller_type.map_or(SELLER_GROUPS, |_| seller_of_user(user) % SELLER_GROUPS);
        (Kind::Checkout, Ticket { number, is_hot: hot_type.is_some(), group, sent: self.now })
    }

    fn hear(&mut self, ticket: Ticket, outcome: Outcome, _: Duration, now: Duration) {
        match outcome {
            Outcome::Answered { status: 200..300, .. } => {
                self.stock.placed.acknowledged += u64::from(ticket.is_hot);
                let service = &mut self.service[ticket.group as usize];
                *service = Service { orders: service.orders + 1, slowest: service.slowest.max(now - ticket.sent) };
            }
            Outcome::Answered { status: 429, .. } | Outcome::Unsent => self.stock.again.push_back(ticket.number),
            Outcome::Answered { status: 400..500, .. } => {}
            _ => self.stock.placed.unknown += u64::from(ticket.is_hot),
        }
    }
}
