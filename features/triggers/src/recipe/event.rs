//! Something that happened, in the shop or in the product itself.

use kupon_domain::{Id, Invalid, InvalidKind, Timestamp, json, limits::EVENT_DATA_BYTES_MAX, template::Fields};
use serde::{Deserialize, Serialize};

/// Starts the kind of each of the product's own events.
pub(super) const PREFIX: &str = "kupon.";
/// Starts their ids. A webhook's id must have no full stop.
pub(super) const ID_PREFIX: &str = "kupon_";

/// Refuses a name from outside that could pass for the product's own.
pub(super) fn check_foreign(field: &str, name: &str) -> Result<(), Invalid> {
    match [PREFIX, ID_PREFIX].into_iter().find(|prefix| name.starts_with(prefix)) {
        Some(prefix) => Err(Invalid::value(field, format!("{prefix:?} starts only the product's own; choose another"))),
        None => Ok(()),
    }
}

#[derive(Debug, Clone, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields, expecting = "an event object")]
#[schema(as = EventRequest)]
pub struct EventSpec {
    /// If given, it repeats the id in the path.
    pub id: Option<Id>,
    pub kind: Id,
    /// Those related to it are the audience.
    pub target: Id,
    /// Whom the sender's fatigue cap counts the push against.
    pub sender: Option<Id>,
    #[schema(value_type = Option<Object>)]
    pub data: Option<Fields>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Event {
    pub id: Id,
    pub kind: Id,
    pub target: Id,
    pub sender: Option<Id>,
    pub at: Timestamp,
    #[schema(value_type = Object)]
    pub data: Fields,
}

impl EventSpec {
    pub fn check(self, id: Id, now: Timestamp) -> Result<Event, Invalid> {
        Invalid::check_same_id(self.id.as_ref(), &id)?;
        check_foreign("id", &id)?;
        check_foreign("kind", &self.kind)?;
        // In a list, since the event holds it one level down.
        let data = [self.data.unwrap_or_default()];
        if json::storable("data", &data)?.len() > EVENT_DATA_BYTES_MAX + "[]".len() {
            let problem = format!("the limit is {EVENT_DATA_BYTES_MAX} bytes of JSON");
            return Err(Invalid { kind: InvalidKind::TooLarge, ..Invalid::value("data", problem) });
        }
        let [data] = data;
        Ok(Event { id, kind: self.kind, target: self.target, sender: self.sender, at: now, data })
    }
}

impl Event {
    pub fn repeats(&self, earlier: &Self) -> bool {
        (&self.kind, &self.target, &self.sender, &self.data)
            == (&earlier.kind, &earlier.target, &earlier.sender, &earlier.data)
    }

    /// About what it takes to store.
    pub fn bytes(&self) -> usize {
        serde_json::to_vec(self).map_or(0, |json| json.len())
    }
}
