//! A user's tie to something: a seller followed, a product favoured or viewed, or any other kind.

use kupon_domain::{Id, Invalid, InvalidKind, Timestamp, limits::RELATION_DATA_BYTES_MAX};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub const FOLLOW: &str = "follow";
pub const FAVORITE: &str = "favorite";
const VIEW: &str = "view";

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Tie {
    pub user: Id,
    pub kind: Id,
    pub target: Id,
}

#[derive(Debug, Clone, Default, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields, expecting = "a relation object")]
#[schema(as = RelationRequest)]
pub struct RelationSpec {
    /// Unless given: now for a new relation or a `view`, else as it was. An older one than is stored changes nothing.
    pub at: Option<Timestamp>,
    pub expires_at: Option<Timestamp>,
    #[schema(value_type = Option<Object>)]
    pub data: Option<Map<String, Value>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Relation {
    pub tie: Tie,
    pub at: Timestamp,
    pub expires_at: Option<Timestamp>,
    /// A JSON object.
    pub data: Option<String>,
}

/// `Follow` would be a kind of its own, which nothing reads.
pub(crate) fn check_kind(field: &str, kind: &Id) -> Result<(), Invalid> {
    let plain = kind.trim_matches(|char: char| !char.is_alphanumeric()).to_lowercase().replace("our", "or");
    if plain != **kind && [FOLLOW, FAVORITE, VIEW].contains(&plain.as_str()) {
        return Err(Invalid::value(field, format!("write {kind:?} as {plain:?}")));
    }
    Ok(())
}

impl RelationSpec {
    pub fn check(self, kind: &Id, now: Timestamp) -> Result<Self, Invalid> {
        check_kind("kind", kind)?;
        self.at.map_or(Ok(()), |at| at.check_past("at", now))?;
        if self.data_text().is_some_and(|data| data.len() > RELATION_DATA_BYTES_MAX) {
            let problem = format!("the limit is {RELATION_DATA_BYTES_MAX} bytes of JSON");
            return Err(Invalid { kind: InvalidKind::TooLarge, ..Invalid::value("data", problem) });
        }
        Ok(self)
    }

    pub fn data_text(&self) -> Option<String> {
        serde_json::to_string(self.data.as_ref()?).ok()
    }

    pub fn applied_to(&self, tie: &Tie, stored: Option<Relation>, now: Timestamp) -> Relation {
        let stored = stored.filter(|stored| stored.stands_at(now));
        let since = stored.as_ref().filter(|_| *tie.kind != *VIEW).map(|stored| stored.at);
        let at = self.at.or(since).unwrap_or(now);
        let written = || Relation { tie: tie.clone(), at, expires_at: self.expires_at, data: self.data_text() };
        stored.filter(|stored| self.at.is_some_and(|at| at < stored.at)).unwrap_or_else(written)
    }
}

impl Relation {
    pub fn stands_at(&self, now: Timestamp) -> bool {
        self.expires_at.is_none_or(|end| now < end)
    }
}
