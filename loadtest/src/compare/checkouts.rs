//! The comparisons of checkouts.

use super::results::{Goal, Results};
use super::servers::{Contender, Servers};
use super::{Options, rounds::take_turns};
use crate::baselines::{HOT_GROUP, postgres};
use crate::measure::{CHECKOUT_CONNECTIONS, Checkouts, Pace, Shoppers, Stock, fresh_name, send, send_all, warm};
use anyhow::Result;
use std::time::Duration;

/// Coupons are issued for this rate. A faster node gets shorter rounds.
const ORDERS_PER_SECOND_MAX: f64 = 25_000.0;

/// Issues coupons for so many orders, and makes the wallets hot, as a shopper's baskets do.
pub async fn stock(options: &Options, kupon: &Contender, orders: u64, has_sellers: bool) -> Result<Stock> {
    let stock = Stock::new(&fresh_name("hot"), options.market.users(), orders, has_sellers);
    stock.issue(&kupon.target.api()?).await?;
    warm(&kupon.target, options.market, Shoppers::First(stock.users))?;
    Ok(stock)
}

pub fn supply(options: &Options) -> u64 {
    options.rounds * (ORDERS_PER_SECOND_MAX * options.duration.as_secs_f64()) as u64
}

/// A round ends early once it has used its share of `orders`.
pub fn round(options: &Options, orders: u64) -> Pace {
    Pace { requests_max: orders / options.rounds, ..Pace::flat_out(options.duration) }
}

pub async fn against_postgres(
    options: &Options,
    kupon: &Contender,
    postgres: &Contender,
    results: &mut Results,
) -> Result<()> {
    let users = options.market.users();
    let orders = [supply(options), users];
    let mut stocks = [stock(options, kupon, orders[0], false).await?, Stock::new(HOT_GROUP, users, orders[1], false)];
    postgres::issue_hot_coupons(&postgres.store).await?;
    let send = async |turn: usize, to: &Contender| {
        send_all(&to.target, CHECKOUT_CONNECTIONS, &mut Checkouts::new(&mut stocks[turn], round(options, orders[turn])))
    };
    let runs = take_turns("checkouts", options.rounds, [("Kupon", kupon), ("PostgreSQL", postgres)], send).await?;
    stocks[0].audit(&kupon.target.api()?).await?;
    stocks[1].check_count(postgres::hot_uses(&postgres.store).await?)?;
    results.judge("checkouts, times PostgreSQL", runs[0].per_second / runs[1].per_second, Goal::AtLeast(4.0));
    results.runs.extend(runs);
    Ok(())
}

pub async fn on_foundationdb(servers: &Servers<'_>, kupon: &Contender, results: &mut Results) -> Result<()> {
    let options = servers.options;
    let address = format!("{}-per-order:{}", servers.namespace, options.fdb.clone().unwrap_or_default().display());
    let (per_order, users) = (servers.baseline("per-order", address, None).await?, options.market.users());
    let mut stocks = [
        stock(options, kupon, users, false).await?,
        stock(options, kupon, users, true).await?,
        Stock::new(HOT_GROUP, users, users, false),
    ];
    let (mut idle_groups, mut slowest) = (0, Duration::ZERO);
    let send = async |turn: usize, to: &Contender| {
        let mut checkouts = Checkouts::new(&mut stocks[turn.min(2)], round(options, users));
        let record = match turn {
            0 | 1 => send_all(&to.target, CHECKOUT_CONNECTIONS, &mut checkouts)?,
            2 => send(&to.target, CHECKOUT_CONNECTIONS, &mut checkouts)?,
            // That design at its best, with nothing to conflict with.
            _ => send(&to.target, 1, &mut checkouts)?,
        };
        if turn == 1 {
            idle_groups += checkouts.service.iter().filter(|service| service.orders == 0).count();
            slowest = checkouts.service.iter().map(|service| service.slowest).fold(slowest, Duration::max);
        }
        Ok(record)
    };
    let contenders = [
        ("Kupon", kupon),
        ("Kupon, with 200 seller groups", kupon),
        ("a transaction an order", &per_order),
        ("the same, one order at a time", &per_order),
    ];
    let runs = take_turns("checkouts", options.rounds, contenders, send).await?;
    for stock in &stocks[..2] {
        stock.audit(&kupon.target.api()?).await?;
    }
    let [hot, mixed, contended, in_single_file] = runs.each_ref().map(|run| run.per_second);
    results.judge("checkouts, times a transaction an order", hot / contended, Goal::AtLeast(50.0));
    results.judge("checkouts, times that design at its best", hot / in_single_file.max(contended), Goal::AtLeast(50.0));
    results.judge("with seller groups, share of the rate without", mixed / hot, Goal::AtLeast(0.5));
    results.judge("groups that got no order through in a round", idle_groups as f64, Goal::AtMost(0.0));
    results.judge("the slowest order of any group, s", slowest.as_secs_f64(), Goal::AtMost(1.0));
    results.runs.extend(runs);
    per_order.stop().await
}
