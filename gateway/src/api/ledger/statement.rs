use super::{Result, period};
use crate::http::input::{Ids, Query, QueryInstant};
use crate::http::spreadsheet::{self, Format, Text};
use crate::{http::guard::check_owner, wiring::App};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json, extract::State, http::HeaderMap};
use kupon_actors::ledger::{LedgerFilter, Sums};
use kupon_actors::terms::Role;
use kupon_domain::{Currency, Id, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

const COLUMNS: &str = "seller_id,from,to,currency,type,uses,cancels,refunds,used,cancelled,refunded,amount";

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct StatementQuery {
    /// Inclusive.
    from: Option<QueryInstant>,
    /// Exclusive.
    to: Option<QueryInstant>,
    /// As `Accept: text/csv`, which has the rows of `types`.
    #[param(inline)]
    format: Option<Format>,
}

#[derive(Serialize, ToSchema)]
struct Statement {
    seller_id: Id,
    from: Option<Timestamp>,
    to: Option<Timestamp>,
    /// One a currency.
    totals: Vec<StatementRow>,
    types: Vec<StatementRow>,
}

#[derive(Serialize, ToSchema)]
struct StatementRow {
    currency: Currency,
    #[serde(skip_serializing_if = "Option::is_none")]
    r#type: Option<Id>,
    #[serde(flatten)]
    sums: Sums,
}

/// What a seller funded in a period: the sums of its entries in the ledger.
#[utoipa::path(
    get, path = "/v1/sellers/{id}/statement", tag = "finance", params(("id" = String, Path), StatementQuery),
    responses((status = 200, description = "The statement", content((Statement = "application/json"), (String = "text/csv")))),
)]
pub async fn get_statement(
    State(app): State<App>,
    Extension(role): Extension<Role>,
    Ids([seller_id]): Ids<1>,
    Query(query): Query<StatementQuery>,
    headers: HeaderMap,
) -> Result<Response> {
    check_owner(&role, Some(&seller_id))?;
    let filter = LedgerFilter { funder: Some(Some(seller_id.clone())), ..period(query.from, query.to)? };
    let (from, to, sums) = (filter.from, filter.to, app.ledger.sums(filter).await?);
    let rows = sums.into_iter().map(|((currency, r#type), sums)| StatementRow { currency, r#type, sums });
    let (totals, types): (Vec<_>, Vec<_>) = rows.partition(|row| row.r#type.is_none());
    if !spreadsheet::is_wanted(query.format, &headers) {
        return Ok(Json(Statement { seller_id, from, to, totals, types }).into_response());
    }
    let heading = || (Text(&seller_id), from, to);
    let rows =
        spreadsheet::rows(types.iter().map(|row| (heading(), row.currency, row.r#type.as_deref().map(Text), row.sums)));
    Ok(spreadsheet::reply("statement", COLUMNS, futures::stream::iter([Ok(rows)])))
}
