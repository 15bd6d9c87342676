//! A recipe before it runs, and after: its reach, and its variants' results.

use crate::{api::Result, http::body::JsonBody, http::input::Ids, wiring::App};
use axum::{Json, extract::State};
use kupon_domain::{Id, Invalid, template::Fields};
use kupon_triggers::recipe::results::{Measure, Rate};
use kupon_triggers::recipe::{Event, Recipe, RecipeSpec};
use kupon_triggers::{Reach, VariantReach};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use utoipa::ToSchema;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with the target of an event")]
pub struct PreviewRequest {
    target: Id,
    sender: Option<Id>,
    #[schema(value_type = Option<Object>)]
    data: Option<Fields>,
    /// Tried instead of the saved one, which need not exist.
    recipe: Option<RecipeSpec>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = RecipePreview)]
pub struct PreviewReply {
    audience: u64,
    /// False if the counts are scaled up from `sampled` users.
    exact: bool,
    sampled: u64,
    /// Why the event would reach nobody.
    skipped: Option<String>,
    /// The users that each filter stops, by its position.
    filtered: BTreeMap<u8, u64>,
    variants: Vec<VariantPreview>,
}

#[derive(Serialize, ToSchema)]
pub struct VariantPreview {
    name: Id,
    users: u64,
    /// By action.
    done: BTreeMap<String, u64>,
    /// By reason.
    withheld: BTreeMap<&'static str, u64>,
    title: Option<String>,
    body: Option<String>,
}

/// What the recipe would do now for such an event. Nothing is sent or stored.
#[utoipa::path(
    post, path = "/v1/recipes/{id}/preview", tag = "triggers", request_body = PreviewRequest, params(("id" = String, Path)),
    responses((status = 200, description = "Its reach", body = PreviewReply)),
)]
pub async fn preview_recipe(
    State(app): State<App>,
    Ids([id]): Ids<1>,
    body: JsonBody<1>,
) -> Result<Json<PreviewReply>> {
    let PreviewRequest { target, sender, data, recipe } = body.parse().await?;
    let spec = match recipe {
        Some(spec) => spec.check().map_err(|invalid: Invalid| invalid.within("recipe"))?,
        None => app.triggers.rules.get::<Recipe>(&id).await?.rule.spec,
    };
    let (at, data) = (app.clock.now(), data.unwrap_or_default());
    let event = Event { id: Id::derived("kupon_preview_", &at), kind: spec.on.clone(), target, sender, at, data };
    let Reach { skip, audience, sampled, filtered, variants } = app.triggers.previews.preview(id, spec, event).await?;
    let variants = variants.into_iter().map(|VariantReach { name, users, done, withheld, example }| {
        let (title, body) = example.map(|message| (message.title, message.body)).unzip();
        VariantPreview { name, users, done, withheld, title, body }
    });
    let (exact, skipped) = (sampled == audience, skip.map(|skip| skip.to_string()));
    Ok(Json(PreviewReply { audience, exact, sampled, skipped, filtered, variants: variants.collect() }))
}

#[derive(Serialize, ToSchema)]
#[schema(as = RecipeResults)]
pub struct ResultsReply {
    variants: Vec<VariantResults>,
}

/// A rate is null while there is nothing to divide by.
#[derive(Serialize, ToSchema)]
pub struct VariantResults {
    name: Id,
    holdout: bool,
    /// Those who have passed the filters at least once.
    users: u64,
    sends: u64,
    /// Pushes that a fatigue cap dropped.
    fatigued: u64,
    clicks: u64,
    /// Of `sends`.
    click_through_rate: Option<Rate>,
    coupons_granted: u64,
    /// In confirmed orders, less those that came back.
    coupons_used: u64,
    coupon_use_rate: Option<Rate>,
    /// Users who have since confirmed an order, with a coupon or not. This compares with a holdout.
    buyers: u64,
    buyer_rate: Option<Rate>,
}

#[utoipa::path(
    get, path = "/v1/recipes/{id}/results", tag = "triggers", params(("id" = String, Path)),
    responses((status = 200, description = "By variant, with 95% intervals", body = ResultsReply)),
)]
pub async fn get_results(State(app): State<App>, Ids([id]): Ids<1>) -> Result<Json<ResultsReply>> {
    let recipe = app.triggers.rules.get::<Recipe>(&id).await?.rule;
    let variants =
        recipe.spec.variants.iter().zip(app.triggers.recipes.counts(&recipe).await?).map(|(variant, counts)| {
            let count = |measure: Measure| counts[measure as usize];
            let rate = |hits, trials| Rate::of(count(hits), count(trials));
            VariantResults {
                name: variant.name.clone(),
                holdout: variant.is_holdout(),
                users: count(Measure::Users),
                sends: count(Measure::Sends),
                fatigued: count(Measure::Fatigued),
                clicks: count(Measure::Clicks),
                click_through_rate: rate(Measure::Clicks, Measure::Sends),
                coupons_granted: count(Measure::CouponsGranted),
                coupons_used: count(Measure::CouponsUsed),
                coupon_use_rate: rate(Measure::CouponsUsed, Measure::CouponsGranted),
                buyers: count(Measure::Buyers),
                buyer_rate: rate(Measure::Buyers, Measure::Users),
            }
        });
    Ok(Json(ResultsReply { variants: variants.collect() }))
}
