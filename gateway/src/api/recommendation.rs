//! What a seller might ask for in a demand.

use super::Result;
use crate::http::input::{Ids, Query};
use crate::{http::guard::check_owner, wiring::App};
use axum::{Extension, Json, extract::State};
use kupon_actors::terms::Role;
use kupon_campaigns::{Recommendation, recommend};
use kupon_domain::{Currency, Invalid, Money};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct RecommendationQuery {
    budget: Money,
    /// Required unless the seller's orders are all in one.
    currency: Option<Currency>,
    /// In place of that of the seller's orders.
    average_basket: Option<Money>,
}

#[derive(Serialize, ToSchema)]
pub struct RecommendationReply {
    currency: Currency,
    /// Of the seller's goods in an order, over the last 180 days.
    average_basket: Money,
    /// How many orders that rests on.
    orders: u64,
    #[serde(flatten)]
    choices: Recommendation,
}

/// Lower limits and discounts to pick from, with how many coupons the budget buys.
#[utoipa::path(
    get, path = "/v1/sellers/{id}/recommendation", tag = "demands", params(("id" = String, Path), RecommendationQuery),
    responses((status = 200, description = "The choices", body = RecommendationReply)),
)]
pub async fn get_recommendation(
    State(app): State<App>,
    Extension(role): Extension<Role>,
    Ids([seller]): Ids<1>,
    Query(query): Query<RecommendationQuery>,
) -> Result<Json<RecommendationReply>> {
    check_owner(&role, Some(&seller))?;
    let mut known = app.campaigns.statistics.average_baskets(&seller).await?;
    known.retain(|basket| query.currency.is_none_or(|currency| basket.currency == currency));
    let (currency, average_basket, orders) = match (known.as_slice(), query.currency, query.average_basket) {
        (_, _, Some(Money::ZERO)) => return Err(Invalid::value("average_basket", "must be at least 1").into()),
        ([only], _, None) => (only.currency, only.value, only.orders),
        ([only], _, Some(given)) => (only.currency, given, 0),
        (_, Some(currency), Some(given)) => (currency, given, 0),
        ([], _, None) => {
            return Err(Invalid::value(
                "average_basket",
                "required, as the seller has no recent orders to go by in that currency",
            )
            .into());
        }
        _ => return Err(Invalid::value("currency", "required, as the seller's recent orders do not tell it").into()),
    };
    Ok(Json(RecommendationReply { currency, average_basket, orders, choices: recommend(average_basket, query.budget) }))
}
