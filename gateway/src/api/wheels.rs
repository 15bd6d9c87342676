use super::Result;
use crate::http::body::{JsonBody, NoBody};
use crate::http::input::{Editor, Ids, Query, put_status, versioned};
use crate::http::paging::{self, Page, PageQuery};
use crate::wiring::App;
use axum::{Extension, Json, extract::State, http::StatusCode, response::Response};
use kupon_actors::{document::Written, terms::Role};
use kupon_campaigns::{Wheel, WheelSpec, WheelStanding};
use kupon_domain::{Id, Invalid, Timestamp};
use serde::Serialize;
use utoipa::ToSchema;

#[derive(Serialize, ToSchema)]
#[schema(as = Wheel)]
pub struct WheelReply {
    id: Id,
    prizes: Vec<PrizeReply>,
    spins_per_day: u32,
    time_zone: String,
}

/// A storefront's key sees only the type and its name.
#[derive(Serialize, ToSchema)]
#[schema(as = WheelPrize)]
pub struct PrizeReply {
    r#type: Option<Id>,
    /// The type's, in a `GET` of one wheel.
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    weight: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stock: Option<u64>,
    /// How often, so far. Left out in a list.
    #[serde(skip_serializing_if = "Option::is_none")]
    won: Option<u64>,
}

impl WheelReply {
    fn new(id: Id, Wheel { prizes, spins_per_day, time_zone }: Wheel, won: &[u64], role: &Role) -> Self {
        let sees_odds = *role != Role::Storefront;
        let prizes = prizes.into_iter().enumerate().map(|(at, prize)| PrizeReply {
            r#type: prize.type_id,
            name: None,
            weight: sees_odds.then_some(prize.weight),
            stock: prize.stock.filter(|_| sees_odds),
            won: won.get(at).copied().filter(|_| sees_odds),
        });
        Self { id, prizes: prizes.collect(), spins_per_day, time_zone }
    }
}

/// By id.
#[utoipa::path(
    get, path = "/v1/wheels", tag = "wheels", params(PageQuery),
    responses((status = 200, description = "A page of wheels", body = Page<WheelReply>)),
)]
pub async fn list_wheels(
    State(app): State<App>,
    Extension(role): Extension<Role>,
    Query(query): Query<PageQuery>,
) -> Result<Json<Page<WheelReply>>> {
    let wheels = app.campaigns.wheels.list(&paging::request(query.limit, query.cursor.as_deref())?).await?;
    Ok(Json(wheels.map(|(id, wheel)| WheelReply::new(id, wheel, &[], &role)).into()))
}

#[utoipa::path(
    get, path = "/v1/wheels/{id}", tag = "wheels", params(("id" = String, Path)),
    responses((status = 200, description = "The wheel, with its version as the ETag", body = WheelReply)),
)]
pub async fn get_wheel(
    State(app): State<App>,
    Extension(role): Extension<Role>,
    Ids([id]): Ids<1>,
) -> Result<Response> {
    let WheelStanding { id, version, wheel, won } = app.campaigns.wheels.get(&id).await?;
    let mut reply = WheelReply::new(id, wheel, &won, &role);
    for prize in &mut reply.prizes {
        if let Some(id) = &prize.r#type {
            prize.name = Some(app.terms.known_type(id).await?.terms.spec().name.clone());
        }
    }
    Ok(versioned(Written::Unchanged, version, reply))
}

/// Creates a wheel, or replaces it. What has been won still counts against a prize's stock.
#[utoipa::path(
    put, path = "/v1/wheels/{id}", tag = "wheels", request_body = WheelSpec, params(("id" = String, Path), ("If-Match" = Option<String>, Header)),
    responses((status = 201, description = "Created", body = WheelReply), (status = 200, description = "Replaced, or the same", body = WheelReply)),
)]
pub async fn put_wheel(
    State(app): State<App>,
    editor: Editor,
    Ids([id]): Ids<1>,
    body: JsonBody<1>,
) -> Result<Response> {
    let spec: WheelSpec = body.parse().await?;
    Invalid::check_same_id(spec.id.as_ref(), &id)?;
    let (WheelStanding { id, version, wheel, won }, written) =
        app.campaigns.wheels.put(&id, &spec.check()?, &editor.edit()).await?;
    Ok(versioned(written, version, WheelReply::new(id, wheel, &won, &editor.role)))
}

#[derive(Serialize, ToSchema)]
#[schema(as = Spin)]
pub struct SpinReply {
    /// The type of the coupon that is now in the wallet.
    prize: Option<Id>,
    /// Where the wheel stops, among its prizes. Null if none was left in the draw.
    position: Option<u32>,
    at: Timestamp,
}

/// For at least 90 days, the same spin id gives the same prize, once.
#[utoipa::path(
    put, path = "/v1/users/{user}/wheels/{id}/spins/{spin}", tag = "wheels",
    params(("user" = String, Path), ("id" = String, Path), ("spin" = String, Path)),
    responses((status = 201, description = "Spun", body = SpinReply), (status = 200, description = "Spun before", body = SpinReply)),
)]
pub async fn spin_wheel(
    State(app): State<App>,
    Ids([user, id, spin]): Ids<3>,
    _: NoBody,
) -> Result<(StatusCode, Json<SpinReply>)> {
    let (outcome, is_new) = app.campaigns.spinning.spin(user, id, spin).await?;
    Ok((put_status(is_new), Json(SpinReply { prize: outcome.prize, position: outcome.position, at: outcome.at })))
}
