//! The demo's goods and shoppers, and the calls that a shop would make for them.

use crate::cli::client::{self, Client};
use crate::{api::JobReply, cli::import};
use anyhow::{Result, ensure};
use kupon_actors::{Clock, job::JobStatus};
use kupon_domain::Timestamp;
use rand::{RngExt, rngs::StdRng};
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};
use std::time::{Duration, Instant};

pub const PRODUCTS: &str = include_str!("products.csv");
pub const SHOPPERS: usize = 3_000;
/// Whom the console's shop plays.
pub const VISITOR: &str = "ayse";
pub const HOUR: Duration = Duration::from_secs(3_600);
pub const DAY: Duration = Duration::from_secs(24 * 3_600);
const SHIPPING: u64 = 4_999;
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(serde::Deserialize)]
pub struct Product {
    pub id: String,
    pub name: String,
    pub price: u64,
    pub seller_id: String,
    pub brand_id: String,
    categories: String,
}

pub struct Market {
    client: Client,
    pub clock: Clock,
    pub products: Vec<Product>,
}

/// An order that was placed.
pub struct Sale {
    pub user: String,
    pub order: String,
    pub seller: String,
    pub at: Timestamp,
}

pub fn shopper(number: usize) -> String {
    format!("shopper-{number}")
}

/// From 0 to below `count`. The higher `skew` is above 1, the more often the first ones come.
pub fn favoured(random: &mut StdRng, count: usize, skew: f64) -> usize {
    (random.random::<f64>().powf(skew) * count as f64) as usize
}

pub fn ndjson(rows: impl IntoIterator<Item = Value>) -> String {
    rows.into_iter().map(|row| format!("{row}\n")).collect()
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn basket(goods: &[(&Product, u32)]) -> Value {
    let lines = goods.iter().map(|(it, quantity)| {
        json!({"id": it.id, "product_id": it.id, "seller_id": it.seller_id, "brand_id": it.brand_id,
            "categories": it.categories(), "unit_price": it.price, "quantity": quantity})
    });
    let shipping = json!({"id": "delivery", "kind": "shipping", "total": SHIPPING});
    json!({"currency": "TRY", "channel": "web", "lines": Vec::from_iter(lines.chain([shipping]))})
}

impl Product {
    pub fn categories(&self) -> Vec<&str> {
        self.categories.split('|').collect()
    }
}

impl Market {
    pub fn new(client: Client, clock: Clock) -> Result<Self> {
        let products = csv::Reader::from_reader(PRODUCTS.as_bytes()).deserialize().collect::<Result<_, _>>()?;
        Ok(Self { client, clock, products })
    }

    /// Each seller's products, its best seller first.
    pub fn shelves(&self) -> impl Iterator<Item = &[Product]> {
        self.products.chunk_by(|a, b| a.seller_id == b.seller_id)
    }

    /// One to three things from one seller.
    pub fn random_basket(&self, random: &mut StdRng) -> Value {
        let shelves = Vec::from_iter(self.shelves());
        let shelf = shelves[favoured(random, shelves.len(), 1.2)];
        let mut picks = Vec::from_iter((0..random.random_range(1..=3)).map(|_| favoured(random, shelf.len(), 1.6)));
        picks.sort_unstable();
        basket(&Vec::from_iter(picks.chunk_by(|a, b| a == b).map(|same| (&shelf[same[0]], same.len() as u32))))
    }

    /// `None` if the state of things refuses it, as when a coupon has just sold out.
    pub async fn attempt(&self, method: Method, path: &str, body: impl ToString) -> Result<Option<Value>> {
        let (path, query) = path.split_once('?').map_or((path, None), |(path, query)| (path, Some(query)));
        let request = self.client.request(method, &Vec::from_iter(path.split('/')), query).body(body.to_string());
        match self.client.send(request).await? {
            response if response.status() == StatusCode::CONFLICT => Ok(None),
            response => client::read(response).await.map(Some).map_err(|error| error.context(path.to_owned())),
        }
    }

    async fn call(&self, method: Method, path: &str, body: impl ToString) -> Result<Value> {
        self.attempt(method, path, body).await?.ok_or_else(|| anyhow::anyhow!("{path} was refused"))
    }

    pub async fn get(&self, path: &str) -> Result<Value> {
        self.call(Method::GET, path, "").await
    }

    pub async fn put(&self, path: &str, body: Value) -> Result<Value> {
        self.call(Method::PUT, path, body).await
    }

    pub async fn post(&self, path: &str, body: impl ToString) -> Result<Value> {
        self.call(Method::POST, path, body).await
    }

    /// `target` is the kind, with its query.
    pub async fn import(&self, target: &str, file: impl ToString) -> Result<()> {
        let job: JobReply = serde_json::from_value(self.post(&format!("imports/{target}"), file).await?)?;
        let job = import::wait(&self.client, &job.id, &indicatif::ProgressBar::hidden()).await?;
        ensure!(job.status == JobStatus::Done && job.accepted > job.rejected, "the demo's {target} did not load");
        Ok(())
    }

    pub async fn wait_for(&self, path: &str, is_ready: impl Fn(&Value) -> bool) -> Result<Value> {
        let started = Instant::now();
        loop {
            match self.get(path).await? {
                reply if is_ready(&reply) => return Ok(reply),
                _ => ensure!(started.elapsed() < PATIENCE, "the demo waited too long for {path}"),
            }
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
    }

    pub async fn price(&self, user: &str, basket: &Value) -> Result<Value> {
        self.post(&format!("users/{user}/basket"), basket).await
    }

    /// With the best set of coupons, or with none.
    pub async fn buy(&self, user: String, order: String, basket: Value, uses_coupons: bool) -> Result<Option<Sale>> {
        let priced = if uses_coupons { self.price(&user, &basket).await? } else { Value::Null };
        let coupons = Vec::from_iter(items(&priced["best"]["coupons"]).iter().map(|coupon| &coupon["type"]));
        let body = json!({"basket": basket, "coupons": coupons});
        let placed = self.attempt(Method::PUT, &format!("users/{user}/orders/{order}"), body).await?;
        let seller = basket["lines"][0]["seller_id"].as_str().unwrap_or_default().into();
        Ok(placed.map(|_| Sale { user, order, seller, at: self.clock.now() }))
    }
}
