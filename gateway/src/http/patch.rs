//! JSON merge patches (RFC 7396) on things that have a version.

use super::problem::Problem;
use kupon_actors::{Conflict, Error, Precondition};
use kupon_domain::{Invalid, json};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

const ATTEMPTS_MAX: usize = 20;

pub fn merged<T: Serialize + DeserializeOwned>(current: &T, patch: &Value) -> Result<T, Invalid> {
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

/// The version that a patch on `read` must still find: the client's, if it named one.
pub fn pinned(asked: Option<Precondition>, read: u64) -> Precondition {
    match asked {
        // An older version is refused by the write. A newer one must not match a patch made on this.
        Some(Precondition::Version(asked)) if asked <= read => Precondition::Version(asked),
        Some(Precondition::Version(_)) => Precondition::Version(0),
        _ => Precondition::Version(read),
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
