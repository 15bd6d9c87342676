use super::Result;
use crate::http::guard::{check_owner, seller_filter};
use crate::http::input::{Editor, Ids, Query, versioned};
use crate::http::paging::{self, Page};
use crate::{http::body::JsonBody, http::patch, wiring::App};
use axum::{Extension, Json, extract::State, response::Response};
use kupon_actors::Error;
use kupon_actors::document::{Document, Edit, Precondition, Written};
use kupon_actors::terms::{Group, Role};
use kupon_domain::group::{Caps, Usage};
use kupon_domain::{Currency, Id, Invalid, Money, json::ReadOnly};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

/// A `limit`, a `budget` or both.
#[expect(dead_code, reason = "the fields of a reply are accepted, and ignored")]
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "a group object")]
pub struct GroupRequest {
    /// The most uses, held and used together.
    limit: Option<u64>,
    /// The most money. It needs a `currency`.
    budget: Option<Money>,
    currency: Option<Currency>,
    /// The seller whose key may use it. Fixed at creation; a seller's key sets its own.
    seller_id: Option<Id>,
    /// If given, it repeats the id in the path.
    id: Option<Id>,
    version: Option<ReadOnly>,
    status: Option<ReadOnly>,
    used: Option<ReadOnly>,
    held: Option<ReadOnly>,
    spent: Option<ReadOnly>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum GroupStatus {
    Active,
    SoldOut,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Group)]
pub struct GroupReply {
    id: Id,
    version: u64,
    status: GroupStatus,
    limit: Option<u64>,
    budget: Option<Money>,
    currency: Option<Currency>,
    seller_id: Option<Id>,
    used: u64,
    held: u64,
    /// By held and used coupons together.
    spent: Money,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct GroupQuery {
    seller_id: Option<Id>,
    #[param(inline)]
    status: Option<GroupStatus>,
    limit: Option<usize>,
    cursor: Option<String>,
}

fn status(group: &Group) -> GroupStatus {
    if group.is_sold_out() { GroupStatus::SoldOut } else { GroupStatus::Active }
}

impl From<Group> for GroupReply {
    fn from(group: Group) -> Self {
        let (status, Caps { limit, budget, currency }, Usage { used, held, spent }) =
            (status(&group), group.caps, group.usage);
        Self {
            id: group.id,
            version: group.version,
            status,
            limit,
            budget,
            currency,
            seller_id: group.seller,
            used,
            held,
            spent,
        }
    }
}

impl GroupRequest {
    async fn write(self, app: &App, id: Id, edit: Edit) -> std::result::Result<Response, Error> {
        let Self { limit, budget, currency, seller_id, .. } = self;
        Invalid::check_same_id(self.id.as_ref(), &id)?;
        let (group, written) = app.groups.put(id, Caps { limit, budget, currency }, seller_id, edit).await?;
        Ok(versioned(written, group.version, GroupReply::from(group)))
    }
}

/// By id.
#[utoipa::path(
    get, path = "/v1/groups", tag = "groups", params(GroupQuery),
    responses((status = 200, description = "A page of groups", body = Page<GroupReply>)),
)]
pub async fn list_groups(
    State(app): State<App>,
    Extension(role): Extension<Role>,
    Query(query): Query<GroupQuery>,
) -> Result<Json<Page<GroupReply>>> {
    let seller = seller_filter(&role, query.seller_id)?;
    let keep = |group: &Group| {
        (seller.is_none() || group.seller == seller) && query.status.is_none_or(|wanted| status(group) == wanted)
    };
    let listing = app.groups.list(&paging::request(query.limit, query.cursor.as_deref())?, keep).await?;
    Ok(Json(listing.map(GroupReply::from).into()))
}

/// The counters are exact.
#[utoipa::path(
    get, path = "/v1/groups/{id}", tag = "groups", params(("id" = String, Path)),
    responses((status = 200, description = "The group, with its version as the ETag", body = GroupReply)),
)]
pub async fn get_group(
    State(app): State<App>,
    Extension(role): Extension<Role>,
    Ids([id]): Ids<1>,
) -> Result<Response> {
    let group = app.groups.get(&id).await?;
    check_owner(&role, group.seller.as_ref())?;
    Ok(versioned(Written::Unchanged, group.version, GroupReply::from(group)))
}

/// Creates a group, or with `If-Match` replaces its caps.
#[utoipa::path(
    put, path = "/v1/groups/{id}", tag = "groups", request_body = GroupRequest,
    params(("id" = String, Path), ("If-Match" = Option<String>, Header)),
    responses((status = 201, description = "Created", body = GroupReply), (status = 200, description = "Replaced, or the same", body = GroupReply)),
)]
pub async fn put_group(
    State(app): State<App>,
    editor: Editor,
    Ids([id]): Ids<1>,
    body: JsonBody<1>,
) -> Result<Response> {
    let request: GroupRequest = body.parse().await?;
    Ok(request.write(&app, id, editor.edit_or(Precondition::Absent)).await?)
}

/// Changes caps by a JSON merge patch.
#[utoipa::path(
    patch, path = "/v1/groups/{id}", tag = "groups",
    request_body(content = Object, content_type = "application/merge-patch+json"),
    params(("id" = String, Path), ("If-Match" = Option<String>, Header)),
    responses((status = 200, description = "The group as changed", body = GroupReply)),
)]
pub async fn patch_group(
    State(app): State<App>,
    editor: Editor,
    Ids([id]): Ids<1>,
    body: JsonBody<1>,
) -> Result<Response> {
    let changes = body.parse().await?;
    let attempt = || async {
        let group = app.groups.get(&id).await?;
        check_owner(&editor.role, group.seller.as_ref())?;
        let request: GroupRequest =
            patch::merged(&group.content(), &changes, &["version", "status", "used", "held", "spent"])?;
        Ok(request.write(&app, id.clone(), editor.edit_on(group.version)).await)
    };
    patch::until_applied(editor.asked, attempt).await
}
