use super::Result;
use super::baskets::Funder;
use crate::http::input::{Query, QueryInstant};
use crate::http::paging::{self, Page};
use crate::http::problem::Problem;
use axum::{Extension, Json, extract::State};
use kupon_actors::{LedgerEntry, Node, Role};
use kupon_domain::order::EntryKind;
use kupon_domain::{Currency, Id, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct LedgerQuery {
    /// `seller:<id>` or `platform`.
    funded_by: Option<String>,
    r#type: Option<Id>,
    group: Option<Id>,
    /// Inclusive.
    from: Option<QueryInstant>,
    /// Exclusive.
    to: Option<QueryInstant>,
    limit: Option<usize>,
    cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = LedgerEntry)]
pub struct EntryReply {
    at: Timestamp,
    kind: EntryKind,
    /// Left out for a seller's key.
    #[serde(skip_serializing_if = "Option::is_none")]
    user_id: Option<Id>,
    order: Id,
    r#type: Id,
    funded_by: String,
    group: Option<Id>,
    currency: Currency,
    /// Positive for a use; negative, or zero, for a cancel or a refund.
    amount: i64,
}

/// Uses, cancels and refunds in commit order. A filtered page may be short, even empty, before the last.
#[utoipa::path(
    get, path = "/v1/ledger", tag = "finance", params(LedgerQuery),
    responses((status = 200, description = "A page of entries", body = Page<EntryReply>)),
)]
pub async fn list_ledger(
    State(node): State<Node>,
    Extension(role): Extension<Role>,
    Query(query): Query<LedgerQuery>,
) -> Result<Json<Page<EntryReply>>> {
    let funder = |entry: &LedgerEntry| Funder(entry.funding.seller.as_ref()).to_string();
    let own = role.seller().map(|seller| Funder(Some(seller)).to_string());
    if own.is_some() && query.funded_by.is_some() && own != query.funded_by {
        return Err(Problem::forbidden("funded_by: a seller's key reads only its own entries"));
    }
    let funded_by = own.or(query.funded_by);
    let keep = |entry: &LedgerEntry| {
        funded_by.as_ref().is_none_or(|wanted| *wanted == funder(entry))
            && query.r#type.as_ref().is_none_or(|wanted| *wanted == entry.funding.type_id)
            && (query.group.is_none() || query.group == entry.funding.group)
            && query.from.is_none_or(|from| from.0 <= entry.at)
            && query.to.is_none_or(|to| entry.at < to.0)
    };
    let listing = node.ledger(&paging::request(query.limit, query.cursor.as_deref())?, keep).await?;
    let entries = listing.map(|entry| EntryReply {
        at: entry.at,
        kind: entry.kind,
        funded_by: funder(&entry),
        amount: entry.amount(),
        user_id: entry.user.filter(|_| role.seller().is_none()),
        order: entry.order,
        r#type: entry.funding.type_id,
        group: entry.funding.group,
        currency: entry.currency,
    });
    Ok(Json(entries.into()))
}
