//! The demo's past: real requests, made while the nodes' clock runs through weeks in seconds.

use super::market::{DAY, DAYS, HOUR, Market, SHOPPERS, Sale, VISITOR, basket, favoured, items, shopper};
use super::{campaigns, parcels};
use anstream::println;
use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use kupon_client::Method;
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Value, json};
use std::time::Duration;

pub const LENGTH: Duration = DAY.saturating_mul(DAYS);
const WAVES_PER_DAY: u32 = 3;
const VISITS_PER_WAVE_BY_WEEKDAY: [usize; 7] = [44, 40, 46, 50, 62, 78, 66];
const VISITS_AT_ONCE: usize = 100;
const DAY_OF_DEMANDS: u32 = 4;
const DAY_OF_PRICE_DROPS: u32 = 15;

struct History<'a> {
    market: &'a Market,
    random: StdRng,
    sales: Vec<Sale>,
    last_order: u32,
}

/// One shopper's way to the checkout.
struct Visit {
    user: String,
    collects: Option<String>,
    spins: bool,
    basket: Value,
    uses_coupons: bool,
    returns_a_unit: bool,
}

pub async fn play(market: &Market) -> Result<()> {
    let mut history = History { market, random: StdRng::seed_from_u64(1), sales: Vec::new(), last_order: 100_000 };
    campaigns::open(market, &mut history.random).await?;
    for day in 0..DAYS {
        match day {
            DAY_OF_DEMANDS => campaigns::launch_demands(market).await?,
            DAY_OF_PRICE_DROPS => history.drop_prices().await?,
            _ => {}
        }
        for wave in 0..WAVES_PER_DAY {
            let count =
                VISITS_PER_WAVE_BY_WEEKDAY[day as usize % 7] + day as usize + history.random.random_range(0..12);
            let mut visits = Vec::from_iter((0..count).map(|_| history.random_visit()));
            if wave == 0 && day % 6 == 1 {
                let (user, uses_coupons, returns_a_unit) = (VISITOR.into(), day == 1, day == 7);
                let basket = basket(&[(&market.products[day as usize + 8], 2)]);
                visits.push(Visit { user, collects: None, spins: false, basket, uses_coupons, returns_a_unit });
            }
            history.serve(visits).await?;
            market.clock.advance(HOUR * 24 / WAVES_PER_DAY);
        }
    }
    tokio::try_join!(campaigns::leave_demands(market), parcels::send(market, &history.sales, &mut history.random))?;
    let (sellers, products, orders) = (market.shelves().count(), market.products.len(), history.sales.len());
    println!("{sellers} sellers, {products} products, {SHOPPERS} shoppers and {orders} orders.");
    Ok(())
}

impl History<'_> {
    fn random_visit(&mut self) -> Visit {
        let random = &mut self.random;
        let basket = self.market.random_basket(random);
        let [seller, category] = [&basket["lines"][0]["seller_id"], &basket["lines"][0]["categories"][0]]
            .map(|it| it.as_str().unwrap_or_default());
        let offers = [format!("{seller}-15"), format!("{seller}-follow"), format!("mega-{category}")];
        Visit {
            user: shopper(1 + favoured(random, SHOPPERS, 1.3)),
            collects: random.random_bool(0.4).then(|| offers.choose(random).cloned()).flatten(),
            spins: random.random_bool(0.05),
            uses_coupons: random.random_bool(0.85),
            returns_a_unit: random.random_bool(0.04),
            basket,
        }
    }

    async fn serve(&mut self, visits: Vec<Visit>) -> Result<()> {
        let (market, numbers) = (self.market, self.last_order + 1..);
        self.last_order += visits.len() as u32;
        let served = stream::iter(visits.into_iter().zip(numbers)).map(|(visit, number)| visit.run(market, number));
        let sales: Vec<_> = served.buffered(VISITS_AT_ONCE).try_collect().await?;
        self.sales.extend(sales.into_iter().flatten());
        Ok(())
    }

    /// Sets off the recipe with variants. The more a shopper is sent, the likelier a click and an order.
    async fn drop_prices(&mut self) -> Result<()> {
        let (market, mut visits) = (self.market, Vec::new());
        let reduced = Vec::from_iter(market.shelves().map(|shelf| &shelf[0]).take(3));
        for it in &reduced {
            let product = json!({"name": it.name, "currency": "TRY", "price": it.price / 1_000 * 850 + 50, "on_sale": true,
                "seller_id": it.seller_id, "brand_id": it.brand_id, "categories": it.categories()});
            market.put(&format!("products/{}", it.id), product).await?;
        }
        let events =
            market.wait_for("events?recipe=price-drop", |list| items(&list["items"]).len() == reduced.len()).await?;
        for id in items(&events["items"]).iter().filter_map(|event| event["id"].as_str()) {
            market.wait_for(&format!("events/{id}"), |event| event["status"] == "done").await?;
        }
        let mut clicks = Vec::new();
        for product in reduced {
            let fans = market.get(&format!("relations/favorite/{}?limit=1000", product.id)).await?;
            for user in
                items(&fans["items"]).iter().filter_map(|fan| fan["user_id"].as_str()).filter(|user| *user != VISITOR)
            {
                let message = &market.get(&format!("users/{user}/messages")).await?["items"][0];
                let interest = if message["variant"] == "with-coupon" { 0.48 } else { 0.16 };
                if let Some(id) = message["id"].as_str().filter(|_| self.random.random_bool(interest)) {
                    clicks.push(format!("users/{user}/messages/{id}/click"));
                    let (user, basket) = (user.into(), basket(&[(product, 1)]));
                    let visit =
                        Visit { user, collects: None, spins: false, basket, uses_coupons: true, returns_a_unit: false };
                    visits.extend(self.random.random_bool(0.8).then_some(visit));
                }
            }
        }
        futures::future::try_join_all(clicks.iter().map(|click| market.post(click, ""))).await?;
        self.serve(visits).await
    }
}

impl Visit {
    async fn run(self, market: &Market, number: u32) -> Result<Option<Sale>> {
        let Self { user, collects, spins, basket, uses_coupons, returns_a_unit } = self;
        if let Some(id) =
            collects.filter(|id| !id.starts_with("mega-") || campaigns::MEGA.iter().any(|it| id.ends_with(it.0)))
        {
            market.attempt(Method::POST, &format!("users/{user}/coupons"), json!({"type": id})).await?;
        }
        if spins {
            market.attempt(Method::PUT, &format!("users/{user}/wheels/daily/spins/{number}"), "").await?;
        }
        let refund = json!({"lines": [{"id": basket["lines"][0]["id"], "quantity": 1}]});
        let sale = market.buy(user, number.to_string(), basket, uses_coupons).await?;
        if let Some(Sale { user, order, .. }) = sale.as_ref().filter(|_| returns_a_unit) {
            market.put(&format!("users/{user}/orders/{order}/refunds/1"), refund).await?;
        }
        Ok(sale)
    }
}
