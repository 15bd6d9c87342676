//! Something that happened, in the shop or in the product itself.

use super::own;
use crate::limits::EVENT_DATA_BYTES_MAX;
use crate::template::Fields;
use crate::{Id, Invalid, InvalidKind, Timestamp, json};
use serde::{Deserialize, Serialize};
use std::time::Duration;

const NEWS_AGE_MAX: Duration = Duration::from_secs(3 * 24 * 3_600);

/// Older things are history, which is stored but sets nothing off.
pub fn is_news(at: Timestamp, now: Timestamp) -> bool {
    at >= now.minus(NEWS_AGE_MAX)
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
        own::check_foreign("id", &id)?;
        own::check_foreign("kind", &self.kind)?;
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
