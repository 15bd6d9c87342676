//! Rules that find relations and events in a shop's request log.

use super::{Event, EventSpec, event::check_foreign};
use crate::relation::{RelationSpec, Tie, check_kind};
use kupon_domain::template::{Fields, Template, Unfilled, as_text};
use kupon_domain::{Id, Invalid, Timestamp, is_news, json};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::{collections::BTreeMap, time::Duration};
use url::Url;
use utoipa::ToSchema;

const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];
const ANY: &str = "*";

/// Its texts take the line's fields, `{params.NAME}`, and the places of `path`.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "a capture rule object")]
#[schema(as = CaptureRuleRequest)]
pub struct CaptureRule {
    /// If given, it repeats the id in the path.
    #[serde(skip_serializing)]
    pub id: Option<Id>,
    /// Any unless given.
    #[serde(skip_serializing_if = "Option::is_none")]
    method: Option<String>,
    /// Such as `/products/{product}/like`. A place, or `*`, stands for one part.
    path: String,
    /// Parameters that must have these values. `*` is any value.
    #[serde(skip_serializing_if = "Option::is_none")]
    params: Option<BTreeMap<String, String>>,
    /// 200 to 299 unless given.
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Vec<u16>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    relation: Option<CapturedRelation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    event: Option<CapturedEvent>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with user_id, kind and target")]
pub struct CapturedRelation {
    user_id: Template,
    kind: Id,
    target: Template,
    #[serde(skip_serializing_if = "Option::is_none")]
    expires_after_seconds: Option<u32>,
    /// Deletes the relation instead.
    #[serde(skip_serializing_if = "Option::is_none")]
    remove: Option<bool>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with kind and target")]
pub struct CapturedEvent {
    kind: Id,
    target: Template,
    #[serde(skip_serializing_if = "Option::is_none")]
    sender: Option<Template>,
    /// A field that the line cannot fill is left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<BTreeMap<String, Template>>,
}

/// One line of the log.
pub struct Request {
    method: String,
    parts: Vec<String>,
    status: u16,
    at: Option<Timestamp>,
    /// With those of the query among `params`.
    fields: Fields,
}

/// A relation to remove is one that expires at once, so that an older line cannot remove a newer relation.
pub type Captured = (Option<(Tie, RelationSpec)>, Option<Event>);

fn parts(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').filter(|part| !part.is_empty())
}

fn place(part: &str) -> Option<&str> {
    part.strip_prefix('{')?.strip_suffix('}').filter(|name| !name.is_empty() && !name.contains(['{', '}', '|']))
}

impl Request {
    pub fn parse(line: &[u8], now: Timestamp) -> Result<Self, Invalid> {
        let mut fields: Fields = json::parse(line)?;
        let text = |name: &str| fields.get(name).and_then(|value| as_text(name, value).ok());
        let required = |name| text(name).ok_or_else(|| Invalid::value(name, "the line has none"));
        let (method, path) = (required("method")?, required("path")?);
        let status = required("status")?.parse().map_err(|_| Invalid::value("status", "is no HTTP status"))?;
        let at = text("at").map(|at| at.parse::<Timestamp>().map_err(|it| Invalid::value("at", it))).transpose()?;
        at.map_or(Ok(()), |at| at.check_past("at", now))?;
        let url = Url::parse(&if path.starts_with('/') { format!("http://shop{path}") } else { path });
        let no_url = || Invalid::value("path", "must start with /, or be a whole URL");
        let url = url.ok().filter(Url::has_host).ok_or_else(no_url)?;
        let in_query = url.query_pairs().map(|(name, it)| (name.into_owned(), it.into()));
        let given = match fields.remove("params") {
            Some(Value::Object(given)) => given,
            None | Some(Value::Null) => Fields::new(),
            Some(_) => return Err(Invalid::value("params", "must be an object")),
        };
        fields.insert("params".into(), Value::Object(in_query.chain(given).collect()));
        let parts = parts(url.path()).map(|part| percent_decode_str(part).decode_utf8_lossy().into_owned()).collect();
        Ok(Self { method, parts, status, at, fields })
    }
}

impl CaptureRule {
    pub fn check(self) -> Result<Self, Invalid> {
        let is_bad_part = |part: &str| part.contains(['{', '}', '*']) && part != ANY && place(part).is_none();
        let (field, problem) = match () {
            () if self.method.as_ref().is_some_and(|it| !METHODS.contains(&&*it.to_ascii_uppercase())) => {
                ("method", format!("is none of {}", METHODS.join(", ")))
            }
            () if !self.path.starts_with('/') || self.path.contains('?') => {
                ("path", "must start with /, and leave the query to params".into())
            }
            () if parts(&self.path).any(is_bad_part) => ("path", "a {place} or * must be a whole part".into()),
            () if parts(&self.path).any(|part| part.starts_with(':')) => {
                ("path", "write a place as {name}, and a plain colon as %3A".into())
            }
            () if self
                .status
                .as_ref()
                .is_some_and(|all| all.is_empty() || all.iter().any(|it| !(100..600).contains(it))) =>
            {
                ("status", "needs one or more from 100 to 599".into())
            }
            () if self.relation.is_none() && self.event.is_none() => ("relation", "give it, or event, or both".into()),
            () if self.relation.as_ref().is_some_and(|it| it.user_id.fields().next().is_none()) => {
                ("relation.user_id", "names no field; write one in braces, such as {user_id}".into())
            }
            () => {
                self.relation.as_ref().map_or(Ok(()), |relation| check_kind("relation.kind", &relation.kind))?;
                self.event.as_ref().map_or(Ok(()), |event| check_foreign("event.kind", &event.kind))?;
                return Ok(self);
            }
        };
        Err(Invalid::value(field, problem))
    }

    pub fn matches(&self, request: &Request) -> bool {
        let has_param = |(name, wanted): (&String, &String)| {
            let value = request.fields["params"].get(name).and_then(|value| as_text(name, value).ok());
            value.is_some_and(|value| wanted == ANY || value == *wanted)
        };
        let fits = |(own, part): (&str, &String)| {
            own == ANY || place(own).is_some() || percent_decode_str(own).eq(part.bytes())
        };
        self.method.as_ref().is_none_or(|method| method.eq_ignore_ascii_case(&request.method))
            && self.status.as_ref().map_or((200..300).contains(&request.status), |all| all.contains(&request.status))
            && parts(&self.path).count() == request.parts.len()
            && parts(&self.path).zip(&request.parts).all(fits)
            && self.params.iter().flatten().all(has_param)
    }

    /// For a request that it `matches`. The same rule and line always give the same event id.
    pub fn capture(&self, id: &Id, request: &Request, now: Timestamp) -> Result<Captured, Invalid> {
        let mut fields = request.fields.clone();
        let places = parts(&self.path).zip(&request.parts).filter_map(|(own, part)| Some((place(own)?, part)));
        fields.extend(places.map(|(name, part)| (name.to_owned(), part.clone().into())));
        let id_from = |field: &str, template: &Template| {
            let text = template.fill(&fields).map_err(|unfilled| Invalid::value(field, unfilled))?;
            match () {
                () if text == "-" => Err(Invalid::value(field, "is \"-\", which a log writes for none")),
                // Different ids would become one.
                () if text.contains(char::REPLACEMENT_CHARACTER) => Err(Invalid::value(field, "is not in UTF-8")),
                () => text.parse::<Id>().map_err(|problem| Invalid::value(field, problem)),
            }
        };
        let relation = self.relation.as_ref().map(|made| {
            let (user, target) =
                (id_from("relation.user_id", &made.user_id)?, id_from("relation.target", &made.target)?);
            let seconds = if made.remove == Some(true) { Some(0) } else { made.expires_after_seconds };
            let since = request.at.map_or(now, |at| at.min(now));
            let expires_at = seconds.map(|seconds| since.plus(Duration::from_secs(seconds.into())));
            let spec = RelationSpec { at: request.at, expires_at, data: None };
            Ok::<_, Invalid>((Tie { user, kind: made.kind.clone(), target }, spec))
        });
        let event = self.event.as_ref().filter(|_| request.at.is_none_or(|at| is_news(at, now))).map(|made| {
            let values = made.data.iter().flatten().filter_map(|(name, template)| match template.value(&fields) {
                Err(Unfilled::Missing(_)) => None,
                value => Some(value.map(|it| (name.clone(), it)).map_err(|it| Invalid::value("event.data", it))),
            });
            let spec = EventSpec {
                id: None,
                kind: made.kind.clone(),
                target: id_from("event.target", &made.target)?,
                sender: made.sender.as_ref().map(|sender| id_from("event.sender", sender)).transpose()?,
                data: Some(values.collect::<Result<_, _>>()?),
            };
            spec.check(Id::derived("log_", &(id, &request.fields)), now)
        });
        Ok((relation.transpose()?, event.transpose()?))
    }
}
