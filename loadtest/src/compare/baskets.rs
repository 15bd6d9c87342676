//! The comparisons of baskets.

use super::results::{Goal, Results};
use super::rounds::{median, take_turns};
use super::{Options, servers::Contender};
use crate::market::{self, User, scatter};
use crate::measure::{self, BASKET_CONNECTIONS, LINES, OPEN_CONNECTIONS, Pace, Paced, Shoppers, send_all};
use anyhow::{Result, ensure};

const BASKETS_CHECKED: u64 = 500;

/// A baseline that answered with less would be quick for the wrong reason.
pub async fn check_agreement(options: &Options, kupon: &Contender, baselines: [&Contender; 2]) -> Result<()> {
    let (kupon, baselines) = (kupon.target.api()?, [baselines[0].target.api()?, baselines[1].target.api()?]);
    for number in 0..BASKETS_CHECKED {
        let (user, mut basket) = (User(scatter(number, options.market.users())), Vec::new());
        market::write_basket(&mut basket, user, number, LINES);
        let (path, basket) = (["users", &user.to_string(), "basket"], serde_json::from_slice(&basket)?);
        let mut expected = kupon.post(&path, &basket).await?;
        expected.as_object_mut().and_then(|fields| fields.remove("stale"));
        for baseline in &baselines {
            let reply = baseline.post(&path, &basket).await?;
            ensure!(reply == expected, "a baseline answers {reply} to {user}, and Kupon {expected}");
        }
    }
    Ok(())
}

pub fn warm(options: &Options, contender: &Contender) -> Result<()> {
    measure::warm(&contender.target, options.market, Shoppers::hot(options.market)).map(drop)
}

pub fn flat_out(options: &Options, contender: &Contender) -> Result<crate::engine::Record> {
    let mut baskets = Paced::baskets(options.market, Shoppers::hot(options.market), Pace::flat_out(options.duration));
    send_all(&contender.target, BASKET_CONNECTIONS, &mut baskets)
}

/// `uncached` keeps no wallet, so that every basket reads its store.
pub async fn cold(options: &Options, uncached: &Contender, postgres: &Contender, results: &mut Results) -> Result<()> {
    let contenders = [("Kupon", uncached), ("PostgreSQL", postgres)];
    contenders.iter().try_for_each(|(_, contender)| warm(options, contender))?;
    let runs = take_turns("cold baskets", options.rounds, contenders, async |_, to| flat_out(options, to)).await?;
    results.judge("cold baskets, times PostgreSQL", runs[0].per_second / runs[1].per_second, Goal::AtLeast(1.0));
    results.runs.extend(runs);
    Ok(())
}

/// Returns Kupon's peak.
pub async fn hot(
    options: &Options,
    kupon: &Contender,
    ceiling: &Contender,
    redis: &Contender,
    results: &mut Results,
) -> Result<f64> {
    let contenders = [("Kupon", kupon), ("ceiling", ceiling), ("Redis", redis)];
    contenders.iter().try_for_each(|(_, contender)| warm(options, contender))?;
    let runs = take_turns("hot baskets", options.rounds, contenders, async |_, to| flat_out(options, to)).await?;
    let [peak, ceiling, redis] = runs.each_ref().map(|run| run.per_second);
    results.judge("hot baskets, times Redis", peak / redis, Goal::AtLeast(1.5));
    results.judge("hot baskets, share of the ceiling", peak / ceiling, Goal::AtLeast(0.7));
    results.runs.extend(runs);
    Ok(peak)
}

/// At half of the peak; then at a tenth, which leaves cores for an issue, without one and with it.
pub async fn latency(
    options: &Options,
    kupon: &Contender,
    ceiling: &Contender,
    peak: f64,
    results: &mut Results,
) -> Result<()> {
    let baskets = |pace| Paced::baskets(options.market, Shoppers::hot(options.market), pace);
    let steady = |to: &Contender, rate| {
        measure::send(&to.target, OPEN_CONNECTIONS, &mut baskets(Pace::steady(rate, options.duration)))
    };
    // The ceiling's latency shows how much of Kupon's is the host's.
    let contenders = [("Kupon", kupon), ("ceiling", ceiling)];
    let [half, floor] =
        take_turns("baskets at half of peak", options.rounds, contenders, async |_, to| steady(to, peak / 2.0)).await?;
    results.judge("basket p99 at half of peak, ms", half.p99_ms, Goal::AtMost(2.0));

    // All of these come first, so that nothing left over from an issue slows them.
    let (work, mut issued) = ("baskets at a tenth of peak", Vec::new());
    let [alone] = take_turns(work, options.rounds, [("Kupon", kupon)], async |_, to| steady(to, peak / 10.0)).await?;
    let issue = async |_, kupon: &Contender| {
        let (rate, record) = measure::issue_beside(&kupon.target, options.market.users(), baskets, peak / 10.0).await?;
        issued.push(rate);
        Ok(record)
    };
    let [issuing] = take_turns(work, options.rounds, [("Kupon, issuing", kupon)], issue).await?;
    results.judge("coupons issued a second", median(issued), Goal::AtLeast(60_000.0));
    results.judge("basket p99 with the issue over without", issuing.p99_ms / alone.p99_ms, Goal::AtMost(2.0));
    let unserved = half.unserved + alone.unserved + issuing.unserved;
    results.judge("baskets shed or failed at those rates", unserved as f64, Goal::AtMost(0.0));
    results.runs.extend([half, floor, alone, issuing]);
    Ok(())
}
