use super::Result;
use crate::{http::observe::PROMETHEUS, http::problem::Problem, wiring::App};
use axum::{Json, extract::State, http::StatusCode};
use serde_json::{Value, json};

/// Fails only when a restart would help.
pub async fn health(State(app): State<App>) -> Result<Json<Value>> {
    match app.failure() {
        Some((code, cause)) => Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, code, cause)),
        None => Ok(Json(json!({"status": "ok"}))),
    }
}

/// Stays 200 through a store outage, since hot wallets still price baskets.
pub async fn readiness(app: State<App>, is_leaving: bool) -> Result<Json<Value>> {
    if is_leaving {
        return Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, "leaving", "this node is shutting down"));
    }
    if app.catalog.rankings.readiness.progress.lag().is_none() {
        return Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, "warming", "this node is working out its rankings"));
    }
    health(app).await
}

/// This node's metrics, as Prometheus text.
#[utoipa::path(get, path = "/metrics", tag = "operations", responses((status = 200, description = "Metrics", body = String)))]
pub async fn metrics() -> Result<impl axum::response::IntoResponse> {
    // It takes milliseconds, which baskets should not wait for.
    let text = tokio::task::spawn_blocking(|| PROMETHEUS.render()).await;
    let text = text.map_err(|error| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, "internal", error))?;
    Ok(([(axum::http::header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text))
}
