//! A trickle of baskets and orders, so that the operator's pages have something to show.

use super::market::{Market, SHOPPERS, favoured, shopper};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use std::time::{Duration, Instant};

const BASKETS_PER_SECOND: f64 = 60.0;
/// The rate swells and ebbs by this share, about once a minute.
const SWELL: f64 = 0.4;
const SWELL_RADIANS_PER_SECOND: f64 = 0.1;
const ORDERS_PER_BASKET: f64 = 0.02;
/// A few shoppers price most of the baskets, which makes some shards hot.
const REGULARS: usize = 24;
const SHARE_OF_REGULARS: f64 = 0.7;
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);

pub async fn keep_going(market: &Market) {
    let (mut random, started) = (StdRng::seed_from_u64(3), Instant::now());
    for number in 200_001_u64.. {
        let basket = market.random_basket(&mut random);
        let crowd = if random.random_bool(SHARE_OF_REGULARS) { REGULARS } else { SHOPPERS };
        let has_failed = match random.random_bool(ORDERS_PER_BASKET) {
            true => market
                .buy(shopper(random.random_range(1..=SHOPPERS)), number.to_string(), basket, random.random_bool(0.3))
                .await
                .is_err(),
            false => market.price(&shopper(1 + favoured(&mut random, crowd, 1.3)), &basket).await.is_err(),
        };
        let rate =
            BASKETS_PER_SECOND * (1.0 + SWELL * (started.elapsed().as_secs_f64() * SWELL_RADIANS_PER_SECOND).sin());
        tokio::time::sleep(if has_failed { PAUSE_AFTER_FAILURE } else { Duration::from_secs_f64(1.0 / rate) }).await;
    }
}
