//! The comparisons of checkouts.

use super::Options;
use super::results::{Goal, Results};
use super::rounds::take_turns;
use super::servers::{Contender, Servers};
use crate::baselines::{HOT_GROUP, postgres};
use crate::engine::Record;
use crate::host::resident_bytes;
use crate::measure::{
    BASKET_CONNECTIONS, Baskets, CHECKOUT_CONNECTIONS, Checkouts, OPEN_CONNECTIONS, Pace, Shoppers, Stock, fresh_name,
    send, send_all,
};
use anyhow::{Context, Result};
use std::time::Duration;

/// More would only conflict, and lower that design's rate.
const PER_ORDER_CONNECTIONS: usize = 8;
const OVERLOAD_ROUNDS: u32 = 6;

/// Issues coupons for so many orders, and makes the wallets hot, as a shopper's baskets do.
async fn stock(options: &Options, kupon: &Contender, orders: u64, has_sellers: bool) -> Result<Stock> {
    let stock = Stock::new(&fresh_name("hot"), options.market.users(), orders, has_sellers);
    stock.issue(&kupon.target.api()?).await?;
    send_all(&kupon.target, BASKET_CONNECTIONS, &mut Baskets::once_each(options.market, Shoppers::First(stock.users)))?;
    Ok(stock)
}

/// A round ends early once it has used its share of `orders`.
fn round(options: &Options, orders: u64) -> Pace {
    Pace { requests_max: orders / options.rounds, ..Pace::flat_out(options.duration) }
}

/// Returns Kupon's peak.
pub async fn against_postgres(
    options: &Options,
    kupon: &Contender,
    postgres: &Contender,
    results: &mut Results,
) -> Result<f64> {
    let users = options.market.users();
    let orders = [users * options.rounds, users];
    let mut stocks = [stock(options, kupon, orders[0], false).await?, Stock::new(HOT_GROUP, users, orders[1], false)];
    postgres::issue_hot_coupons(&postgres.store).await?;
    let send = async |turn: usize, to: &Contender| {
        send_all(&to.target, CHECKOUT_CONNECTIONS, &mut Checkouts::new(&mut stocks[turn], round(options, orders[turn])))
    };
    let runs = take_turns("checkouts", options.rounds, [("Kupon", kupon), ("PostgreSQL", postgres)], send).await?;
    stocks[0].audit(&kupon.target.api()?).await?;
    stocks[1].check_count(postgres::hot_uses(&postgres.store).await?)?;
    let peak = runs[0].per_second;
    results.judge("checkouts, times PostgreSQL", peak / runs[1].per_second, Goal::AtLeast(4.0));
    results.runs.extend(runs);
    Ok(peak)
}

pub async fn overload(options: &Options, kupon: &Contender, peak: f64, results: &mut Results) -> Result<()> {
    let (duration, pid) = (options.duration * OVERLOAD_ROUNDS, *kupon.pids().first().context("Kupon has died")?);
    let mut stock =
        stock(options, kupon, (peak * 1.2 * duration.as_secs_f64()) as u64 + OPEN_CONNECTIONS as u64, false).await?;
    let mut memory = [0; 2];
    let flood = async |_, to: &Contender| -> Result<Record> {
        let halves = [(); 2].map(|()| duration / 2);
        let watch = tokio::spawn(most_resident(pid, halves));
        let record =
            send(&to.target, OPEN_CONNECTIONS, &mut Checkouts::new(&mut stock, Pace::steady(3.0 * peak, duration)))?;
        memory = watch.await??;
        let counts = record.counts();
        eprintln!(
            "{counts:?}; at most {} MB resident in the first half, and {} in the second",
            memory[0] >> 20,
            memory[1] >> 20
        );
        results.judge("overload, requests neither served nor shed", counts.failed as f64, Goal::AtMost(0.0));
        Ok(record)
    };
    let runs = take_turns("checkouts at 3 times the peak", 1, [("Kupon", kupon)], flood).await?;
    stock.audit(&kupon.target.api()?).await?;
    results.judge("overload, share of the peak kept", runs[0].per_second / peak, Goal::AtLeast(0.8));
    results.judge(
        "overload, memory in the second half over the first",
        memory[1] as f64 / memory[0] as f64,
        Goal::AtMost(1.1),
    );
    results.runs.extend(runs);
    Ok(())
}

async fn most_resident(pid: u32, spans: [Duration; 2]) -> Result<[u64; 2]> {
    const SAMPLES: u32 = 50;
    let mut most = [0; 2];
    for (span, most) in spans.into_iter().zip(&mut most) {
        for _ in 0..SAMPLES {
            tokio::time::sleep(span / SAMPLES).await;
            *most = resident_bytes(pid)?.max(*most);
        }
    }
    Ok(most)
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
        let mut checkouts = Checkouts::new(&mut stocks[turn], round(options, users));
        if turn == 2 {
            return send(
                &to.target,
                std::env::var("PON").ok().and_then(|n| n.parse().ok()).unwrap_or(PER_ORDER_CONNECTIONS),
                &mut checkouts,
            );
        }
        let record = send_all(&to.target, CHECKOUT_CONNECTIONS, &mut checkouts)?;
        if turn == 1 {
            idle_groups += checkouts.service.iter().filter(|service| service.orders == 0).count();
            slowest = checkouts.service.iter().map(|service| service.slowest).fold(slowest, Duration::max);
        }
        Ok(record)
    };
    let contenders =
        [("Kupon", kupon), ("Kupon, with 200 seller groups", kupon), ("a transaction an order", &per_order)];
    let runs = take_turns("checkouts", options.rounds, contenders, send).await?;
    for stock in &stocks[..2] {
        stock.audit(&kupon.target.api()?).await?;
    }
    let [hot, mixed, alone] = runs.each_ref().map(|run| run.per_second);
    results.judge("checkouts, times a transaction an order", hot / alone, Goal::AtLeast(50.0));
    results.judge("with seller groups, share of that rate", mixed / hot, Goal::AtLeast(0.5));
    results.judge("groups that got no order through in a round", idle_groups as f64, Goal::AtMost(0.0));
    results.judge("the slowest order of any group, s", slowest.as_secs_f64(), Goal::AtMost(1.0));
    results.runs.extend(runs);
    per_order.stop().await
}
