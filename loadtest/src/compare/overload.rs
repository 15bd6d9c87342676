//! Three times the load that Kupon can serve.
//!
//! Kupon and the generator get half of the cores each. On shared cores, sending the excess would
//! itself take most of what Kupon needs.

use super::checkouts::{round, stock, supply};
use super::results::{Goal, Results};
use super::rounds::take_turns;
use super::servers::{Contender, Servers};
use crate::engine::{Record, Script};
use crate::host::resident_bytes;
use crate::measure::*;
use anyhow::{Context, Result, ensure};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use std::time::Duration;

pub async fn run(servers: &Servers<'_>, results: &mut Results) -> Result<()> {
    // This future stays on the main thread, whose cores both a child and the generator take.
    let (all, mut halves) = (sched_getaffinity(None)?, [CpuSet::new(), CpuSet::new()]);
    let cores: Vec<_> = (0..CpuSet::MAX_CPU).filter(|&core| all.is_set(core)).collect();
    cores[..cores.len().div_ceil(2)].iter().for_each(|&core| halves[0].set(core));
    cores[cores.len() / 2..].iter().for_each(|&core| halves[1].set(core));
    sched_setaffinity(None, &halves[0])?;
    let kupon = servers.kupon(&[]).await?;
    sched_setaffinity(None, &halves[1])?;
    baskets(servers, &kupon, results).await?;
    checkouts(servers, &kupon, results).await?;
    sched_setaffinity(None, &all)?;
    kupon.stop().await
}

async fn baskets(servers: &Servers<'_>, kupon: &Contender, results: &mut Results) -> Result<()> {
    let (options, shoppers) = (servers.options, Shoppers::hot(servers.options.market));
    super::baskets::warm(options, kupon)?;
    let flat_out = async |_, to: &Contender| super::baskets::flat_out(options, to);
    let [peak] = take_turns("baskets on half the cores", options.rounds, [("Kupon", kupon)], flat_out).await?;
    let pace = Pace::steady(3.0 * peak.per_second, options.duration * options.rounds as u32);
    flood("baskets", kupon, pace.duration, &mut Paced::baskets(options.market, shoppers, pace), peak, results).await
}

async fn checkouts(servers: &Servers<'_>, kupon: &Contender, results: &mut Results) -> Result<()> {
    let (options, orders) = (servers.options, supply(servers.options));
    let mut stock = stock(options, kupon, 2 * orders, false).await?;
    let flat_out = async |_, to: &Contender| {
        send_all(&to.target, CHECKOUT_CONNECTIONS, &mut Checkouts::new(&mut stock, round(options, orders)))
    };
    let [peak] = take_turns("checkouts on half the cores", options.rounds, [("Kupon", kupon)], flat_out).await?;
    let pace = Pace::steady(3.0 * peak.per_second, options.duration * options.rounds as u32);
    flood("checkouts", kupon, pace.duration, &mut Checkouts::new(&mut stock, pace), peak, results).await?;
    stock.audit(&kupon.target.api()?).await
}

async fn flood(
    what: &str,
    kupon: &Contender,
    duration: Duration,
    script: &mut impl Script,
    peak: super::results::Run,
    results: &mut Results,
) -> Result<()> {
    let (pid, mut counts) = (*kupon.pids().first().context("Kupon has died")?, None);
    let memory = tokio::spawn(most_resident(pid, duration / 2));
    let send = async |_, to: &Contender| -> Result<Record> {
        send(&to.target, OPEN_CONNECTIONS, script).inspect(|record| counts = Some(record.counts()))
    };
    let [run] = take_turns(&format!("{what} at 3 times that"), 1, [("Kupon", kupon)], send).await?;
    let (counts, [first, second]) = (counts.unwrap_or_default(), memory.await??);
    eprintln!("{counts}; at most {} MiB resident in the first half, and {} in the second", first >> 20, second >> 20);
    ensure!(counts.refused == 0, "{what} were refused, which is not the work to be measured: {counts}");
    let mut judge = |figure: &str, measured, goal| results.judge(&format!("too many {what}, {figure}"), measured, goal);
    judge("share of the peak kept", run.per_second / peak.per_second, Goal::AtLeast(0.8));
    judge("share of the rest that is shed", counts.shed as f64 / counts.unserved().max(1) as f64, Goal::AtLeast(1.0));
    judge("memory, second half over first", second as f64 / first as f64, Goal::AtMost(1.1));
    results.runs.extend([peak, run]);
    Ok(())
}

/// In each of two spans.
async fn most_resident(pid: u32, span: Duration) -> Result<[u64; 2]> {
    const SAMPLES: u32 = 20;
    let mut most = [0; 2];
    for most in &mut most {
        for _ in 0..SAMPLES {
            tokio::time::sleep(span / SAMPLES).await;
            *most = resident_bytes(pid)?.max(*most);
        }
    }
    Ok(most)
}
