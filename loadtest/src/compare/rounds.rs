//! Measures contenders in turn, round after round, so that a noisy minute costs them all alike.

use super::results::Run;
use super::servers::Contender;
use crate::engine::Record;
use crate::host::cpu_time;
use anyhow::Result;

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

pub async fn take_turns<const N: usize>(
    work: &str,
    rounds: u64,
    contenders: [(&str, &Contender); N],
    mut send: impl AsyncFnMut(usize, &Contender) -> Result<Record>,
) -> Result<[Run; N]> {
    let (mut samples, mut unserved) = ([(); N].map(|()| Vec::new()), [0; N]);
    for round in 1..=rounds {
        for (index, (design, contender)) in contenders.iter().enumerate() {
            let before = cpu_time(&contender.pids())?;
            let record = send(index, contender).await?;
            let cpu = cpu_time(&contender.pids())?.saturating_sub(before);
            let (rate, figures) =
                (record.served_per_second(), record.by_kind().into_values().next().unwrap_or_default());
            unserved[index] += figures.counts.unserved();
            eprintln!("{work}, round {round}: {design} {rate:.0} a second, p99 {:.2} ms", figures.p99_ms);
            let cpu_micros = cpu.as_micros() as f64 / figures.counts.served().max(1) as f64;
            samples[index].push([rate, figures.p50_ms, figures.p99_ms, cpu_micros]);
        }
    }
    Ok(std::array::from_fn(|index| {
        let [rates, p50s, p99s, cpus] =
            [0, 1, 2, 3].map(|at| samples[index].iter().map(|sample| sample[at]).collect::<Vec<_>>());
        Run {
            work: work.into(),
            design: contenders[index].0.into(),
            slowest_round: rates.iter().copied().fold(f64::MAX, f64::min),
            fastest_round: rates.iter().copied().fold(0.0, f64::max),
            per_second: median(rates),
            p50_ms: median(p50s),
            p99_ms: median(p99s),
            unserved: unserved[index],
            cpu_micros: median(cpus),
        }
    }))
}
