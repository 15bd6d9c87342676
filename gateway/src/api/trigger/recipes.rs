use crate::api::Result;
use crate::api::rules::{self, Named};
use crate::http::body::{JsonBody, NoBody};
use crate::http::input::{Ids, Query};
use crate::http::paging::{Page, PageQuery};
use axum::{Extension, Json, extract::State, http::StatusCode};
use kupon_actors::{Author, Node};
use kupon_domain::trigger::{Fatigue, Recipe, RecipeSpec};

/// By id.
#[utoipa::path(
    get, path = "/v1/recipes", tag = "triggers", params(PageQuery),
    responses((status = 200, description = "A page of recipes", body = Page<Named<RecipeSpec>>)),
)]
pub async fn list_recipes(
    State(node): State<Node>,
    Query(query): Query<PageQuery>,
) -> Result<Json<Page<Named<RecipeSpec>>>> {
    rules::list(&node, query, |recipe: Recipe| recipe.spec).await
}

#[utoipa::path(
    get, path = "/v1/recipes/{id}", tag = "triggers", params(("id" = String, Path)),
    responses((status = 200, description = "The recipe", body = Named<RecipeSpec>)),
)]
pub async fn get_recipe(State(node): State<Node>, Ids([id]): Ids<1>) -> Result<Json<Named<RecipeSpec>>> {
    Ok(Json(Named { rule: node.rule::<Recipe>(&id).await?.spec, id }))
}

/// Creates a recipe, or replaces it. A variant that keeps its name keeps its users and its results.
#[utoipa::path(
    put, path = "/v1/recipes/{id}", tag = "triggers", request_body = RecipeSpec, params(("id" = String, Path)),
    responses((status = 201, description = "Created", body = Named<RecipeSpec>), (status = 200, description = "Replaced, or the same", body = Named<RecipeSpec>)),
)]
pub async fn put_recipe(
    State(node): State<Node>,
    Extension(author): Extension<Author>,
    Ids([id]): Ids<1>,
    body: JsonBody<1>,
) -> Result<(StatusCode, Json<Named<RecipeSpec>>)> {
    let spec = body.parse_into(RecipeSpec::check).await?;
    rules::check_id(&spec.id, &id)?;
    let (recipe, is_new) = node.put_recipe(&id, &spec, &author).await?;
    Ok(rules::saved(id, recipe.spec, is_new))
}

/// Stops its runs, and deletes its results. Its messages and coupons stay.
#[utoipa::path(
    delete, path = "/v1/recipes/{id}", tag = "triggers", params(("id" = String, Path)),
    responses((status = 204, description = "There is no such recipe now")),
)]
pub async fn delete_recipe(
    State(node): State<Node>,
    Extension(author): Extension<Author>,
    Ids([id]): Ids<1>,
    _: NoBody,
) -> Result<StatusCode> {
    rules::delete::<Recipe>(&node, &id, &author).await
}

#[utoipa::path(get, path = "/v1/fatigue", tag = "triggers", responses((status = 200, description = "The caps", body = Fatigue)))]
pub async fn get_fatigue(State(node): State<Node>) -> Result<Json<Fatigue>> {
    Ok(Json(node.fatigue().await?))
}

/// Replaces all caps.
#[utoipa::path(
    put, path = "/v1/fatigue", tag = "triggers", request_body = Fatigue,
    responses((status = 200, description = "The caps", body = Fatigue)),
)]
pub async fn put_fatigue(
    State(node): State<Node>,
    Extension(author): Extension<Author>,
    body: JsonBody<1>,
) -> Result<Json<Fatigue>> {
    Ok(Json(node.put_fatigue(&body.parse_into(Fatigue::check).await?, &author).await?.0))
}
