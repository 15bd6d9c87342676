use super::Result;
use crate::http::input::{Query, QueryInstant};
use crate::http::paging::{self, Page};
use crate::{http::problem::Problem, wiring::App};
use axum::{Extension, Json, extract::State};
use kupon_actors::audit::{Action, AuditEntry, Audited};
use kupon_actors::terms::Role;
use kupon_domain::{Id, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::{IntoParams, ToSchema};

/// A `crm` key cannot read these things, so it does not see their changes.
const ADMIN_ONLY: [Audited; 3] = [Audited::Key, Audited::Webhook, Audited::DeliverySource];

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct AuditQuery {
    kind: Option<Audited>,
    /// Of the thing that changed.
    id: Option<Id>,
    /// The id of the key that changed it.
    key: Option<Id>,
    /// Inclusive.
    from: Option<QueryInstant>,
    /// Exclusive.
    to: Option<QueryInstant>,
    limit: Option<usize>,
    cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = AuditEntry)]
pub struct AuditReply {
    at: Timestamp,
    /// The id of the key. Null where none was at work, as for a message from Kafka.
    key: Option<String>,
    key_name: Option<String>,
    role: Option<&'static str>,
    kind: Audited,
    id: String,
    action: Action,
    /// This and the next have the fields that differ.
    #[schema(value_type = Object)]
    before: Map<String, Value>,
    #[schema(value_type = Object)]
    after: Map<String, Value>,
}

/// Which key changed what, newest first. A filtered page may be short, even empty, before the last.
#[utoipa::path(
    get, path = "/v1/audit", tag = "finance", params(AuditQuery),
    responses((status = 200, description = "A page of changes", body = Page<AuditReply>)),
)]
pub async fn list_audit_trail(
    State(app): State<App>,
    Extension(role): Extension<Role>,
    Query(query): Query<AuditQuery>,
) -> Result<Json<Page<AuditReply>>> {
    if role != Role::Admin && query.kind.is_some_and(|kind| ADMIN_ONLY.contains(&kind)) {
        return Err(Problem::forbidden("kind: only an admin key reads these changes"));
    }
    let keep = |AuditEntry { at, author, revision }: &AuditEntry| {
        (role == Role::Admin || !ADMIN_ONLY.contains(&revision.kind))
            && query.kind.is_none_or(|kind| kind == revision.kind)
            && query.id.as_deref().is_none_or(|id| id == revision.id)
            && (query.key.is_none() || query.key.as_deref() == author.0.as_deref())
            && query.from.is_none_or(|from| from.0 <= *at)
            && query.to.is_none_or(|to| *at < to.0)
    };
    let listing =
        kupon_actors::audit::trail(&app.store, &paging::request(query.limit, query.cursor.as_deref())?, keep).await?;
    let ids = Vec::from_iter(listing.items.iter().map(|entry| entry.author.0.as_deref().unwrap_or_default()));
    let mut keys = app.keys.by_id(&ids).await?.into_iter();
    let replies = listing.map(|AuditEntry { at, author, revision }| {
        let key = keys.next().flatten();
        AuditReply {
            at,
            role: author.0.as_ref().map(|_| key.as_ref().map_or(&Role::Admin, |key| &key.role).name()),
            key: author.0,
            key_name: key.and_then(|key| key.name),
            kind: revision.kind,
            id: revision.id,
            action: revision.action,
            before: revision.before.0,
            after: revision.after.0,
        }
    });
    Ok(Json(replies.into()))
}
