//! Stands before every route that takes a key: who is calling, may they, and how did it go.

use super::grants::{self, Roles};
use super::{body::discard, observe::PROMETHEUS, problem::Problem, shed::Sheddable};
use axum::extract::{MatchedPath, Request, State};
use axum::http::{Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use foldhash::HashMap;
use kupon_actors::access::{Admission, Keys};
use kupon_actors::{terms::Role, traffic::Traffic};
use kupon_domain::{Id, Invalid};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Instant;
use tracing::Instrument;

const USUAL_STATUSES: [StatusCode; 3] = [StatusCode::OK, StatusCode::CREATED, StatusCode::TOO_MANY_REQUESTS];

pub struct Guard {
    keys: Keys,
    traffic: Arc<Traffic>,
    routes: HashMap<String, Vec<Route>>,
}

struct Route {
    method: Method,
    path: String,
    granted: Roles,
    takes_query: bool,
    sheddable: Option<Sheddable>,
    /// Both are registered on first use, so that what never happens stays out of the scrape.
    latency: OnceLock<metrics::Histogram>,
    usual_counters: [OnceLock<metrics::Counter>; USUAL_STATUSES.len()],
}

impl Guard {
    /// Each route comes with whether it has query parameters.
    pub fn new(keys: Keys, traffic: Arc<Traffic>, routes: impl Iterator<Item = (Method, String, bool)>) -> Arc<Self> {
        LazyLock::force(&PROMETHEUS);
        let mut guard = Self { keys, traffic, routes: HashMap::default() };
        for (method, path, takes_query) in routes {
            let route = Route {
                sheddable: Sheddable::of(&method, &path),
                granted: grants::of(&method, &path),
                method,
                path: path.clone(),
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
            self.keys.authenticate(secret.trim()).await.ok_or_else(|| unauthorized("the key is unknown or revoked"))?;
        if let Some(rate) = admission.exceeded {
            let detail = format!("this key's rate limit is {rate} a second; send this again shortly");
            return Err(Problem::new(StatusCode::TOO_MANY_REQUESTS, "rate_limited", detail));
        }
        if !route.granted.admit(&admission.role) {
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

    fn record(&self, traffic: &Traffic, status: StatusCode, started: Instant) {
        let took = started.elapsed();
        let has_failed = status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS;
        traffic.note(self.sheddable.map(Sheddable::into), took, has_failed);
        let register = || metrics::histogram!("kupon_http_request_seconds", "method" => self.method.to_string(), "route" => self.path.clone());
        self.latency.get_or_init(register).record(took);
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
        route.record(&guard.traffic, refusal.status(), started);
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
    route.record(&guard.traffic, response.status(), started);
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
