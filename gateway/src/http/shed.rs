//! Turns requests away under overload, before their keys or bodies cost anything.

use super::problem::Problem;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use kupon_actors::{Error, traffic::Timed};
use std::{cell::Cell, sync::LazyLock};
use tokio::runtime::Handle;

/// Connections with a request that no thread has got to: some tens of milliseconds of work.
const BACKLOG_PER_THREAD_MAX: usize = 512;

// A refusal costs half as much as a basket, so a node that refused all that it cannot serve would
// serve nothing. Each request that is served earns a part of one; the rest wait on their connections.
const CREDIT_PER_REFUSAL: u32 = 8;
const CREDIT_PER_BASKET: u32 = 1;
const CREDIT_PER_ORDER: u32 = 2;
/// Orders are refused only once so much has gone unspent, which shows that there are no baskets to refuse.
const CREDIT_BEFORE_ORDERS: u32 = 16 * CREDIT_PER_REFUSAL;

#[derive(Clone, Copy)]
pub enum Sheddable {
    Basket,
    Order,
}

impl From<Sheddable> for Timed {
    fn from(request: Sheddable) -> Self {
        match request {
            Sheddable::Basket => Self::Basket,
            Sheddable::Order => Self::Order,
        }
    }
}

impl Sheddable {
    pub fn of(method: &Method, route: &str) -> Option<Self> {
        match route {
            "/v1/users/{user}/basket" => Some(Self::Basket),
            "/v1/users/{user}/orders/{id}" if method == Method::PUT => Some(Self::Order),
            _ => None,
        }
    }

    pub fn refusal(self) -> Option<Response> {
        static BASKETS: LazyLock<Refusal> = LazyLock::new(|| Refusal::new("baskets"));
        static ORDERS: LazyLock<Refusal> = LazyLock::new(|| Refusal::new("orders"));
        thread_local!(static CREDIT: Cell<u32> = const { Cell::new(0) });
        let mut credit = CREDIT.get();
        let is_shed = is_behind() && self.spends(&mut credit);
        CREDIT.set(credit);
        is_shed.then(|| match self {
            Self::Basket => BASKETS.response(),
            Self::Order => ORDERS.response(),
        })
    }

    fn spends(self, credit: &mut u32) -> bool {
        let (needs, earns) = match self {
            Self::Basket => (CREDIT_PER_REFUSAL, CREDIT_PER_BASKET),
            Self::Order => (CREDIT_BEFORE_ORDERS, CREDIT_PER_ORDER),
        };
        let spends = *credit >= needs;
        *credit = if spends { *credit - CREDIT_PER_REFUSAL } else { *credit + earns };
        spends
    }
}

fn is_behind() -> bool {
    let runtime = Handle::current().metrics();
    runtime.global_queue_depth() > BACKLOG_PER_THREAD_MAX * runtime.num_workers()
}

/// Written once, since most of an overloaded node's replies are this one.
struct Refusal(StatusCode, HeaderMap, Bytes);

impl Refusal {
    fn new(what: &str) -> Self {
        let (status, headers, body) = Problem::from(Error::Overloaded(what.into())).into_parts();
        Self(status, headers, Bytes::from_static(body.leak()))
    }

    fn response(&self) -> Response {
        let mut response = (self.0, axum::body::Body::from(self.2.clone())).into_response();
        *response.headers_mut() = self.1.clone();
        response
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_that_is_behind_refuses_baskets_before_orders_and_serves_most() {
        let refused = |baskets_an_order: usize| {
            let (mut credit, mut refused) = (0, [0, 0]);
            for _ in 0..1_000 {
                refused[0] += (0..baskets_an_order).filter(|_| Sheddable::Basket.spends(&mut credit)).count();
                refused[1] += usize::from(Sheddable::Order.spends(&mut credit));
            }
            refused
        };
        assert!(matches!(refused(20), [2_000..4_000, 0]));
        assert!(matches!(refused(1), [_, 0]));
        assert!(matches!(refused(0), [0, 150..250]));
    }
}
