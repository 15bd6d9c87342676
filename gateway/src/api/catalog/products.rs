use crate::http::body::{JsonBody, NoBody};
use crate::http::input::{Ids, put_status};
use crate::{api::Result, http::guard::check_owner, wiring::App};
use axum::{Extension, Json, extract::State, http::StatusCode};
use kupon_actors::terms::Role;
use kupon_catalog::{Product, ProductSpec, ProductWritten};
use serde::Serialize;
use utoipa::ToSchema;

#[derive(Serialize, ToSchema)]
#[schema(as = ProductWritten)]
pub struct WrittenReply {
    /// As it is now. Left out if it stays deleted.
    #[serde(flatten)]
    product: Option<Product>,
    /// Present when what is stored has a later `updated_at`.
    #[serde(skip_serializing_if = "Option::is_none")]
    ignored: Option<bool>,
}

#[utoipa::path(
    get, path = "/v1/products/{id}", tag = "catalog", params(("id" = String, Path)),
    responses((status = 200, description = "The product", body = Product)),
)]
pub async fn get_product(
    State(app): State<App>,
    Extension(role): Extension<Role>,
    Ids([id]): Ids<1>,
) -> Result<Json<Product>> {
    let product = app.catalog.products.get(&id).await?;
    check_owner(&role, product.seller_id.as_ref())?;
    Ok(Json(product))
}

/// Creates a product, or replaces all of it.
#[utoipa::path(
    put, path = "/v1/products/{id}", tag = "catalog", request_body = ProductSpec, params(("id" = String, Path)),
    responses(
        (status = 201, description = "Created", body = WrittenReply),
        (status = 200, description = "Replaced, or ignored", body = WrittenReply),
    ),
)]
pub async fn put_product(
    State(app): State<App>,
    Extension(role): Extension<Role>,
    Ids([id]): Ids<1>,
    body: JsonBody<1>,
) -> Result<(StatusCode, Json<WrittenReply>)> {
    let row = body.parse_into(|spec: ProductSpec| spec.check(Some(id))).await?;
    let (product, written) = app.catalog.products.put(row, role.seller()).await?;
    let ignored = (written == ProductWritten::Ignored).then_some(true);
    Ok((put_status(written == ProductWritten::Created), Json(WrittenReply { product, ignored })))
}

#[utoipa::path(
    delete, path = "/v1/products/{id}", tag = "catalog", params(("id" = String, Path)),
    responses((status = 204, description = "There is no such product now")),
)]
pub async fn delete_product(
    State(app): State<App>,
    Extension(role): Extension<Role>,
    Ids([id]): Ids<1>,
    _: NoBody,
) -> Result<StatusCode> {
    app.catalog.products.delete(&id, role.seller()).await?;
    Ok(StatusCode::NO_CONTENT)
}
