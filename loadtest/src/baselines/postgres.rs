//! A row a coupon in PostgreSQL. A basket is one prepared query, and a checkout one call.

use super::{Answer, BASKET_ROUTE, HOT_GROUP, HOT_TYPE, ORDER_ROUTE, Shop, check_key, parse_basket, placed};
use crate::market::{Market, User};
use crate::measure::LIMIT;
use anyhow::Result;
use axum::extract::{Path, Request, State};
use axum::routing::{post, put};
use axum::{RequestExt, Router};
use bytes::Bytes;
use futures::SinkExt;
use kupon_domain::Timestamp;
use kupon_domain::coupon_type::TypeNumber;
use kupon_domain::wallet::{Coupon, CouponState, GrantId, Wallet};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use tokio_postgres::{Client, NoTls, Statement};

/// The group's row is updated last, so that its lock is held for little more than the commit.
const SCHEMA: &str = "
    CREATE TABLE coupons (user_id text COLLATE \"C\", type int, issued_at bigint DEFAULT 1800000000000, used bool DEFAULT false);
    CREATE TABLE groups (id text PRIMARY KEY, cap bigint, used bigint DEFAULT 0, spent bigint DEFAULT 0);
    CREATE TABLE orders (user_id text COLLATE \"C\", id text COLLATE \"C\", body bytea, PRIMARY KEY (user_id, id));
    CREATE TABLE ledger (at timestamptz DEFAULT now(), user_id text, order_id text, type int, amount bigint);
    CREATE FUNCTION place(shopper text, order_id text, body bytea, coupon int, pot text, discount bigint) RETURNS void AS $$
    BEGIN
        UPDATE coupons SET used = true WHERE user_id = shopper AND type = coupon AND NOT used;
        IF NOT FOUND THEN RAISE 'used'; END IF;
        INSERT INTO orders VALUES (shopper, order_id, body);
        INSERT INTO ledger VALUES (DEFAULT, shopper, order_id, coupon, discount);
        UPDATE groups SET used = used + 1, spent = spent + discount WHERE id = pot AND used < cap;
        IF NOT FOUND THEN RAISE 'sold out'; END IF;
    END $$ LANGUAGE plpgsql";

pub async fn connect(address: &str) -> Result<Client> {
    let (client, connection) = tokio_postgres::connect(address, NoTls).await?;
    tokio::spawn(connection);
    Ok(client)
}

/// In the order of the index, so that a wallet's rows share a page.
pub async fn load(address: &str, market: Market) -> Result<()> {
    let client = connect(address).await?;
    client.batch_execute(SCHEMA).await?;
    let mut copy = std::pin::pin!(client.copy_in("COPY coupons (user_id, type) FROM STDIN").await?);
    for user in (0..market.users()).map(User) {
        let mut types: Vec<_> = user.wallet().collect();
        types.sort_unstable();
        copy.feed(Bytes::from(types.iter().map(|number| format!("{user}\t{number}\n")).collect::<String>())).await?;
    }
    copy.finish().await?;
    client.batch_execute("ALTER TABLE coupons ADD PRIMARY KEY (user_id, type)").await?;
    settle(&client).await
}

pub async fn issue_hot_coupons(address: &str) -> Result<()> {
    let client = connect(address).await?;
    let issue = "INSERT INTO coupons (user_id, type) SELECT DISTINCT user_id, $1::int FROM coupons";
    client.execute(issue, &[&(HOT_TYPE.0 as i32)]).await?;
    client.execute("INSERT INTO groups VALUES ($1, $2)", &[&HOT_GROUP, &(LIMIT as i64)]).await?;
    settle(&client).await
}

/// So that no task left over from loading runs during a measurement.
async fn settle(client: &Client) -> Result<()> {
    client.batch_execute("VACUUM ANALYZE coupons").await?;
    Ok(client.batch_execute("CHECKPOINT").await?)
}

pub async fn hot_uses(address: &str) -> Result<u64> {
    Ok(connect(address).await?.query_one("SELECT used FROM groups", &[]).await?.get::<_, i64>(0) as u64)
}

struct Sessions {
    shop: &'static Shop,
    sessions: Vec<Session>,
    turn: AtomicUsize,
}

struct Session {
    client: Client,
    wallet: Statement,
    place: Statement,
}

impl Sessions {
    fn next(&self) -> &Session {
        &self.sessions[self.turn.fetch_add(1, Relaxed) % self.sessions.len()]
    }
}

pub(super) async fn router(shop: &'static Shop, address: &str) -> Result<Router> {
    let mut sessions = Vec::new();
    // More sessions than cores are slower, at both kinds of work.
    for _ in 0..std::thread::available_parallelism()?.get() {
        let client = connect(address).await?;
        let wallet = client.prepare("SELECT type, issued_at, used FROM coupons WHERE user_id = $1").await?;
        let place = client.prepare("SELECT place($1, $2, $3, $4, $5, $6)").await?;
        sessions.push(Session { client, wallet, place });
    }
    let sessions: &Sessions = Box::leak(Box::new(Sessions { shop, sessions, turn: AtomicUsize::new(0) }));
    Ok(Router::new().route(BASKET_ROUTE, post(price)).route(ORDER_ROUTE, put(place)).with_state(sessions))
}

async fn price(State(sessions): State<&'static Sessions>, Path(user): Path<String>, request: Request) -> Answer {
    check_key(request.headers())?;
    let basket = parse_basket(&request.extract::<Bytes, _>().await?)?;
    let (session, mut wallet) = (sessions.next(), Wallet::default());
    for row in session.client.query(&session.wallet, &[&user]).await? {
        let (number, issued_at) = (TypeNumber(row.get::<_, i32>(0) as u32), Timestamp::from_millis(row.get(1)));
        let state = if row.get(2) { CouponState::Used } else { CouponState::Unused };
        wallet.add(Coupon::new(number, GrantId([0; 7]), issued_at).in_state(state), 1);
    }
    Ok(sessions.shop.price(&wallet, &basket))
}

async fn place(
    State(sessions): State<&'static Sessions>,
    Path((user, id)): Path<(String, String)>,
    request: Request,
) -> Answer {
    check_key(request.headers())?;
    let (order, session) = (sessions.shop.place(&request.extract::<Bytes, _>().await?)?, sessions.next());
    let (body, coupon, discount) = (postcard::to_stdvec(&order)?, HOT_TYPE.0 as i32, order.discount().0 as i64);
    session.client.execute(&session.place, &[&user, &id, &body, &coupon, &HOT_GROUP, &discount]).await?;
    Ok(placed(&order))
}
