//! Wallets cached in Redis: one GET a basket, and it never misses.

use super::{Answer, BASKET_ROUTE, Shop, check_key, parse_basket};
use crate::market::{Market, User};
use crate::pricing::wallet_of;
use anyhow::Result;
use axum::extract::{Path, Request, State};
use axum::{RequestExt, Router, routing::post};
use bytes::Bytes;
use redis::aio::MultiplexedConnection;

pub async fn connect(url: &str) -> Result<MultiplexedConnection> {
    let patient = redis::AsyncConnectionConfig::new().set_response_timeout(None);
    Ok(redis::Client::open(url)?.get_multiplexed_async_connection_with_config(&patient).await?)
}

pub async fn load(url: &str, market: Market) -> Result<()> {
    let mut redis = connect(url).await?;
    for first in (0..market.users()).step_by(1_000) {
        let mut set = redis::cmd("MSET");
        for user in (first..market.users().min(first + 1_000)).map(User) {
            set.arg(user.to_string()).arg(postcard::to_stdvec(&wallet_of(user))?);
        }
        set.exec_async(&mut redis).await?;
    }
    Ok(())
}

pub(super) async fn router(shop: &'static Shop, url: &str) -> Result<Router> {
    Ok(Router::new().route(BASKET_ROUTE, post(price)).with_state((shop, connect(url).await?)))
}

async fn price(
    State((shop, mut redis)): State<(&'static Shop, MultiplexedConnection)>,
    Path(user): Path<String>,
    request: Request,
) -> Answer {
    check_key(request.headers())?;
    let basket = parse_basket(&request.extract::<Bytes, _>().await?)?;
    let wallet: Vec<u8> = redis::cmd("GET").arg(user).query_async(&mut redis).await?;
    Ok(shop.price(&postcard::from_bytes(&wallet)?, &basket))
}
