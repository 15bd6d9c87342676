//! `loadtest replay`: a shop's recorded baskets, priced against its own coupons.

use crate::api::connect;
use crate::files::{open_text, read_lines};
use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use hdrhistogram::Histogram;
use indicatif::ProgressBar;
use kupon_client::{Client, Method, Url};
use serde::Deserialize;
use serde_json::value::RawValue;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

const LONE_BASKETS: usize = 10_000;

#[derive(clap::Args)]
pub struct Options {
    /// Holds baskets.ndjson and, optionally, coupon-types.ndjson, coupons.csv and redemptions.csv; each may end in .gz
    pub folder: PathBuf,
    #[arg(long, env = "KUPON_URL", default_value = "http://127.0.0.1:7340")]
    pub url: String,
    #[arg(long, env = "KUPON_KEY", hide_env_values = true)]
    pub key: String,
    /// Requests in flight
    #[arg(long, default_value_t = 32, value_parser = clap::value_parser!(u16).range(1..))]
    pub connections: u16,
    /// Do not import the folder's types and coupons first
    #[arg(long)]
    pub no_import: bool,
}

#[derive(Deserialize)]
struct Recorded<'a> {
    user_id: String,
    at: String,
    #[serde(borrow)]
    basket: &'a RawValue,
}

struct Request {
    user: String,
    /// The local day, as the recording spells it.
    day: String,
    url: Url,
    body: Bytes,
}

#[derive(Deserialize)]
struct Priced {
    applicable: Vec<Offer>,
    best: Best,
}

#[derive(Deserialize)]
struct Offer {
    r#type: String,
}

#[derive(Deserialize)]
struct Best {
    optimal: bool,
}

/// A coupon that the shop saw used on a day, and whether a basket of that day could take it.
#[derive(Deserialize)]
struct Redemption {
    user_id: String,
    r#type: String,
    date: String,
    applicable: String,
}

/// Says whether every redemption matched.
pub async fn run(options: Options) -> Result<bool> {
    let (api, folder) = (connect(&options.url, &options.key)?, &options.folder);
    let requests = read_baskets(&api, folder)?;
    let redemptions = read_redemptions(folder)?;
    for (kind, name) in [("coupon-types", "coupon-types.ndjson"), ("coupons", "coupons.csv")] {
        if let Some(file) = find(folder, name).filter(|_| !options.no_import) {
            let started = Instant::now();
            let rows = api.import(kind, tokio::fs::File::open(&file).await?).await?;
            println!("Imported    {rows} {kind} in {:.1?}", started.elapsed());
        }
    }

    let mut offered: HashMap<_, _> =
        redemptions.iter().map(|used| ((&*used.user_id, &*used.date, used.r#type.clone()), false)).collect();
    let (mut optimal, mut with_coupons) = (0, 0);
    let (latencies, took) = send(&api, requests.iter(), options.connections, |request, priced| {
        optimal += usize::from(priced.best.optimal);
        with_coupons += usize::from(!priced.applicable.is_empty());
        for offer in priced.applicable {
            offered.entry((&request.user, &request.day, offer.r#type)).and_modify(|was_offered| *was_offered = true);
        }
    })
    .await?;
    let (count, connections) = (requests.len(), options.connections);
    println!(
        "Baskets     {count} in {took:.1?}, {:.0} a second; {with_coupons} had a coupon that applies",
        count as f64 / took.as_secs_f64()
    );
    println!("Optimal     {optimal} ({:.3}%)", 100.0 * optimal as f64 / count as f64);
    println!("Latency     {} with {connections} in flight", percentiles(&latencies));
    let sample = requests.iter().step_by(count.div_ceil(LONE_BASKETS));
    let (lone, _) = send(&api, sample, 1, |_, _| {}).await?;
    println!("Lone, hot   {} over {} baskets", percentiles(&lone), lone.len());

    let (applicable, others): (Vec<_>, Vec<_>) =
        redemptions.iter().partition(|used| used.applicable.eq_ignore_ascii_case("true"));
    let count_offered = |list: &[&Redemption]| {
        list.iter().filter(|used| offered[&(&*used.user_id, &*used.date, used.r#type.clone())]).count()
    };
    let (found, wrong) = (count_offered(&applicable), count_offered(&others));
    println!(
        "Redemptions {found} of {} applicable were offered, and {wrong} of the other {}",
        applicable.len(),
        others.len()
    );
    Ok(found == applicable.len() && wrong == 0)
}

async fn send<'a>(
    api: &Client,
    requests: impl ExactSizeIterator<Item = &'a Request>,
    connections: u16,
    mut on_reply: impl FnMut(&'a Request, Priced),
) -> Result<(Histogram<u64>, Duration)> {
    let (bar, mut latencies, started) = (ProgressBar::new(requests.len() as u64), Histogram::new(3)?, Instant::now());
    let api = api.once();
    let price = async |request: &'a Request| {
        let sent = Instant::now();
        let reply = api.send(Method::POST, request.url.clone(), request.body.clone()).await?;
        let took = sent.elapsed();
        anyhow::Ok((request, took, reply.read().with_context(|| format!("a basket of user {}", request.user))?))
    };
    let mut replies = stream::iter(requests).map(price).buffer_unordered(connections.into());
    while let Some((request, took, priced)) = replies.try_next().await? {
        latencies.record(took.as_micros() as u64)?;
        on_reply(request, priced);
        bar.inc(1);
    }
    bar.finish_and_clear();
    Ok((latencies, started.elapsed()))
}

fn percentiles(micros: &Histogram<u64>) -> String {
    let at = |percentile| format!("p{percentile} {:.2} ms", micros.value_at_percentile(percentile) as f64 / 1_000.0);
    [50.0, 90.0, 99.0, 99.9].map(at).join(", ")
}

fn find(folder: &Path, name: &str) -> Option<PathBuf> {
    [name.to_owned(), format!("{name}.gz")].into_iter().map(|name| folder.join(name)).find(|path| path.exists())
}

fn read_baskets(api: &Client, folder: &Path) -> Result<Vec<Request>> {
    let path = find(folder, "baskets.ndjson").with_context(|| format!("{} has no baskets.ndjson", folder.display()))?;
    let requests = read_lines(&path, |line| {
        let Recorded { user_id, at, basket } = serde_json::from_str(line)?;
        let (url, day) = (api.url(&["users", &user_id, "basket"], &[("at", &at)]), at.chars().take(10).collect());
        Ok(Request { user: user_id, day, url, body: basket.get().to_owned().into() })
    })?;
    ensure!(!requests.is_empty(), "{} has no baskets", path.display());
    Ok(requests)
}

fn read_redemptions(folder: &Path) -> Result<Vec<Redemption>> {
    let Some(path) = find(folder, "redemptions.csv") else {
        return Ok(Vec::new());
    };
    let rows = csv::ReaderBuilder::new().trim(csv::Trim::All).from_reader(open_text(&path)?).into_deserialize();
    rows.collect::<Result<_, _>>().with_context(|| path.display().to_string())
}
