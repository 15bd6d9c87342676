//! Stands before every route that takes a key: who is calling, may they, and how did it go.

use super::body::discard;
use super::observe::PROMETHEUS;
use super::problem::Problem;
use super::shed::Sheddable;
use axum::extract::{MatchedPath, Request, State};
use axum::http::{Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use foldhash::HashMap;
use kupon_actors::{Admission, Node, Role};
use kupon_domain::{Id, Invalid};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Instant;
use tracing::Instrument;

const USUAL_STATUSES: [StatusCode; 3] = [StatusCode::OK, StatusCode::CREATED, StatusCode::TOO_MANY_REQUESTS];

const CRM: u8 = 1;
const STOREFRONT: u8 = 2;
const SELLER: u8 = 4;

/// A route that is not here is admin-only. Handlers confine a seller to its own things.
const GRANTS: &[(&str, &str, u8)] = &[
    ("GET", "/metrics", CRM | STOREFRONT | SELLER),
    ("GET", "/v1/groups", CRM | SELLER),
    ("GET PUT PATCH", "/v1/groups/{id}", CRM | SELLER),
    ("GET", "/v1/coupon-types", CRM | SELLER),
    ("GET PUT PATCH", "/v1/coupon-types/{id}", CRM | SELLER),
    ("POST", "/v1/coupon-types/{id}/coupons", CRM),
    ("GET", "/v1/users/{user}/coupons", CRM | STOREFRONT),
    ("POST", "/v1/users/{user}/basket", STOREFRONT),
    ("GET PUT", "/v1/users/{user}/orders/{id}", STOREFRONT),
    ("POST", "/v1/users/{user}/orders/{id}/confirm", STOREFRONT),
    ("POST", "/v1/users/{user}/orders/{id}/cancel", STOREFRONT),
    ("PUT", "/v1/users/{user}/orders/{id}/refunds/{refund}", STOREFRONT),
    ("GET", "/v1/products/{id}", CRM | STOREFRONT | SELLER),
    ("PUT DELETE", "/v1/products/{id}", SELLER),
    ("GET", "/v1/products/{id}/coupon-types", CRM | STOREFRONT | SELLER),
    ("GET", "/v1/coupon-types/{id}/products", CRM | STOREFRONT | SELLER),
    ("POST", "/v1/purchases", STOREFRONT),
    ("GET", "/v1/top-sellers", CRM | STOREFRONT),
    ("POST", "/v1/users/{user}/coupons", STOREFRONT),
    ("GET", "/v1/collectable", CRM | STOREFRONT | SELLER),
    ("GET", "/v1/wheels", CRM),
    ("GET", "/v1/wheels/{id}", CRM | STOREFRONT),
    ("PUT", "/v1/wheels/{id}", CRM),
    ("PUT", "/v1/users/{user}/wheels/{id}/spins/{spin}", STOREFRONT),
    ("PUT DELETE", "/v1/users/{user}/relations/{kind}/{target}", CRM | STOREFRONT),
    ("GET", "/v1/users/{user}/relations/{kind}", CRM | STOREFRONT),
    ("GET", "/v1/relations/{kind}/{target}", CRM),
    ("GET", "/v1/demands", CRM | SELLER),
    ("GET PUT PATCH", "/v1/demands/{id}", CRM | SELLER),
    ("POST", "/v1/demands/{id}/approve", CRM),
    ("POST", "/v1/demands/{id}/reject", CRM),
    ("GET", "/v1/statistics", CRM | SELLER),
    ("GET", "/v1/sellers/{id}/recommendation", CRM | SELLER),
    ("GET", "/v1/recipes", CRM),
    ("GET PUT DELETE", "/v1/recipes/{id}", CRM),
    ("POST", "/v1/recipes/{id}/preview", CRM),
    ("GET", "/v1/recipes/{id}/results", CRM),
    ("GET PUT", "/v1/fatigue", CRM),
    ("GET", "/v1/events", CRM),
    ("GET PUT", "/v1/events/{id}", CRM),
    ("GET", "/v1/events/{id}/users/{user}", CRM),
    ("GET", "/v1/users/{user}/messages", CRM | STOREFRONT),
    ("POST", "/v1/users/{user}/messages/{id}/click", STOREFRONT),
    ("GET", "/v1/users/{user}/outcomes", CRM),
    ("GET", "/v1/capture-rules", CRM),
    ("GET", "/v1/capture-rules/{id}", CRM),
    ("POST", "/v1/request-log", STOREFRONT),
    ("GET", "/v1/deliveries", STOREFRONT | SELLER),
    ("GET", "/v1/deliveries/{no}", STOREFRONT | SELLER),
    ("POST", "/v1/imports/{kind}", CRM | SELLER),
    ("GET", "/v1/jobs", CRM | SELLER),
    ("GET", "/v1/jobs/{id}", CRM | SELLER),
    ("GET", "/v1/jobs/{id}/errors", CRM | SELLER),
    ("GET", "/v1/ledger", SELLER),
    ("GET", "/v1/sellers/{id}/statement", SELLER),
    ("GET", "/v1/audit", CRM),
    ("POST", "/v1/coupon-types/{id}/revoke", CRM),
    ("POST", "/v1/jobs/{id}/cancel", CRM | SELLER),
];

pub struct Guard {
    node: Node,
    routes: HashMap<String, Vec<Route>>,
}

struct Route {
    method: Method,
    path: String,
    granted: u8,
    takes_query: bool,
    sheddable: Option<Sheddable>,
    /// Both are registered on first use, so that what never happens stays out of the scrape.
    latency: OnceLock<metrics::Histogram>,
    usual_counters: [OnceLock<metrics::Counter>; USUAL_STATUSES.len()],
}

impl Guard {
    /// Each route comes with whether it has query parameters.
    pub fn new(node: Node, routes: impl Iterator<Item = (Method, String, bool)>) -> Arc<Self> {
        LazyLock::force(&PROMETHEUS);
        let mut guard = Self { node, routes: HashMap::default() };
        for (method, path, takes_query) in routes {
            let grant =
                GRANTS.iter().find(|(methods, granted, _)| *granted == path && methods.contains(method.as_str()));
            let route = Route {
                sheddable: Sheddable::of(&method, &path),
                method,
                path: path.clone(),
                granted: grant.map_or(0, |grant| grant.2),
                takes_query,
                latency: OnceLock::new(),
                usual_counters: Default::default(),
            };
            guard.routes.entry(path).or_default().push(route);
        }
        Arc::new(guard)
    }

    fn route(&self, request: &Request) -> Option<&Route> {
        let method = if request.method() == Method::HEAD { &Method::GET } else { request.method() };
        self.routes
            .get(request.extensions().get::<MatchedPath>()?.as_str())?
            .iter()
            .find(|route| route.method == method)
    }

    async fn admit(&self, route: &Route, headers: &axum::http::HeaderMap) -> Result<Admission, Problem> {
        let unauthorized = |detail| Problem::new(StatusCode::UNAUTHORIZED, "unauthorized", detail);
        let credentials = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let Some((_, secret)) = credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) else {
            return Err(unauthorized("send a key in the header `Authorization: Bearer KEY`"));
        };
        let admission =
            self.node.authenticate(secret.trim()).await.ok_or_else(|| unauthorized("the key is unknown or revoked"))?;
        if let Some(rate) = admission.exceeded {
            let detail = format!("this key's rate limit is {rate} a second; send this again shortly");
            return Err(Problem::new(StatusCode::TOO_MANY_REQUESTS, "rate_limited", detail));
        }
        let bit = match admission.role {
            Role::Admin => return Ok(admission),
            Role::Crm => CRM,
            Role::Storefront => STOREFRONT,
            Role::Seller(_) => SELLER,
        };
        if route.granted & bit == 0 {
            let (role, Route { method, path, .. }) = (admission.role.name(), route);
            return Err(Problem::forbidden(format!("a {role} key may not {method} {path}")));
        }
        Ok(admission)
    }
}

impl Route {
    /// A parameter that is silently ignored, such as a `dry_run`, could cost money.
    fn check_query(&self, query: Option<&str>) -> Result<(), Problem> {
        match query.and_then(|query| form_urlencoded::parse(query.as_bytes()).next()) {
            Some((name, _)) if !self.takes_query => {
                Err(Invalid::value(name, "this route takes no query parameters").into())
            }
            _ => Ok(()),
        }
    }

    fn counter(&self, status: StatusCode) -> metrics::Counter {
        let (method, route, status) = (self.method.to_string(), self.path.clone(), status.as_str().to_owned());
        metrics::counter!("kupon_http_requests_total", "method" => method, "route" => route, "status" => status)
    }

    fn record(&self, status: StatusCode, started: Instant) {
        let register = || metrics::histogram!("kupon_http_request_seconds", "method" => self.method.to_string(), "route" => self.path.clone());
        self.latency.get_or_init(register).record(started.elapsed());
        match USUAL_STATUSES.iter().position(|usual| *usual == status) {
            Some(usual) => self.usual_counters[usual].get_or_init(|| self.counter(status)).increment(1),
            None => self.counter(status).increment(1),
        }
    }
}

pub fn method_not_allowed() -> Problem {
    Problem::new(
        StatusCode::METHOD_NOT_ALLOWED,
        "method_not_allowed",
        "this path takes other methods; see /openapi.json",
    )
}

pub async fn check(State(guard): State<Arc<Guard>>, mut request: Request, next: Next) -> Response {
    let started = Instant::now();
    let Some(route) = guard.route(&request) else {
        return method_not_allowed().into_response();
    };
    if let Some(refusal) = route.sheddable.and_then(Sheddable::refusal) {
        discard(request.into_body());
        route.record(refusal.status(), started);
        return refusal;
    }
    let span = tracing::debug_span!(
        "request",
        method = %route.method,
        route = route.path,
        traceparent = request.headers().get("traceparent").and_then(|value| value.to_str().ok()),
    );
    let admitted = guard.admit(route, request.headers()).await;
    let response = match admitted.and_then(|it| route.check_query(request.uri().query()).map(|()| it)) {
        Ok(admission) => {
            // Baskets and orders are not audited, and are spared the allocations.
            if route.sheddable.is_none() {
                request.extensions_mut().insert(admission.author());
            }
            request.extensions_mut().insert(admission.role);
            next.run(request).instrument(span.clone()).await
        }
        Err(refusal) => {
            discard(request.into_body());
            refusal.into_response()
        }
    };
    route.record(response.status(), started);
    tracing::debug!(parent: &span, status = response.status().as_u16(), took = ?started.elapsed(), "answered");
    response
}

/// Refuses a seller's key what belongs to anyone else.
pub fn check_owner(role: &Role, owner: Option<&Id>) -> Result<(), Problem> {
    match role.seller() {
        Some(seller) if owner != Some(seller) => {
            Err(Problem::forbidden(format!("this key reaches only what is seller {seller:?}'s")))
        }
        _ => Ok(()),
    }
}

/// The seller by which to filter a list: the one asked for, and always a seller's own.
pub fn seller_filter(role: &Role, asked: Option<Id>) -> Result<Option<Id>, Problem> {
    let seller = asked.or_else(|| role.seller().cloned());
    check_owner(role, seller.as_ref()).map(|()| seller)
}
