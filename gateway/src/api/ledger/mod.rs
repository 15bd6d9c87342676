pub mod statement;

use super::{Result, baskets::Funder};
use crate::http::input::{Query, QueryInstant};
use crate::http::paging::{self, Page};
use crate::http::spreadsheet::{self, Format, Text};
use crate::{http::guard::check_owner, wiring::App};
use axum::http::{HeaderMap, HeaderValue};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json, extract::State};
use bytes::Bytes;
use futures::stream;
use kupon_actors::ledger::{LedgerEntry, LedgerFilter, LedgerReader};
use kupon_actors::terms::Role;
use kupon_domain::{Currency, Id, Invalid, Timestamp, order::EntryKind};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

const COLUMNS: &str = "id,at,kind,user_id,order,refund,type,funded_by,group,currency,amount";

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
    /// As `Accept: text/csv`. Without a `limit`, the CSV has every entry; with one, the header `Next-Cursor` goes on.
    #[param(inline)]
    format: Option<Format>,
    /// Gives the CSV a row for each line of an entry.
    lines: Option<bool>,
    limit: Option<usize>,
    cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = LedgerEntry)]
pub struct EntryReply {
    /// Ids sort in commit order.
    id: String,
    at: Timestamp,
    kind: EntryKind,
    /// Left out for a seller's key, and once the user is erased.
    #[serde(skip_serializing_if = "Option::is_none")]
    user_id: Option<Id>,
    order: Id,
    refund: Option<Id>,
    r#type: Id,
    funded_by: String,
    group: Option<Id>,
    currency: Currency,
    /// Positive for a use; negative, or zero, for a cancel or a refund.
    amount: i64,
    /// They add up to `amount`.
    lines: Vec<LineReply>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = LedgerLine)]
struct LineReply {
    /// Null if only the order of an erased user had it.
    id: Option<Id>,
    amount: i64,
}

impl EntryReply {
    fn new(entry: LedgerEntry, shows_user: bool) -> Self {
        Self {
            id: entry.id(),
            at: entry.at,
            kind: entry.kind,
            funded_by: Funder(entry.funding.seller.as_ref()).to_string(),
            amount: entry.amount(),
            lines: entry.lines().map(|(id, amount)| LineReply { id: id.cloned(), amount }).collect(),
            user_id: entry.user.filter(|_| shows_user),
            order: entry.order,
            refund: entry.refund,
            r#type: entry.funding.type_id,
            group: entry.funding.group,
            currency: entry.currency,
        }
    }

    /// All but the amount.
    fn cells(&self) -> impl Serialize {
        let named = (cell(&self.user_id), Text(&self.order), cell(&self.refund), Text(&self.r#type));
        (&self.id, self.at, self.kind, named, Text(&self.funded_by), cell(&self.group), self.currency)
    }
}

fn cell(id: &Option<Id>) -> Text<'_> {
    Text(id.as_deref().unwrap_or_default())
}

fn as_csv(entries: &[EntryReply], by_line: bool) -> Bytes {
    if !by_line {
        return spreadsheet::rows(entries.iter().map(|entry| (entry.cells(), entry.amount)));
    }
    let lines = entries.iter().flat_map(|entry| entry.lines.iter().map(move |line| (entry, line)));
    spreadsheet::rows(lines.map(|(entry, line)| (entry.cells(), line.amount, cell(&line.id))))
}

/// `None` is the platform.
fn funder(text: &str) -> std::result::Result<Option<Id>, Invalid> {
    match text.strip_prefix("seller:").and_then(|id| id.parse().ok()) {
        None if text != "platform" => Err(Invalid::value("funded_by", "write platform, or seller: and an id")),
        seller => Ok(seller),
    }
}

fn period(from: Option<QueryInstant>, to: Option<QueryInstant>) -> Result<LedgerFilter> {
    let [from, to] = [from, to].map(|bound| bound.map(|bound| bound.0));
    match from.zip(to) {
        Some((from, to)) if to < from => Err(Invalid::value("to", "is before `from`").into()),
        _ => Ok(LedgerFilter { from, to, ..LedgerFilter::default() }),
    }
}

/// Uses, cancels and refunds in commit order. A filtered page may be short, even empty, before the last.
#[utoipa::path(
    get, path = "/v1/ledger", tag = "finance", params(LedgerQuery),
    responses((status = 200, description = "A page of entries", content((Page<EntryReply> = "application/json"), (String = "text/csv")))),
)]
pub async fn list_ledger(
    State(app): State<App>,
    Extension(role): Extension<Role>,
    Query(query): Query<LedgerQuery>,
    headers: HeaderMap,
) -> Result<Response> {
    let funder = query.funded_by.as_deref().map(funder).transpose()?.or(role.seller().cloned().map(Some));
    check_owner(&role, funder.as_ref().and_then(Option::as_ref))?;
    let filter = LedgerFilter { funder, type_id: query.r#type, group: query.group, ..period(query.from, query.to)? };
    let (page, shows_user) = (paging::request(query.limit, query.cursor.as_deref())?, role.seller().is_none());
    let (show, by_line) = (move |entry| EntryReply::new(entry, shows_user), query.lines == Some(true));
    let (is_csv, columns) =
        (spreadsheet::is_wanted(query.format, &headers), [COLUMNS, if by_line { ",line" } else { "" }]);
    if is_csv && query.limit.is_none() {
        let parts = move |mut reader: LedgerReader| async move {
            let entries = reader.next().await?.map(|entries| Vec::from_iter(entries.into_iter().map(show)));
            Ok(entries.map(|entries| (as_csv(&entries, by_line), reader)))
        };
        let reader = app.ledger.reader(filter, page.cursor.as_deref()).await?;
        return Ok(spreadsheet::reply("ledger", &columns.concat(), stream::try_unfold(reader, parts)));
    }
    let page = Page::from(app.ledger.list(filter, &page).await?.map(show));
    if !is_csv {
        return Ok(Json(page).into_response());
    }
    let mut reply = spreadsheet::reply("ledger", &columns.concat(), stream::iter([Ok(as_csv(&page.items, by_line))]));
    if let Some(next) = page.next.and_then(|next| HeaderValue::try_from(next).ok()) {
        reply.headers_mut().insert("next-cursor", next);
    }
    Ok(reply)
}
