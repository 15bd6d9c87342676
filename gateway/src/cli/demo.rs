//! `kupon demo`: a throwaway node, filled and exercised through its own API.

use super::client::{Client, Connection};
use super::{import, serve};
use crate::api::JobReply;
use crate::{Server, listen};
use anstream::println;
use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use kupon_actors::{Node, Secret, Settings, Storage};
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};
use std::time::{Duration, Instant};
use std::{net::SocketAddr, process::ExitCode};

const SELLERS: [&str; 4] = ["nordic-shoes", "paper-moon", "volt", "green-pantry"];
const SHOPPERS: usize = 1_200;
const RACE_LIMIT: usize = 1_000;
const RACERS_AT_ONCE: usize = 200;

#[derive(clap::Args)]
pub struct Options {
    /// The address of the HTTP API
    #[arg(long, env = "KUPON_LISTEN", default_value = "127.0.0.1:7340", value_parser = super::socket_address)]
    listen: SocketAddr,
    /// The admin key [default: a new one, printed]
    #[arg(long, env = "KUPON_KEY", hide_env_values = true)]
    key: Option<String>,
}

pub async fn run(options: Options) -> Result<ExitCode> {
    super::logging::start("warn", false)?;
    let (stop, folder) = (serve::stop_signal()?, tempfile::tempdir()?);
    let listener =
        listen(options.listen).with_context(|| format!("cannot listen on {}; try --listen", options.listen))?;
    let key = options.key.clone().map_or_else(Secret::generate, |key| Secret(key.trim().into()));
    let [live, archive] =
        ["live", "archive"].map(|name| kupon_store::embedded::open(&folder.path().join(name), &Default::default()));
    let storage = Storage { live: live?, archive: archive?, derived_folder: folder.path().join("derived") };
    let settings = Settings { admin_key: Some(key.clone()), ..Settings::default() };
    let server = Server::start(Node::start(storage, kupon_cluster::Config::alone("demo"), settings).await?, listener)?;
    let url = format!("http://{}", server.address);
    let client = Client::new(Connection { url: url.parse()?, key: Some(key.0.clone()) })?;

    fill(&client, &server.node.clock.now().plus(Duration::from_secs(7 * 24 * 3_600)).to_string()).await?;
    show_basket(&client).await?;
    race(&client).await?;
    let export_key = if options.key.is_some() { String::new() } else { format!(" KUPON_KEY={}", key.0) };
    println!("\nKupon is listening on {url}. Ctrl-C stops it and deletes the demo's data. Try:\n");
    println!("  export KUPON_URL={url}{export_key}");
    println!("  curl -H \"Authorization: Bearer $KUPON_KEY\" $KUPON_URL/v1/users/shopper-1/coupons");
    println!("  curl -H \"Authorization: Bearer $KUPON_KEY\" $KUPON_URL/v1/groups/first-1000");
    println!("\ndocs/getting-started.md goes on from here.");
    stop.await;
    server.stop().await;
    Ok(ExitCode::SUCCESS)
}

fn coupon_types() -> Vec<Value> {
    let mut types = vec![
        json!({"id": "midnight", "name": "100 TL off, first 1,000", "discount": {"amount": 10_000}, "group": "first-1000"}),
        json!({"id": "site-10", "name": "10% off everything", "discount": {"percent": 10, "max": 25_000}}),
        json!({"id": "big-basket", "name": "400 TL off 2,000 TL", "discount": {"amount": 40_000}, "min_spend": 200_000}),
        json!({"id": "shipping", "name": "Free shipping", "discount": {"percent": 100, "on": "shipping"}}),
    ];
    for seller in SELLERS {
        let offer = |id: &str, name: &str, discount| json!({"id": format!("{seller}-{id}"), "name": format!("{name} at {seller}"), "seller_id": seller, "discount": discount});
        types.extend([
            offer("15", "15% off", json!({"percent": 15})),
            offer("75", "75 TL off", json!({"amount": 7_500})),
        ]);
    }
    types
}

fn basket() -> Value {
    json!({"currency": "TRY", "lines": [
        {"id": "boots", "product_id": "p1", "seller_id": SELLERS[0], "unit_price": 129_900},
        {"id": "notebooks", "product_id": "p2", "seller_id": SELLERS[1], "unit_price": 8_950, "quantity": 3},
        {"id": "delivery", "kind": "shipping", "total": 4_999},
    ]})
}

async fn fill(client: &Client, ends_at: &str) -> Result<()> {
    client
        .call::<Value>(client.request(Method::PUT, &["groups", "first-1000"], None).json(&json!({"limit": RACE_LIMIT})))
        .await?;
    let mut types = coupon_types();
    types.iter_mut().for_each(|terms| (terms["currency"], terms["ends_at"]) = (json!("TRY"), json!(ends_at)));
    let grants = (1..=SHOPPERS).flat_map(|shopper| {
        types.iter().map(move |terms| json!({"user_id": format!("shopper-{shopper}"), "type": terms["id"]}))
    });
    let mut loaded = Vec::new();
    for (kind, rows) in [("coupon-types", types.clone()), ("coupons", grants.collect())] {
        let file: String = rows.iter().map(|row| format!("{row}\n")).collect();
        let job: JobReply = client.call(client.request(Method::POST, &["imports", kind], None).body(file)).await?;
        let job = import::wait(client, &job.id, &indicatif::ProgressBar::hidden()).await?;
        ensure!(job.accepted == rows.len() as u64, "the demo's {kind} did not all load");
        loaded.push(job.accepted);
    }
    println!(
        "A marketplace of {} sellers and {SHOPPERS} shoppers: {} coupon types, {} coupons.",
        SELLERS.len(),
        loaded[0],
        loaded[1]
    );
    Ok(())
}

fn lira(amount: &Value) -> String {
    let kurus = amount.as_u64().unwrap_or_default();
    format!("{}.{:02} TL", kurus / 100, kurus % 100)
}

async fn show_basket(client: &Client) -> Result<()> {
    let priced: Value =
        client.call(client.request(Method::POST, &["users", "shopper-1", "basket"], None).json(&basket())).await?;
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let (applicable, best) = (list(&priced["applicable"]), list(&priced["best"]["coupons"]));
    println!("\nA basket of boots, notebooks and delivery. {} coupons apply, and the best set is:\n", applicable.len());
    println!("  {:<32}{:>12}", "Subtotal", lira(&priced["subtotal"]));
    for coupon in best {
        let name =
            applicable.iter().find(|offer| offer["type"] == coupon["type"]).and_then(|offer| offer["name"].as_str());
        println!("  {:<32}{:>12}", name.unwrap_or_default(), format!("-{}", lira(&coupon["discount"])));
    }
    println!("  {:<32}{:>12}", "To pay", lira(&priced["best"]["total"]));
    for miss in list(&priced["inapplicable"]) {
        println!("\n  Add {} for {}.", lira(&miss["missing"]), miss["name"]);
    }
    Ok(())
}

async fn race(client: &Client) -> Result<()> {
    println!("\n{SHOPPERS} shoppers race for a coupon that is good for the first {RACE_LIMIT} uses:\n");
    let (order, started) = (json!({"basket": basket(), "coupons": ["midnight"]}), Instant::now());
    let check_out = |shopper| {
        client.send(
            client.request(Method::PUT, &["users", &format!("shopper-{shopper}"), "orders", "race"], None).json(&order),
        )
    };
    let replies = stream::iter(1..=SHOPPERS).map(check_out).buffer_unordered(RACERS_AT_ONCE);
    let statuses: Vec<_> = replies.map_ok(|reply| reply.status()).try_collect().await?;
    let (placed, refused) = (
        statuses.iter().filter(|status| status.is_success()),
        statuses.iter().filter(|&&status| status == StatusCode::CONFLICT),
    );
    println!(
        "  {} orders placed and on disk, {} refused, in {} ms.",
        placed.count(),
        refused.count(),
        started.elapsed().as_millis()
    );
    let group: Value = client.get(&["groups", "first-1000"]).await?;
    println!("  The group has used {} of {}.", group["used"], group["limit"]);
    Ok(())
}
