//! Requests whose replies change nothing, so that each follows from its number alone: baskets and reads.

use super::Pace;
use crate::engine::{Kind, Request, Script};
use crate::market::{self, Market, User, scatter};
use std::{fmt::Write, time::Duration};

pub const LINES: u64 = 5;
pub const HOT_SHOPPERS: u64 = 50_000;

#[derive(Clone, Copy)]
pub enum Shoppers {
    /// So many of the users with 20 coupons, spread over the market.
    Typical(u64),
    /// The first so many users, whatever their wallets.
    First(u64),
}

impl Shoppers {
    /// Those whose wallets a measurement keeps hot.
    pub fn hot(market: Market) -> Self {
        Self::Typical(HOT_SHOPPERS.min(market.typical_users()))
    }
}

/// Gives the path of the read with this number.
pub type Path = Box<dyn Fn(u64) -> String>;
type Writer = Box<dyn Fn(u64, &mut Request)>;

pub struct Paced {
    pace: Pace,
    kind: Kind,
    write: Writer,
    sent: u64,
}

impl Paced {
    /// Baskets of five lines, from shoppers who take turns in a shuffled order.
    pub fn baskets(market: Market, shoppers: Shoppers, pace: Pace) -> Self {
        let first = u64::from(rand::random::<u32>());
        let write = move |number, request: &mut Request| {
            let turn = first + number;
            let user = match shoppers {
                Shoppers::Typical(count) => {
                    market.typical_user(scatter(turn, count) * (market.typical_users() / count))
                }
                Shoppers::First(count) => User(scatter(turn, count)),
            };
            request.method = "POST";
            _ = write!(request.path, "/v1/users/{user}/basket");
            market::write_basket(&mut request.body, user, turn, LINES);
        };
        Self { pace, kind: Kind::Basket, write: Box::new(write), sent: 0 }
    }

    pub fn reads(pace: Pace, path: Path) -> Self {
        let write = move |number, request: &mut Request| (request.method, request.path) = ("GET", path(number));
        Self { pace, kind: Kind::Other, write: Box::new(write), sent: 0 }
    }
}

impl Script for Paced {
    type Ticket = ();

    fn next_due(&mut self, now: Duration) -> Option<Duration> {
        self.pace.due(self.sent, now)
    }

    fn take(&mut self, request: &mut Request) -> (Kind, ()) {
        (self.write)(self.sent, request);
        self.sent += 1;
        (self.kind, ())
    }
}
