//! A type's products, and a product's types.

use crate::http::input::{Ids, Query, QueryInstant};
use crate::http::paging::{self, Page};
use crate::{api::Result, http::body::JsonBody, http::guard::check_owner, wiring::App};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json, extract::State};
use kupon_actors::terms::Role;
use kupon_campaigns::DemandTerms;
use kupon_catalog::{Facets, Offered, Product, ProductFilter, ProductSort, types_of_product};
use kupon_domain::coupon_type::{CouponType, Offer};
use kupon_domain::{Id, Money, pricing::price_after};
use kupon_store::Listing;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ProductQuery {
    category: Option<Id>,
    brand: Option<Id>,
    /// Inclusive, before the coupon.
    min_price: Option<Money>,
    max_price: Option<Money>,
    /// Words that the name must all have, whatever their case and accents.
    q: Option<String>,
    /// `popular` unless given.
    #[param(inline)]
    sort: Option<ProductSort>,
    limit: Option<usize>,
    cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct ListedProduct {
    #[serde(flatten)]
    product: Product,
    /// Of one unit with the coupon. Null if one unit misses a minimum.
    price_after: Option<Money>,
}

#[derive(Serialize, ToSchema)]
pub struct ProductList {
    items: Vec<ListedProduct>,
    next: Option<String>,
    /// This and the facets count the whole filtered list.
    total: u64,
    facets: Facets,
    /// Present when the answer may lack a change of over two seconds ago.
    #[serde(skip_serializing_if = "Option::is_none")]
    stale: Option<bool>,
}

/// The active products of which one unit is an eligible line. A node that is building its index answers 503.
#[utoipa::path(
    get, path = "/v1/coupon-types/{id}/products", tag = "catalog", params(("id" = String, Path), ProductQuery),
    responses((status = 200, description = "A page of products", body = ProductList)),
)]
pub async fn list_products_of_type(
    State(app): State<App>,
    Extension(role): Extension<Role>,
    Ids([id]): Ids<1>,
    Query(query): Query<ProductQuery>,
) -> Result<Json<ProductList>> {
    let entry = app.terms.known_type(&id).await?;
    check_owner(&role, entry.terms.seller())?;
    list_products(&app, Offered::Stored(entry), query).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with terms")]
pub struct DemandDraft {
    /// As in a demand.
    #[schema(value_type = Object)]
    terms: serde_json::Value,
}

/// The products that a demand with these terms would list. It checks the terms, and stores nothing.
#[utoipa::path(
    post, path = "/v1/sellers/{id}/preview", tag = "demands", params(("id" = String, Path), ProductQuery), request_body = DemandDraft,
    responses((status = 200, description = "A page of products", body = ProductList)),
)]
pub async fn preview_demand(
    State(app): State<App>,
    Extension(role): Extension<Role>,
    Ids([seller]): Ids<1>,
    Query(query): Query<ProductQuery>,
    body: JsonBody<16>,
) -> Result<Json<ProductList>> {
    check_owner(&role, Some(&seller))?;
    let (_, terms) = body.parse_into(move |draft: DemandDraft| DemandTerms::new(draft.terms, &seller)).await?;
    list_products(&app, Offered::Draft(terms.into()), query).await
}

async fn list_products(app: &App, offered: Offered, query: ProductQuery) -> Result<Json<ProductList>> {
    let ProductQuery { category, brand, min_price, max_price, q, sort, limit, cursor } = query;
    let page = paging::request(limit, cursor.as_deref())?;
    let filter = ProductFilter { category, brand, min_price, max_price, text: q };
    let found = app.catalog.lists.of_type(offered.clone(), filter, sort.unwrap_or_default(), &page).await?;
    let listed = found
        .products
        .map(|product| ListedProduct { price_after: price_after(offered.terms(), product.price), product });
    let Page { items, next } = listed.into();
    Ok(Json(ProductList { items, next, total: found.total, facets: found.facets, stale: found.stale.then_some(true) }))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct TypesOfProductQuery {
    /// The types that are active then, instead of now.
    at: Option<QueryInstant>,
    limit: Option<usize>,
    cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct TypeOfProduct<'a> {
    #[serde(flatten)]
    offer: Offer<'a>,
    price_after: Option<Money>,
    /// Whether its group has nothing left.
    sold_out: bool,
}

/// The active types that list this product, by id. A seller's key sees its own.
#[utoipa::path(
    get, path = "/v1/products/{id}/coupon-types", tag = "catalog", params(("id" = String, Path), TypesOfProductQuery),
    responses((status = 200, description = "A page of types", body = Page<TypeOfProduct>)),
)]
pub async fn list_types_of_product(
    State(app): State<App>,
    Extension(role): Extension<Role>,
    Ids([id]): Ids<1>,
    Query(query): Query<TypesOfProductQuery>,
) -> Result<Response> {
    let (page, product) =
        (paging::request(query.limit, query.cursor.as_deref())?, app.catalog.products.get(&id).await?);
    check_owner(&role, product.seller_id.as_ref())?;
    let is_visible = |terms: &CouponType| role.seller().is_none() || terms.seller() == role.seller();
    let found =
        types_of_product(&app.terms, &product, query.at.map_or_else(|| app.clock.now(), |at| at.0), &page, is_visible);
    let items = found.items.iter().map(|entry| TypeOfProduct {
        offer: entry.terms.offer(),
        price_after: price_after(&entry.terms, product.price),
        sold_out: entry.is_sold_out(),
    });
    Ok(Json(Page::from(Listing { items: items.collect(), next: found.next.clone() })).into_response())
}
