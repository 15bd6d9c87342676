//! JSON merge patches (RFC 7396) on things that have a version.

use super::problem::Problem;
use kupon_actors::{Conflict, Error, document::Precondition};
use kupon_domain::{Invalid, json};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

const ATTEMPTS_MAX: usize = 20;

/// `read_only` names the fields that a `PUT` ignores. A patch of one is refused, since it would change nothing.
pub fn merged<T: DeserializeOwned>(current: &impl Serialize, patch: &Value, read_only: &[&str]) -> Result<T, Invalid> {
    if let Some(field) = read_only.iter().find(|field| patch.get(field).is_some()) {
        return Err(Invalid::value(field, "is read-only"));
    }
    if !patch.is_object() {
        return Err(Invalid::value("", "a patch is a JSON object of the fields to change"));
    }
    let mut document = serde_json::to_value(current).map_err(Invalid::unreadable)?;
    merge(&mut document, patch);
    json::parse(document.to_string().as_bytes())
}

/// A null is kept, not removed: it reads as absent, and the parser can still refuse its name.
fn merge(document: &mut Value, patch: &Value) {
    match (document, patch) {
        (Value::Object(fields), Value::Object(changes)) => {
            changes.iter().for_each(|(name, change)| merge(fields.entry(name).or_insert(Value::Null), change));
        }
        (document, patch) => document.clone_from(patch),
    }
}

/// Runs `attempt`, a read and a write, again if another write came between and the client named no version.
pub async fn until_applied<T, F>(asked: Option<Precondition>, attempt: impl Fn() -> F) -> Result<T, Problem>
where
    F: Future<Output = Result<Result<T, Error>, Problem>>,
{
    for _ in 0..ATTEMPTS_MAX {
        match attempt().await? {
            Err(Error::Conflict(Conflict::Version, _)) if !matches!(asked, Some(Precondition::Version(_))) => {}
            outcome => return Ok(outcome?),
        }
    }
    Err(Error::Overloaded("changes to the same thing".into()).into())
}
