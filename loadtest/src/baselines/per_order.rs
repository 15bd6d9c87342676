//! FoundationDB with a transaction an order, each drawing on the group's counter by itself.

use super::{Answer, HOT_GROUP, HOT_TYPE, ORDER_ROUTE, Shop, check_key, placed};
use crate::measure::LIMIT;
use anyhow::{Result, anyhow};
use axum::extract::{Path, Request, State};
use axum::{RequestExt, Router, routing::put};
use bytes::Bytes;
use kupon_store::{Store, Transaction, Urgency, fdb, tuple::pack};
use std::time::Duration;

/// `address` is a namespace, a colon and a cluster file.
fn open(address: &str) -> Result<Store> {
    let (namespace, cluster_file) = address.split_once(':').ok_or_else(|| anyhow!("no namespace in {address}"))?;
    let (cluster_file, namespace) = (cluster_file.into(), namespace.into());
    Ok(fdb::open(&fdb::Options { cluster_file, namespace, datacenter: None, client_buggify: false })?)
}

pub(super) fn router(shop: &'static Shop, address: &str) -> Result<Router> {
    Ok(Router::new().route(ORDER_ROUTE, put(place)).with_state((shop, open(address)?)))
}

/// Every user counts as holding the coupon until a key says that it is used.
async fn place(
    State((shop, store)): State<(&'static Shop, Store)>,
    Path((user, id)): Path<(String, String)>,
    request: Request,
) -> Answer {
    check_key(request.headers())?;
    let order = shop.place(&request.extract::<Bytes, _>().await?)?;
    let keys = &[pack(&("used", &user, HOT_TYPE.0)), pack(&("order", &user, &id)), pack(&("group", HOT_GROUP))];
    let (body, entry) = (&Bytes::from(postcard::to_stdvec(&order)?), &pack(&(&user, &id, order.discount().0)));
    let write = |transaction: Transaction| async move {
        let [coupon, order, group] = keys;
        let (stored, uses) = futures::try_join!(transaction.get_many(&keys[..2]), transaction.counter(group))?;
        if stored == [None, None] && uses < LIMIT as i64 {
            transaction.set(coupon.clone(), Bytes::new());
            transaction.set(order.clone(), body.clone());
            transaction.add(group.clone(), 1);
            transaction.append(&pack(&("ledger",)), entry.clone());
            return Ok(true);
        }
        Ok(stored[1].is_some())
    };
    match store.transact(Urgency::within(Duration::from_secs(4)), write).await? {
        true => Ok(placed(&order)),
        false => Err(anyhow!("used or sold out").into()),
    }
}
