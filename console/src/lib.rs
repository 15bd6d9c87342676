//! Serves the console: static files that hold no data, and call the API with the key that a person gives them.
//!
//! No cookie is set, so another site has nothing to forge a request with.

use axum::http::{HeaderMap, HeaderName, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::{Json, Router, extract::Path, routing::get};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use kupon_domain::Currency;
use kupon_triggers::recipe::own;
use serde_json::{Map, Value, json};

/// Without its slash, since the lookup takes a backslash for one too.
const DEMO_FOLDER: &str = "demo";
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";
const SAFEGUARDS: [(HeaderName, &str); 4] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "no-referrer"),
    // Asks each time, so that an upgrade never mixes two releases' files.
    (header::CACHE_CONTROL, "no-cache"),
];

#[derive(rust_embed::Embed)]
#[folder = "web"]
struct Files;

/// The caller supplies `not_found`, so that a missing file is refused like any other request.
pub fn routes<S: Clone + Send + Sync + 'static, E: IntoResponse + 'static>(
    is_demo: bool,
    not_found: fn() -> E,
) -> Router<S> {
    let serve = move |path: &str, headers| file(path, &headers, is_demo).ok_or_else(not_found);
    // Relative, for a proxy that serves Kupon under a path.
    let enter = get(async || Redirect::temporary("console/"));
    Router::new()
        .route("/", enter.clone())
        .route("/console", enter)
        .route("/console/", get(async move |headers| serve("index.html", headers)))
        .route("/console/setup.json", get(async move || (SAFEGUARDS, Json(setup(is_demo)))))
        .route("/console/{*path}", get(async move |Path(path): Path<String>, headers| serve(&path, headers)))
}

/// A browser's own idea of a currency's decimals differs from ISO 4217 for some.
fn setup(is_demo: bool) -> Value {
    let decimals = Map::from_iter(Currency::all().map(|it| (it.to_string(), it.decimals().into())));
    let events = own::KINDS.iter().filter(|kind| kind.is_for_recipes());
    let events = Map::from_iter(events.map(|kind| (kind.name.into(), kind.fields().collect())));
    json!({"version": env!("CARGO_PKG_VERSION"), "demo": is_demo, "decimals": decimals, "events": events})
}

fn file(path: &str, headers: &HeaderMap, is_demo: bool) -> Option<Response> {
    let file = Files::get(path).filter(|_| is_demo || !path.starts_with(DEMO_FOLDER))?;
    let tag = format!("\"{}\"", URL_SAFE_NO_PAD.encode(file.metadata.sha256_hash()));
    if headers.get(header::IF_NONE_MATCH).is_some_and(|known| *known == tag) {
        return Some((StatusCode::NOT_MODIFIED, SAFEGUARDS, [(header::ETAG, tag)]).into_response());
    }
    let kind = format!("{}; charset=utf-8", file.metadata.mimetype());
    Some((SAFEGUARDS, [(header::ETAG, tag), (header::CONTENT_TYPE, kind)], file.data).into_response())
}
