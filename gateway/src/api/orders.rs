use super::{Result, baskets::AppliedCoupon};
use crate::http::body::{JsonBody, NoBody};
use crate::http::input::{Ids, Query, put_status};
use crate::http::paging::{self, Page, PageQuery};
use crate::wiring::App;
use axum::response::{IntoResponse, Response};
use axum::{Json, extract::State};
use kupon_actors::{Error, order::OrderCommand};
use kupon_domain::order::{Funding, Order, OrderLine, OrderSpec, OrderStatus, RefundSpec};
use kupon_domain::{Currency, Id, Money, Timestamp, basket::LineKind};
use kupon_store::Listing;
use serde::Serialize;
use std::sync::Arc;
use utoipa::ToSchema;

#[derive(Serialize, ToSchema)]
#[schema(as = Order)]
struct OrderReply<'a> {
    id: &'a Id,
    status: OrderStatus,
    /// Null for an id that was cancelled before any order arrived.
    currency: Option<Currency>,
    subtotal: Money,
    discount: Money,
    total: Money,
    /// What the shopper has had back by refunds.
    refunded: Money,
    /// As placed, in the order applied.
    coupons: Vec<AppliedCoupon<'a>>,
    placed_at: Timestamp,
    /// Present while the order is held.
    #[serde(skip_serializing_if = "Option::is_none")]
    hold_until: Option<Timestamp>,
}

#[derive(Serialize, ToSchema)]
struct ListedOrder<'a> {
    #[serde(flatten)]
    order: OrderReply<'a>,
    lines: Vec<LineReply<'a>>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = OrderLine)]
struct LineReply<'a> {
    id: &'a Id,
    kind: LineKind,
    product_id: Option<&'a Id>,
    seller_id: Option<&'a Id>,
    quantity: u32,
    /// Before coupons.
    total: Money,
    refunded_quantity: u32,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Refund)]
struct RefundReply<'a> {
    /// What the shopper gets back.
    amount: Money,
    lines: Vec<RefundedLine<'a>>,
    /// What goes back to each funder.
    coupons: Vec<RefundedCoupon<'a>>,
}

#[derive(Serialize, ToSchema)]
struct RefundedLine<'a> {
    id: &'a Id,
    amount: Money,
}

#[derive(Serialize, ToSchema)]
struct RefundedCoupon<'a> {
    #[serde(flatten)]
    share: AppliedCoupon<'a>,
    /// Whether this refund put the coupon back in the wallet.
    returned: bool,
}

fn applied<'a>(funding: &'a Funding, order: &'a Order) -> AppliedCoupon<'a> {
    let line_id = |line| &order.lines[usize::from(line)].line.id;
    AppliedCoupon::new(&funding.type_id, funding.seller.as_ref(), &funding.shares, line_id)
}

fn reply(id: &Id, order: &Order) -> Response {
    Json(summary(id, order)).into_response()
}

fn summary<'a>(id: &'a Id, order: &'a Order) -> OrderReply<'a> {
    let (subtotal, discount) = (order.subtotal(), order.discount());
    OrderReply {
        id,
        status: order.status,
        currency: order.currency,
        subtotal,
        discount,
        total: subtotal - discount,
        refunded: order.refunded(),
        coupons: order.coupons.iter().map(|coupon| applied(&coupon.funding, order)).collect(),
        placed_at: order.placed_at,
        hold_until: order.deadline(),
    }
}

fn line(OrderLine { line, units_refunded }: &OrderLine) -> LineReply<'_> {
    let (product_id, seller_id, refunded_quantity) =
        (line.product_id.as_ref(), line.seller_id.as_ref(), *units_refunded);
    let (id, kind, quantity, total) = (&line.id, line.kind, line.quantity, line.amount);
    LineReply { id, kind, product_id, seller_id, quantity, total, refunded_quantity }
}

/// A user's orders with their lines, by id.
#[utoipa::path(
    get, path = "/v1/users/{user}/orders", tag = "checkout", params(("user" = String, Path), PageQuery),
    responses((status = 200, description = "A page of orders", body = Page<ListedOrder>)),
)]
pub async fn list_orders(
    State(app): State<App>,
    Ids([user]): Ids<1>,
    Query(query): Query<PageQuery>,
) -> Result<Response> {
    let Listing { items, next } =
        app.orders.list(&user, &paging::request(query.limit, query.cursor.as_deref())?).await?;
    let listed =
        items.iter().map(|(id, it)| ListedOrder { order: summary(id, it), lines: it.lines.iter().map(line).collect() });
    Ok(Json(Page::from(Listing { items: listed.collect(), next })).into_response())
}

/// Uses or holds the named coupons: all of them, or none. Sending it again places it once.
#[utoipa::path(
    put, path = "/v1/users/{user}/orders/{id}", tag = "checkout",
    params(("user" = String, Path), ("id" = String, Path)), request_body = OrderSpec,
    responses((status = 201, description = "Placed", body = OrderReply), (status = 200, description = "Placed before", body = OrderReply)),
)]
pub async fn place_order(State(app): State<App>, Ids([user, id]): Ids<2>, body: JsonBody<4>) -> Result<Response> {
    let request = body.parse_into(OrderSpec::check).await?;
    let outcome = app.orders.command(user, id.clone(), OrderCommand::Place(Arc::new(request))).await?;
    Ok((put_status(outcome.is_new), reply(&id, &outcome.order)).into_response())
}

#[utoipa::path(
    get, path = "/v1/users/{user}/orders/{id}", tag = "checkout",
    params(("user" = String, Path), ("id" = String, Path)),
    responses((status = 200, description = "The order", body = OrderReply)),
)]
pub async fn get_order(State(app): State<App>, Ids([user, id]): Ids<2>) -> Result<Response> {
    Ok(reply(&id, &*app.orders.get(&user, &id).await?))
}

/// Confirms a held order at its held price.
#[utoipa::path(
    post, path = "/v1/users/{user}/orders/{id}/confirm", tag = "checkout",
    params(("user" = String, Path), ("id" = String, Path)),
    responses((status = 200, description = "The order", body = OrderReply)),
)]
pub async fn confirm_order(State(app): State<App>, Ids([user, id]): Ids<2>, _: NoBody) -> Result<Response> {
    Ok(reply(&id, &app.orders.command(user, id.clone(), OrderCommand::Confirm).await?.order))
}

/// Gives the coupons back. An unknown id is remembered, so an order that arrives late stays closed.
#[utoipa::path(
    post, path = "/v1/users/{user}/orders/{id}/cancel", tag = "checkout",
    params(("user" = String, Path), ("id" = String, Path)),
    responses((status = 200, description = "The order", body = OrderReply)),
)]
pub async fn cancel_order(State(app): State<App>, Ids([user, id]): Ids<2>, _: NoBody) -> Result<Response> {
    Ok(reply(&id, &app.orders.command(user, id.clone(), OrderCommand::Cancel).await?.order))
}

/// Refunds units of a confirmed order.
#[utoipa::path(
    put, path = "/v1/users/{user}/orders/{id}/refunds/{refund}", tag = "checkout",
    params(("user" = String, Path), ("id" = String, Path), ("refund" = String, Path)), request_body = RefundSpec,
    responses((status = 201, description = "Refunded", body = RefundReply), (status = 200, description = "Refunded before", body = RefundReply)),
)]
pub async fn refund_order(
    State(app): State<App>,
    Ids([user, id, refund]): Ids<3>,
    body: JsonBody<1>,
) -> Result<Response> {
    let request = body.parse_into(RefundSpec::check).await?;
    let outcome = app.orders.command(user, id, OrderCommand::Refund(refund, Arc::new(request))).await?;
    let (order, refund) = (&outcome.order, outcome.refund.ok_or(Error::TimedOut)?);
    let lines =
        refund.lines.iter().map(|&(line, amount)| RefundedLine { id: &order.lines[usize::from(line)].line.id, amount });
    let coupons = refund
        .coupons
        .iter()
        .map(|(funding, returned)| RefundedCoupon { share: applied(funding, order), returned: *returned });
    let reply = RefundReply { amount: refund.amount(), lines: lines.collect(), coupons: coupons.collect() };
    Ok((put_status(outcome.is_new), Json(reply)).into_response())
}
