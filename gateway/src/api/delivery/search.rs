use crate::http::guard::{check_owner, seller_filter};
use crate::http::input::{Ids, Query, QueryInstant};
use crate::http::paging::{self, Page};
use crate::{api::Result, http::problem::Problem, wiring::App};
use axum::{Extension, Json, extract::State};
use kupon_actors::terms::Role;
use kupon_deliveries::{Delivery, DeliveryFilter, DeliveryPage, State as DeliveryState, Step};
use kupon_domain::{Id, Timestamp};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use utoipa::{IntoParams, ToSchema};

#[derive(Serialize, ToSchema)]
#[schema(as = Delivery)]
pub struct DeliveryReply {
    delivery_no: Id,
    /// The furthest that any of its events has.
    state: DeliveryState,
    order_id: Option<Id>,
    user_id: Option<Id>,
    seller_id: Option<Id>,
    city: Option<String>,
    region: Option<Id>,
    recipient: Option<String>,
    carrier: Option<String>,
    promised_at: Option<Timestamp>,
    first_event_at: Timestamp,
    /// Of its first `delivered` event.
    delivered_at: Option<Timestamp>,
    late: bool,
    /// By time.
    history: Vec<Step>,
}

impl From<Delivery> for DeliveryReply {
    fn from(it: Delivery) -> Self {
        Self {
            state: it.state(),
            order_id: it.order_id.get().cloned(),
            user_id: it.user_id.get().cloned(),
            seller_id: it.seller_id.get().cloned(),
            city: it.city.get().cloned(),
            region: it.region.get().cloned(),
            recipient: it.recipient.get().cloned(),
            carrier: it.carrier.get().cloned(),
            promised_at: it.promised_at.get().copied(),
            first_event_at: it.first_event_at(),
            delivered_at: it.delivered_at(),
            late: it.is_late(),
            history: it.history().to_vec(),
            delivery_no: it.no,
        }
    }
}

#[utoipa::path(
    get, path = "/v1/deliveries/{no}", tag = "deliveries", params(("no" = String, Path)),
    responses((status = 200, description = "The delivery, as stored now", body = DeliveryReply)),
)]
pub async fn get_delivery(
    State(app): State<App>,
    Extension(role): Extension<Role>,
    Ids([no]): Ids<1>,
) -> Result<Json<DeliveryReply>> {
    let delivery = app.deliveries.records.get(&no).await?;
    check_owner(&role, delivery.seller_id.get())?;
    Ok(Json(delivery.into()))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct DeliveryQuery {
    state: Option<DeliveryState>,
    seller_id: Option<Id>,
    /// A storefront's key must give it.
    user_id: Option<Id>,
    region: Option<Id>,
    /// Delivered after `promised_at`.
    late: Option<bool>,
    /// This and `to` bound its earliest event.
    from: Option<QueryInstant>,
    to: Option<QueryInstant>,
    /// Words of its number, order, city, recipient and carrier.
    q: Option<String>,
    limit: Option<usize>,
    cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = DeliveryList)]
pub struct SearchReply {
    #[serde(flatten)]
    page: Page<DeliveryReply>,
    /// This and `counts` are of the whole filtered list.
    total: u64,
    /// By state, without zeros.
    #[schema(value_type = BTreeMap<String, u64>)]
    counts: BTreeMap<DeliveryState, u64>,
    /// Set if it may lack a change of more than two seconds ago.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    stale: bool,
}

/// The newest first by their earliest events, and ties by number.
#[utoipa::path(
    get, path = "/v1/deliveries", tag = "deliveries", params(DeliveryQuery),
    responses((status = 200, description = "A page of deliveries", body = SearchReply)),
)]
pub async fn search_deliveries(
    State(app): State<App>,
    Extension(role): Extension<Role>,
    Query(query): Query<DeliveryQuery>,
) -> Result<Json<SearchReply>> {
    let DeliveryQuery { state, seller_id, user_id: user, region, late, from, to, q: text, limit, cursor } = query;
    if role == Role::Storefront && user.is_none() {
        return Err(Problem::forbidden("a storefront key searches one shopper's deliveries; give user_id"));
    }
    let (seller, [from, to]) = (seller_filter(&role, seller_id)?, [from, to].map(|bound| bound.map(|it| it.0)));
    let filter = DeliveryFilter { state, seller, user, region, late, from, to, text };
    let DeliveryPage { deliveries, counts, stale } =
        app.deliveries.search.search(filter, &paging::request(limit, cursor.as_deref())?).await?;
    let (total, counts) = (counts.iter().sum(), DeliveryState::ALL.into_iter().zip(counts).filter(|(_, it)| *it > 0));
    Ok(Json(SearchReply { page: deliveries.map(DeliveryReply::from).into(), total, counts: counts.collect(), stale }))
}
