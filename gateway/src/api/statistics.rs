use super::{Result, baskets::Funder};
use crate::http::guard::{check_owner, seller_filter};
use crate::http::paging::{self, Page};
use crate::{http::input::Query, wiring::App};
use axum::{Extension, Json, extract::State};
use kupon_actors::terms::Role;
use kupon_campaigns::StatisticsRow;
use kupon_domain::statistics::{Day, Figures, Scope};
use kupon_domain::{Currency, Id, Invalid, Timestamp};
use kupon_store::Listing;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

#[derive(Clone, Copy, Default, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Grouping {
    #[default]
    Day,
    Type,
    Seller,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct StatisticsQuery {
    /// `day` unless given.
    #[param(inline)]
    by: Option<Grouping>,
    r#type: Option<Id>,
    seller_id: Option<Id>,
    /// A date in UTC, inclusive.
    from: Option<String>,
    /// Exclusive.
    to: Option<String>,
    limit: Option<usize>,
    cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = StatisticsRow)]
pub struct RowReply {
    #[serde(skip_serializing_if = "Option::is_none")]
    day: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    r#type: Option<Id>,
    #[serde(skip_serializing_if = "Option::is_none")]
    seller_id: Option<Id>,
    /// `seller:<id>` or `platform`.
    #[serde(skip_serializing_if = "Option::is_none")]
    funded_by: Option<String>,
    currency: Currency,
    #[serde(flatten)]
    figures: Figures,
    /// `used` for each coupon issued, collected or won in the same days. Null if none was.
    usage_ratio: Option<f64>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Statistics)]
pub struct StatisticsReply {
    items: Vec<RowReply>,
    next: Option<String>,
    /// Present if what happened before this may be lacking.
    #[serde(skip_serializing_if = "Option::is_none")]
    complete_from: Option<Timestamp>,
}

impl From<StatisticsRow> for RowReply {
    fn from(StatisticsRow { scope, day, currency, figures }: StatisticsRow) -> Self {
        let (r#type, seller_id, funded_by) = match scope {
            Scope::Type(id) => (Some(id), None, None),
            Scope::Funder(seller) => (None, seller.clone(), Some(Funder(seller.as_ref()).to_string())),
            Scope::All => (None, None, None),
        };
        Self {
            day: day.map(Day::date),
            r#type,
            seller_id,
            funded_by,
            currency,
            figures,
            usage_ratio: figures.usage_ratio(),
        }
    }
}

/// One row for each day, type or funder, and currency, that has figures. They follow within seconds.
#[utoipa::path(
    get, path = "/v1/statistics", tag = "demands", params(StatisticsQuery),
    responses((status = 200, description = "A page of rows", body = StatisticsReply)),
)]
pub async fn list_statistics(
    State(app): State<App>,
    Extension(role): Extension<Role>,
    Query(query): Query<StatisticsQuery>,
) -> Result<Json<StatisticsReply>> {
    let (seller, page) =
        (seller_filter(&role, query.seller_id)?, paging::request(query.limit, query.cursor.as_deref())?);
    let day = |field, date: Option<String>, otherwise| {
        date.map_or(Ok(Day(otherwise)), |date| date.parse().map_err(|problem| Invalid::value(field, problem)))
    };
    let days = &(day("from", query.from, i64::MIN)?..day("to", query.to, i64::MAX)?);
    let scope = match query.r#type {
        Some(id) => {
            let owner = app.terms.known_type(&id).await?.terms.seller().cloned();
            check_owner(&role, owner.as_ref())?;
            if seller.is_some() && seller != owner {
                return Err(Invalid::value("type", "is not that seller's").into());
            }
            Scope::Type(id)
        }
        None => seller.clone().map_or(Scope::All, |seller| Scope::Funder(Some(seller))),
    };
    let rows = match (query.by.unwrap_or_default(), scope) {
        (Grouping::Day, scope) => app.campaigns.statistics.by_day(&scope, days, &page).await?,
        (Grouping::Seller, Scope::All) => app.campaigns.statistics.by_funder(days, &page).await?,
        (Grouping::Type, Scope::All | Scope::Funder(_)) => {
            app.campaigns.statistics.by_type(seller.as_ref(), days, &page).await?
        }
        (_, scope) => Listing { items: app.campaigns.statistics.sums(&[scope], days).await?, next: None },
    };
    let Page { items, next } = rows.map(RowReply::from).into();
    Ok(Json(StatisticsReply { items, next, complete_from: app.campaigns.statistics.complete_from().await? }))
}
