//! Ids in the path, the query, and the headers that a write may carry.

use super::problem::Problem;
use axum::extract::{FromRequestParts, RawPathParams};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use kupon_actors::document::{Edit, Precondition, Written};
use kupon_actors::{audit::Author, terms::Role};
use kupon_domain::{Id, Invalid};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

/// The route's path parameters, in order.
pub struct Ids<const N: usize>(pub [Id; N]);

impl<S: Send + Sync, const N: usize> FromRequestParts<S> for Ids<N> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let parameters = RawPathParams::from_request_parts(parts, state).await.map_err(Invalid::unreadable)?;
        let ids = parameters.iter().map(|(name, text)| text.parse().map_err(|problem| Invalid::value(name, problem)));
        Ok(Self(ids.collect::<Result<Vec<Id>, _>>()?.try_into().expect("a handler takes as many ids as its path has")))
    }
}

pub struct Query<T>(pub T);

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let pairs = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        let parsed = serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(pairs));
        let explain = |error: serde_path_to_error::Error<serde_urlencoded::de::Error>| {
            let field = error.path().iter().next().map(ToString::to_string).unwrap_or_default();
            let number = "expected a whole number from 0 up, and money in minor units";
            Invalid::value(
                field,
                format!("in the query, {}", error.inner()).replace("invalid digit found in string", number),
            )
        };
        Ok(Self(parsed.map_err(explain)?))
    }
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "nothing")]
pub struct Nothing {}

/// An instant in a query, where an offset's unescaped `+` arrives as a space.
#[derive(Clone, Copy, Deserialize, utoipa::ToSchema)]
#[serde(try_from = "String")]
#[schema(value_type = String, format = DateTime)]
pub struct QueryInstant(pub kupon_domain::Timestamp);

impl TryFrom<String> for QueryInstant {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.split_once('T') {
            Some((date, time)) => format!("{date}T{}", time.replace(' ', "+")).parse().map(Self),
            None => text.parse().map(Self),
        }
    }
}

/// `None` without an `If-Match`.
fn precondition(headers: &HeaderMap) -> Result<Option<Precondition>, Invalid> {
    let Some(value) = headers.get(header::IF_MATCH) else {
        return Ok(None);
    };
    // A proxy that compresses marks the tag as weak.
    match value.to_str().unwrap_or_default().trim_start_matches("W/").trim_matches('"') {
        "*" => Ok(Some(Precondition::AnyVersion)),
        version => match version.parse() {
            Ok(version) => Ok(Some(Precondition::Version(version))),
            Err(_) => Err(Invalid::value("If-Match", "give the ETag of a reply, such as \"3\"")),
        },
    }
}

/// The key that changes a document, and the version that it names.
pub struct Editor {
    pub role: Role,
    pub author: Author,
    pub asked: Option<Precondition>,
}

impl<S: Sync> FromRequestParts<S> for Editor {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let (role, author) =
            parts.extensions.remove().zip(parts.extensions.remove()).expect("the guard has admitted a key");
        Ok(Self { role, author, asked: precondition(&parts.headers)? })
    }
}

impl Editor {
    /// `default` holds without an `If-Match`.
    pub fn edit_or(&self, default: Precondition) -> Edit {
        Edit {
            precondition: self.asked.unwrap_or(default),
            by_seller: self.role.seller().cloned(),
            author: self.author.clone(),
        }
    }

    /// For a document that a `PUT` without an `If-Match` replaces.
    pub fn edit(&self) -> Edit {
        self.edit_or(Precondition::Unconditional)
    }

    /// For a patch that was made on the version `read`. The write must still find that, or the one that the client named.
    pub fn edit_on(&self, read: u64) -> Edit {
        let version = match self.asked {
            // An older version is refused by the write. A newer one must not match a patch made on this.
            Some(Precondition::Version(asked)) => {
                if asked <= read {
                    asked
                } else {
                    0
                }
            }
            _ => read,
        };
        Edit { precondition: Precondition::Version(version), ..self.edit() }
    }
}

pub fn idempotency_key(headers: &HeaderMap) -> Result<Option<&[u8]>, Invalid> {
    match headers.get("idempotency-key").map(|key| key.as_bytes()) {
        Some([]) => Err(Invalid::value("Idempotency-Key", "is empty; give each request its own")),
        key => Ok(key),
    }
}

pub fn put_status(is_new: bool) -> StatusCode {
    if is_new { StatusCode::CREATED } else { StatusCode::OK }
}

pub fn versioned(written: Written, version: u64, body: impl Serialize) -> Response {
    (put_status(written == Written::Created), [(header::ETAG, format!("\"{version}\""))], axum::Json(body))
        .into_response()
}
