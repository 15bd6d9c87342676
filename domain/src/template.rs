//! Text with places for the fields of a JSON object: `Now {price_text}`, `{parcel.id}`, `{name|a favourite}`.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// From here on a JSON number may have lost digits on its way in.
const EXACT_FLOAT_MAX: f64 = 9_007_199_254_740_992.0;

/// Past the limit of every place that a text can go to.
const TEXT_BYTES_AIM: usize = 64 << 10;

pub type Fields = Map<String, Value>;

/// `{field}` takes a field's value, `{field|text}` has a fallback, and `{{` and `}}` are plain braces.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Template {
    text: String,
    parts: Vec<Part>,
}

impl utoipa::ToSchema for Template {}

impl utoipa::PartialSchema for Template {
    fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
        String::schema()
    }
}

#[derive(Debug, Clone, PartialEq)]
enum Part {
    Text(String),
    Field { name: String, fallback: Option<String> },
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Unfilled {
    #[error("there is no value for {{{0}}}")]
    Missing(String),
    #[error("{{{0}}} is an object, or a list of them, and no text")]
    NotText(String),
    #[error("{{{0}}} is too long a number to keep its digits; send it as a string")]
    Inexact(String),
}

/// A dot leads into an object or a list, unless a field has the whole name. `null` is absent.
pub fn lookup<'a>(fields: &'a Fields, name: &str) -> Option<&'a Value> {
    let nested = || {
        let mut steps = name.split('.');
        let first = fields.get(steps.next()?)?;
        steps.try_fold(first, |value, step| value.get(step).or_else(|| value.get(step.parse::<usize>().ok()?)))
    };
    fields.get(name).or_else(nested).filter(|value| !value.is_null())
}

/// A list reads as its items with commas.
pub fn as_text(name: &str, value: &Value) -> Result<String, Unfilled> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Number(number) => match number.as_f64().filter(|_| number.is_f64()) {
            Some(float) if float.abs() >= EXACT_FLOAT_MAX => Err(Unfilled::Inexact(name.into())),
            Some(float) => Ok(float.to_string()),
            None => Ok(number.to_string()),
        },
        Value::Bool(flag) => Ok(flag.to_string()),
        Value::Array(items) => Ok(items.iter().map(|it| as_text(name, it)).collect::<Result<Vec<_>, _>>()?.join(", ")),
        Value::Object(_) | Value::Null => Err(Unfilled::NotText(name.into())),
    }
}

impl Template {
    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn fields(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().filter_map(|part| if let Part::Field { name, .. } = part { Some(&**name) } else { None })
    }

    /// A value is put in as it is: braces in it stay braces.
    pub fn fill(&self, fields: &Fields) -> Result<String, Unfilled> {
        self.fill_up_to(fields, TEXT_BYTES_AIM)
    }

    /// Stops at the first part that takes it past `bytes`.
    pub fn fill_up_to(&self, fields: &Fields, bytes: usize) -> Result<String, Unfilled> {
        let mut filled = String::new();
        for part in &self.parts {
            if filled.len() > bytes {
                break;
            }
            match part {
                Part::Text(text) => filled.push_str(text),
                Part::Field { name, fallback } => {
                    let value = lookup(fields, name).map(|value| as_text(name, value)).transpose()?;
                    let value = value.filter(|value| !value.is_empty() || fallback.is_none()).or(fallback.clone());
                    filled.push_str(&value.ok_or_else(|| Unfilled::Missing(name.clone()))?);
                }
            }
        }
        Ok(filled)
    }

    /// As `fill`, but a lone field keeps its JSON type.
    pub fn value(&self, fields: &Fields) -> Result<Value, Unfilled> {
        match &self.parts[..] {
            [Part::Field { name, fallback: None }] => {
                lookup(fields, name).cloned().ok_or_else(|| Unfilled::Missing(name.clone()))
            }
            _ => self.fill(fields).map(Value::String),
        }
    }
}

impl TryFrom<String> for Template {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (mut parts, mut rest) = (Vec::new(), text.as_str());
        while let Some(at) = rest.find(['{', '}']) {
            parts.extend((at > 0).then(|| Part::Text(rest[..at].into())));
            let (brace, after) = rest[at..].split_at(1);
            if let Some(after) = after.strip_prefix(brace) {
                parts.push(Part::Text(brace.into()));
                rest = after;
                continue;
            }
            let unpaired =
                || format!("a {brace} has no partner; write {{field}}, or {brace}{brace} for the sign itself");
            let field = after.split_once('}').filter(|(inner, _)| brace == "{" && !inner.contains('{'));
            let (inner, after) = field.ok_or_else(unpaired)?;
            let (name, fallback) = inner.split_once('|').map_or((inner, None), |(name, it)| (name, Some(it.into())));
            if name.trim().is_empty() {
                return Err("{} names no field".into());
            }
            parts.push(Part::Field { name: name.trim().into(), fallback });
            rest = after;
        }
        parts.extend((!rest.is_empty()).then(|| Part::Text(rest.into())));
        Ok(Self { text, parts })
    }
}

impl From<Template> for String {
    fn from(template: Template) -> Self {
        template.text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_are_filled_once_and_plain_braces_stay() {
        let data = r#"{"name": "{price}", "price": 12.5, "a": {"b": [7]}, "x.y": true, "no": null, "whole": 3.0,
            "long": 9400111899223197428490}"#;
        let fill = |text: &str| Template::try_from(text.to_owned()).unwrap().fill(&serde_json::from_str(data).unwrap());
        assert_eq!(fill("{name} at { price }, {{ş}}").unwrap(), "{price} at 12.5, {ş}");
        assert_eq!(fill("{a.b.0} {a.b} {x.y} {whole} {no|none}{gone|}").unwrap(), "7 7 true 3 none");
        assert_eq!(fill("{no}"), Err(Unfilled::Missing("no".into())));
        assert_eq!(fill("{a}"), Err(Unfilled::NotText("a".into())));
        assert_eq!(fill("{long}"), Err(Unfilled::Inexact("long".into())));
        for bad in ["{", "a}", "{}", "{a{b}}", "{name"] {
            assert!(Template::try_from(bad.to_owned()).is_err(), "{bad}");
        }
    }
}
