//! The routes, one file a subject. The OpenAPI document is generated from the same declarations.

mod audit;
mod baskets;
mod catalog;
mod cluster;
mod collecting;
mod coupon_types;
mod dead_letters;
mod delivery;
mod demands;
mod followers;
mod groups;
mod health;
mod imports;
mod jobs;
mod keys;
mod ledger;
mod operations;
mod orders;
mod recommendation;
mod relations;
mod rules;
mod statistics;
mod traffic;
mod trigger;
mod undo;
mod wallets;
mod webhooks;
mod wheels;

pub use baskets::price_as_json;
pub use catalog::top_sellers::parse_half_life;
pub use cluster::{ClusterReply, MovesReply};
pub use jobs::JobReply;

use crate::http::guard::{self, Guard};
use crate::http::problem::{Problem, ProblemBody};
use crate::wiring::App;
use axum::http::{Method, StatusCode};
use axum::{Router, middleware, routing::get};
use catalog::{lists, products, top_sellers};
use delivery::{search, sources};
use tokio_util::sync::CancellationToken;
use trigger::{capture, events, experiments, messages, recipes};
use utoipa::openapi::path::{Operation, ParameterIn};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Content, OpenApi, PathItem, Ref, RefOr, ResponseBuilder};
use utoipa_axum::{router::OpenApiRouter, routes};

type Result<T> = std::result::Result<T, Problem>;

#[derive(utoipa::OpenApi)]
#[openapi(
    info(title = "Kupon", description = "An open coupon platform for marketplaces. Money is in minor units."),
    components(schemas(ProblemBody, crate::http::input::QueryInstant, wallets::StatusFilter))
)]
struct Document;

fn keyed_routes() -> OpenApiRouter<App> {
    OpenApiRouter::with_openapi(<Document as utoipa::OpenApi>::openapi())
        .routes(routes!(groups::list_groups))
        .routes(routes!(groups::get_group, groups::put_group, groups::patch_group))
        .routes(routes!(coupon_types::list_types))
        .routes(routes!(coupon_types::get_type, coupon_types::put_type, coupon_types::patch_type))
        .routes(routes!(wallets::issue_coupons))
        .routes(routes!(undo::revoke_coupons))
        .routes(routes!(wallets::list_coupons, collecting::collect_coupon))
        .routes(routes!(collecting::list_collectable))
        .routes(routes!(wheels::list_wheels))
        .routes(routes!(wheels::get_wheel, wheels::put_wheel))
        .routes(routes!(wheels::spin_wheel))
        .routes(routes!(relations::put_relation, relations::delete_relation))
        .routes(routes!(relations::list_relations_of_user))
        .routes(routes!(relations::list_relations_to_target))
        .routes(routes!(demands::list_demands))
        .routes(routes!(demands::get_demand, demands::put_demand, demands::patch_demand))
        .routes(routes!(demands::approve_demand))
        .routes(routes!(demands::reject_demand))
        .routes(routes!(statistics::list_statistics))
        .routes(routes!(recommendation::get_recommendation))
        .routes(routes!(lists::preview_demand))
        .routes(routes!(baskets::price_basket))
        .routes(routes!(orders::list_orders))
        .routes(routes!(orders::get_order, orders::place_order))
        .routes(routes!(orders::confirm_order))
        .routes(routes!(orders::cancel_order))
        .routes(routes!(orders::refund_order))
        .routes(routes!(products::get_product, products::put_product, products::delete_product))
        .routes(routes!(lists::list_products_of_type))
        .routes(routes!(lists::list_types_of_product))
        .routes(routes!(top_sellers::post_purchases))
        .routes(routes!(top_sellers::list_top_sellers))
        .routes(routes!(top_sellers::get_ranking_settings, top_sellers::put_ranking_settings))
        .routes(routes!(recipes::list_recipes))
        .routes(routes!(recipes::get_recipe, recipes::put_recipe, recipes::delete_recipe))
        .routes(routes!(experiments::preview_recipe))
        .routes(routes!(experiments::get_results))
        .routes(routes!(recipes::get_fatigue, recipes::put_fatigue))
        .routes(routes!(events::list_events))
        .routes(routes!(events::get_event, events::put_event))
        .routes(routes!(events::explain_event))
        .routes(routes!(messages::list_messages))
        .routes(routes!(messages::click_message))
        .routes(routes!(messages::list_outcomes))
        .routes(routes!(capture::list_capture_rules))
        .routes(routes!(capture::get_capture_rule, capture::put_capture_rule, capture::delete_capture_rule))
        .routes(routes!(capture::post_request_log))
        .routes(routes!(webhooks::list_webhooks))
        .routes(routes!(webhooks::get_webhook, webhooks::put_webhook, webhooks::delete_webhook))
        .routes(routes!(sources::list_sources))
        .routes(routes!(sources::get_source, sources::put_source, sources::delete_source))
        .routes(routes!(sources::post_events))
        .routes(routes!(sources::preview_source))
        .routes(routes!(search::search_deliveries))
        .routes(routes!(search::get_delivery))
        .merge(dead_letters::routes())
        .routes(routes!(imports::import))
        .routes(routes!(jobs::list_jobs))
        .routes(routes!(jobs::get_job))
        .routes(routes!(undo::cancel_job))
        .routes(routes!(jobs::list_job_errors))
        .routes(routes!(ledger::list_ledger))
        .routes(routes!(ledger::statement::get_statement))
        .routes(routes!(audit::list_audit_trail))
        .routes(routes!(operations::erase_user))
        .routes(routes!(operations::get_backup))
        .routes(routes!(operations::verify))
        .routes(routes!(keys::get_caller))
        .routes(routes!(keys::list_keys, keys::create_key))
        .routes(routes!(keys::patch_key, keys::revoke_key))
        .routes(routes!(cluster::get_cluster))
        .routes(routes!(traffic::get_traffic))
        .routes(routes!(followers::list_followers))
        .routes(routes!(followers::skip_follower))
        .routes(routes!(cluster::rebalance))
        .routes(routes!(cluster::drain_node))
        .routes(routes!(cluster::undrain_node))
        .routes(routes!(cluster::move_shard))
        .routes(routes!(health::metrics))
}

fn operations(item: &mut PathItem) -> impl Iterator<Item = (Method, &mut Operation)> {
    let PathItem { get, put, post, patch, delete, .. } = item;
    let slots = [
        (Method::GET, get),
        (Method::PUT, put),
        (Method::POST, post),
        (Method::PATCH, patch),
        (Method::DELETE, delete),
    ];
    slots.into_iter().filter_map(|(method, operation)| Some((method, operation.as_mut()?)))
}

fn takes_query(operation: &Operation) -> bool {
    operation
        .parameters
        .iter()
        .flatten()
        .any(|parameter| matches!(parameter, RefOr::T(parameter) if parameter.parameter_in == ParameterIn::Query))
}

pub fn openapi() -> OpenApi {
    let mut document = keyed_routes().into_openapi();
    let problem = ResponseBuilder::new()
        .description("A problem, with a stable `code`")
        .content("application/problem+json", Content::new(Some(Ref::from_schema_name("Problem"))))
        .build();
    for (path, item) in &mut document.paths.paths {
        for (method, operation) in operations(item) {
            operation.responses.responses.insert("default".into(), problem.clone().into());
            let roles = crate::http::grants::of(&method, path).names().collect();
            operation.extensions.get_or_insert_default().insert("x-roles".into(), roles);
        }
    }
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("key", bearer);
    document.security = Some(vec![SecurityRequirement::new("key", Vec::<String>::new())]);
    document
}

/// `leaving` is cancelled when the node begins to shut down.
pub fn router(app: App, leaving: CancellationToken, is_demo: bool) -> Router {
    let (keyed, mut document) = keyed_routes().split_for_parts();
    let routes = document.paths.paths.iter_mut().flat_map(|(path, item)| {
        operations(item).map(|(method, operation)| (method, path.clone(), takes_query(operation)))
    });
    let document = bytes::Bytes::from(openapi().to_json().unwrap_or_default());
    let no_such_file = || Problem::new(StatusCode::NOT_FOUND, "not_found", "the console has no such file");
    keyed
        .route_layer(middleware::from_fn_with_state(
            Guard::new(app.keys.clone(), app.status.traffic.clone(), routes),
            guard::check,
        ))
        .route("/healthz", get(health::health))
        .route("/readyz", get(move |app| health::readiness(app, leaving.is_cancelled())))
        .route("/openapi.json", get(async || ([(axum::http::header::CONTENT_TYPE, "application/json")], document)))
        .merge(kupon_console::routes(is_demo, no_such_file))
        .method_not_allowed_fallback(async || guard::method_not_allowed())
        .fallback(async || {
            Problem::new(StatusCode::NOT_FOUND, "not_found", "there is no such route; see /openapi.json")
        })
        .with_state(app)
}
