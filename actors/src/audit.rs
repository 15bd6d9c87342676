//! The audit trail: which key changed what, and from what. An entry commits with its change.

use crate::layout;
use kupon_domain::Timestamp;
use kupon_store::record::{Json, Record, encode};
use kupon_store::{Listing, PageRequest, Store, StoreError, Transaction, trash};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};
use std::time::Duration;

const RETENTION: Duration = Duration::from_secs(3_653 * 24 * 3_600);
/// Of either side of a change, so that an entry fits in one value.
const FIELDS_BYTES_MAX: usize = 40_000;

/// The id of a key. `None` where none was at work, as for a message from Kafka.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Author(pub Option<String>);

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = AuditKind)]
pub enum Audited {
    CouponType,
    Group,
    Demand,
    Wheel,
    Recipe,
    Fatigue,
    CaptureRule,
    Webhook,
    DeliverySource,
    Key,
    Job,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = AuditAction)]
pub enum Action {
    Created,
    Changed,
    Deleted,
}

/// Each side has only the fields that differ.
#[derive(Clone, Serialize, Deserialize)]
pub struct Revision {
    pub kind: Audited,
    pub id: String,
    pub action: Action,
    pub before: Json<Map<String, Value>>,
    pub after: Json<Map<String, Value>>,
}

#[derive(Serialize, Deserialize)]
pub struct AuditEntry {
    pub at: Timestamp,
    pub author: Author,
    pub revision: Revision,
}

impl Record for AuditEntry {}

fn fields_of(thing: Option<impl Serialize>) -> Map<String, Value> {
    match serde_json::to_value(thing) {
        Ok(Value::Object(fields)) => fields.into_iter().filter(|(_, value)| !value.is_null()).collect(),
        _ => Map::new(),
    }
}

/// The largest fields give way to their digests.
fn shortened(mut fields: Map<String, Value>) -> Json<Map<String, Value>> {
    let mut texts = Vec::from_iter(fields.values_mut().map(|value| (value.to_string(), value)));
    let mut bytes: usize = texts.iter().map(|(text, _)| text.len()).sum();
    texts.sort_by_key(|(text, _)| text.len());
    while let Some((text, value)) = texts.pop().filter(|_| bytes > FIELDS_BYTES_MAX) {
        *value = format!("{} bytes of JSON with the SHA-256 {}", text.len(), hex::encode(Sha256::digest(&text))).into();
        bytes -= text.len();
    }
    Json(fields)
}

impl Revision {
    pub fn new<T: Serialize>(kind: Audited, id: impl ToString, before: Option<T>, after: Option<T>) -> Self {
        let action = match (&before, &after) {
            (None, _) => Action::Created,
            (_, None) => Action::Deleted,
            _ => Action::Changed,
        };
        let (mut before, mut after) = (fields_of(before), fields_of(after));
        before.retain(|name, was| after.get(name) != Some(was) || after.remove(name).is_none());
        Self { kind, id: id.to_string(), action, before: shortened(before), after: shortened(after) }
    }

    /// Call in the transaction that makes the change.
    pub fn record(self, transaction: &Transaction, author: &Author, at: Timestamp) {
        trash::mark(transaction, at.plus(RETENTION).millis(), &layout::audit_entry(at));
        transaction
            .append(&layout::audit_entry(at), encode(&AuditEntry { at, author: author.clone(), revision: self }));
    }
}

/// Newest first.
pub async fn trail(
    store: &Store,
    page: &PageRequest,
    keep: impl Fn(&AuditEntry) -> bool,
) -> Result<Listing<AuditEntry>, StoreError> {
    store.list(layout::audit_trail(), page, keep).await
}
