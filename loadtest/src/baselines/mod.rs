//! The usual designs, behind the same HTTP server, parser and pricing rules as Kupon.
//!
//! Each is given every advantage that Kupon has: terms compiled in memory, compact wallets, and one
//! round trip a request on shared, pipelined connections.

#[cfg(feature = "fdb")]
pub mod per_order;
pub mod postgres;
pub mod redis;

use crate::{market, now, pricing::holdings};
use anyhow::Result;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Router, extract::Path, routing::post};
use bytes::Bytes;
use kupon_domain::basket::{Basket, BasketSpec};
use kupon_domain::coupon_type::{CouponType, TypeNumber};
use kupon_domain::order::{self, Order, OrderSpec};
use kupon_domain::pricing::{Explain, Holding};
use kupon_domain::wallet::{Coupon, GrantId, Wallet};
use kupon_domain::{Id, group::Headroom, json};
use std::net::SocketAddr;

pub const KEY: &str = "compare-admin-key";
/// The baselines know one group, and one coupon type that draws on it.
pub const HOT_GROUP: &str = "hot";
const HOT_TYPE: TypeNumber = TypeNumber(market::TYPES as u32);
const BASKET_ROUTE: &str = "/v1/users/{user}/basket";
const ORDER_ROUTE: &str = "/v1/users/{user}/orders/{id}";

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Design {
    Ceiling,
    Redis,
    Postgres,
    #[cfg(feature = "fdb")]
    PerOrder,
}

#[derive(clap::Args)]
pub struct Options {
    design: Design,
    listen: SocketAddr,
    /// Where its data is
    store: Option<String>,
}

pub async fn run(Options { design, listen, store }: Options) -> Result<bool> {
    kupon::make_room_for_files()?;
    let store = &store.unwrap_or_default();
    let router = match design {
        Design::Ceiling => Router::new().route(BASKET_ROUTE, post(ceiling)),
        Design::Redis => redis::router(Shop::open()?, store).await?,
        Design::Postgres => postgres::router(Shop::open()?, store).await?,
        #[cfg(feature = "fdb")]
        Design::PerOrder => per_order::router(Shop::open()?, store)?,
    };
    kupon::serve(kupon::listen(listen)?, router, Default::default(), Default::default()).await;
    Ok(true)
}

/// Parses the basket and answers. It checks no key and prices nothing.
async fn ceiling(Path(_user): Path<String>, body: Bytes) -> Answer {
    Ok(json_reply(format!(r#"{{"subtotal":{}}}"#, parse_basket(&body)?.subtotal).into()))
}

type Answer = Result<Response, Failure>;

struct Failure(StatusCode, String);

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self(StatusCode::INTERNAL_SERVER_ERROR, format!("{:#}", error.into()))
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.0, self.1).into_response()
    }
}

fn json_reply(json: Vec<u8>) -> Response {
    ([(header::CONTENT_TYPE, header::HeaderValue::from_static("application/json"))], json).into_response()
}

fn check_key(headers: &HeaderMap) -> Result<(), Failure> {
    let key = headers.get(header::AUTHORIZATION).and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
    if key == Some(KEY.as_bytes()) { Ok(()) } else { Err(Failure(StatusCode::UNAUTHORIZED, "unknown key".into())) }
}

fn parse_basket(body: &[u8]) -> Result<Basket> {
    Ok(json::parse::<BasketSpec>(body)?.check()?)
}

/// The coupon types, by number.
struct Shop(Vec<CouponType>);

impl Shop {
    fn open() -> Result<&'static Self> {
        let (mut types, id) = (market::compiled_types()?, format!("{HOT_GROUP}-0"));
        types.push(market::compile(&market::campaign(&id, serde_json::json!({"group": HOT_GROUP})))?);
        Ok(Box::leak(Box::new(Self(types))))
    }

    fn price(&self, wallet: &Wallet, basket: &Basket) -> Response {
        json_reply(kupon::price_as_json(holdings(&self.0, wallet), basket, now(), Explain::NearMisses, false))
    }

    /// Prices the order as if its user held the hot coupon, which the transaction then has to check.
    fn place(&self, body: &[u8]) -> Result<Order> {
        let (request, mut wallet) = (json::parse::<OrderSpec>(body)?.check()?, Wallet::default());
        wallet.add(Coupon::new(HOT_TYPE, GrantId([0; 7]), now()), 1);
        let terms = &self.0[HOT_TYPE.0 as usize];
        let holding = |id: &Id| {
            (id == terms.id()).then(|| Holding { terms, coupons: wallet.coupons(), headroom: Headroom::UNLIMITED })
        };
        Ok(order::place(&request, &wallet, holding, now())?.0)
    }
}

fn placed(order: &Order) -> Response {
    let reply = format!(r#"{{"status":"confirmed","discount":{}}}"#, order.discount());
    (StatusCode::CREATED, json_reply(reply.into())).into_response()
}
