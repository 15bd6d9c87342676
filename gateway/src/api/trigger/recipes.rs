use crate::api::rules::{self, Named};
use crate::http::body::{JsonBody, NoBody};
use crate::http::input::{Editor, Ids, Query, versioned};
use crate::http::paging::{Page, PageQuery};
use crate::{api::Result, wiring::App};
use axum::{Json, extract::State, http::StatusCode, response::Response};
use kupon_actors::document::Written;
use kupon_domain::Invalid;
use kupon_triggers::recipe::{Fatigue, Recipe, RecipeSpec};

/// By id.
#[utoipa::path(
    get, path = "/v1/recipes", tag = "triggers", params(PageQuery),
    responses((status = 200, description = "A page of recipes", body = Page<Named<RecipeSpec>>)),
)]
pub async fn list_recipes(
    State(app): State<App>,
    Query(query): Query<PageQuery>,
) -> Result<Json<Page<Named<RecipeSpec>>>> {
    rules::list(&app.triggers.rules, query, |recipe: Recipe| recipe.spec).await
}

#[utoipa::path(
    get, path = "/v1/recipes/{id}", tag = "triggers", params(("id" = String, Path)),
    responses((status = 200, description = "The recipe", body = Named<RecipeSpec>)),
)]
pub async fn get_recipe(State(app): State<App>, Ids([id]): Ids<1>) -> Result<Response> {
    Ok(rules::reply(id.clone(), app.triggers.rules.get(&id).await?, |it: Recipe| it.spec))
}

/// Creates a recipe, or replaces it. A variant that keeps its name keeps its users and its results.
#[utoipa::path(
    put, path = "/v1/recipes/{id}", tag = "triggers", request_body = RecipeSpec, params(("id" = String, Path), ("If-Match" = Option<String>, Header)),
    responses((status = 201, description = "Created", body = Named<RecipeSpec>), (status = 200, description = "Replaced, or the same", body = Named<RecipeSpec>)),
)]
pub async fn put_recipe(
    State(app): State<App>,
    editor: Editor,
    Ids([id]): Ids<1>,
    body: JsonBody<1>,
) -> Result<Response> {
    let spec = body.parse_into(RecipeSpec::check).await?;
    Invalid::check_same_id(spec.id.as_ref(), &id)?;
    Ok(rules::reply(id.clone(), app.triggers.recipes.put(&id, &spec, &editor.edit()).await?, |it| it.spec))
}

/// Stops its runs, and deletes its results. Its messages and coupons stay.
#[utoipa::path(
    delete, path = "/v1/recipes/{id}", tag = "triggers", params(("id" = String, Path), ("If-Match" = Option<String>, Header)),
    responses((status = 204, description = "There is no such recipe now")),
)]
pub async fn delete_recipe(State(app): State<App>, editor: Editor, Ids([id]): Ids<1>, _: NoBody) -> Result<StatusCode> {
    rules::delete::<Recipe, _>(&app.triggers.rules, &id, &editor).await
}

#[utoipa::path(get, path = "/v1/fatigue", tag = "triggers", responses((status = 200, description = "The caps", body = Fatigue)))]
pub async fn get_fatigue(State(app): State<App>) -> Result<Response> {
    let rules = app.triggers.rules.current().await?;
    let (fatigue, version) = rules.fatigue();
    Ok(versioned(Written::Unchanged, version.unwrap_or(0), fatigue))
}

/// Replaces all caps.
#[utoipa::path(
    put, path = "/v1/fatigue", tag = "triggers", request_body = Fatigue, params(("If-Match" = Option<String>, Header)),
    responses((status = 200, description = "The caps", body = Fatigue)),
)]
pub async fn put_fatigue(State(app): State<App>, editor: Editor, body: JsonBody<1>) -> Result<Response> {
    let saved = app.triggers.recipes.put_fatigue(&body.parse_into(Fatigue::check).await?, editor.edit()).await?;
    Ok(versioned(Written::Unchanged, saved.version, saved.rule))
}
