//! Baskets of five lines, from shoppers who take turns in a shuffled order.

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

pub struct Baskets {
    market: Market,
    shoppers: Shoppers,
    pace: Pace,
    first: u64,
    sent: u64,
}

impl Baskets {
    pub fn new(market: Market, shoppers: Shoppers, pace: Pace) -> Self {
        Self { market, shoppers, pace, first: rand::random::<u32>().into(), sent: 0 }
    }
}

impl Script for Baskets {
    type Ticket = ();

    fn next_due(&mut self, now: Duration) -> Option<Duration> {
        self.pace.due(self.sent, now)
    }

    fn take(&mut self, request: &mut Request) -> (Kind, ()) {
        let turn = self.first + self.sent;
        let user = match self.shoppers {
            Shoppers::Typical(count) => {
                self.market.typical_user(scatter(turn, count) * (self.market.typical_users() / count))
            }
            Shoppers::First(count) => User(scatter(turn, count)),
        };
        self.sent += 1;
        request.method = "POST";
        _ = write!(request.path, "/v1/users/{user}/basket");
        market::write_basket(&mut request.body, user, turn, LINES);
        (Kind::Basket, ())
    }
}
