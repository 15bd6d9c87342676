//! The demo's goods and shoppers, and the calls that a shop would make for them.

use crate::cli::client::POLICY;
use anyhow::{Context, Result, ensure};
use kupon_actors::Clock;
use kupon_client::{Client, Method, Policy, Url};
use kupon_domain::Timestamp;
use rand::{RngExt, rngs::StdRng};
use serde_json::{Value, json};
use std::time::Duration;

pub const PRODUCTS: &str = include_str!("products.csv");
/// The history that the demo plays through before it opens.
pub const DAYS: u32 = 21;
pub const SHOPPERS: usize = 3_000;
/// Whom the console's shop plays.
pub const VISITOR: &str = "ayse";
pub const HOUR: Duration = Duration::from_secs(3_600);
pub const DAY: Duration = Duration::from_secs(24 * 3_600);
const SHIPPING: u64 = 4_999;
const TIMEOUT: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(25);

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
    pub fn new(url: &str, key: &str, clock: Clock) -> Result<Self> {
        let client = Client::new(url, key, Policy { poll_interval: POLL_INTERVAL, ..POLICY })?;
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

    fn url(&self, path: &str) -> Result<Url> {
        self.client.raw_url(&format!("/v1/{path}"))
    }

    /// `None` if the state of things refuses it, as when a coupon has just sold out.
    pub async fn attempt(&self, method: Method, path: &str, body: impl ToString) -> Result<Option<Value>> {
        let reply = self.client.send(method, self.url(path)?, body.to_string()).await?;
        (reply.status != 409).then(|| reply.read().context(path.to_owned())).transpose()
    }

    pub async fn get(&self, path: &str) -> Result<Value> {
        self.client.call(Method::GET, self.url(path)?, "").await
    }

    pub async fn put(&self, path: &str, body: Value) -> Result<Value> {
        self.client.call(Method::PUT, self.url(path)?, body.to_string()).await
    }

    pub async fn post(&self, path: &str, body: impl ToString) -> Result<Value> {
        self.client.call(Method::POST, self.url(path)?, body.to_string()).await
    }

    /// `target` is the kind, with its query.
    pub async fn import(&self, target: &str, file: impl ToString) -> Result<()> {
        let id = self.client.upload(self.url(&format!("imports/{target}"))?, file.to_string().into(), || None).await?;
        let job = self.client.wait_for_job(&id, |_| {}).await?;
        let is_loaded = job["status"] == "done" && job["accepted"].as_u64() > job["rejected"].as_u64();
        ensure!(is_loaded, "the demo's {target} did not load");
        Ok(())
    }

    pub async fn wait_for(&self, path: &str, is_ready: impl Fn(&Value) -> bool) -> Result<Value> {
        let last = self.client.poll(self.url(path)?, TIMEOUT, &is_ready).await?;
        Some(last).filter(is_ready).with_context(|| format!("the demo waited too long for {path}"))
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
