//! Reads JSON into a contract type, naming the field at fault.

mod by_name;

use crate::Invalid;
use by_name::ByName;
use serde::{Serialize, de::DeserializeOwned};

/// Errors quote the input, which can be as long as the body.
const PROBLEM_CHARS_MAX: usize = 700;
const PLAIN_WORDS: [(&str, &str); 4] = [
    // The syntax is known to be right by then, so an object for one of several choices has two keys, or none.
    ("expected value", "give exactly one key in this object"),
    ("expected u32", "expected a whole number from 0 to 4294967295"),
    ("expected u64", "expected a whole number from 0 up"),
    ("expected f64", "expected a number"),
];

/// A field of a reply that a request may carry and that is ignored, so that what a `GET` gives can be `PUT`.
#[derive(Debug, Default, serde::Deserialize, utoipa::ToSchema)]
#[schema(value_type = Value)]
pub struct ReadOnly(serde::de::IgnoredAny);

pub fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Invalid> {
    // Checked as a whole, which is quicker than string by string.
    let text = str::from_utf8(bytes).map_err(|_| Invalid::unreadable("not valid JSON: the text is not UTF-8"))?;
    let mut reader = serde_json::Deserializer::from_str(text);
    let parsed = T::deserialize(ByName(&mut reader)).and_then(|value| reader.end().map(|()| value));
    // Tracking the path costs an allocation a field, so only a failure pays for it.
    parsed.map_err(|error| explain::<T>(bytes, error))
}

fn explain<T: DeserializeOwned>(bytes: &[u8], error: serde_json::Error) -> Invalid {
    if let Err(syntax) = serde_json::from_slice::<serde::de::IgnoredAny>(bytes) {
        return Invalid::unreadable(format!("not valid JSON: {syntax}"));
    }
    let mut reader = serde_json::Deserializer::from_slice(bytes);
    let field = match serde_path_to_error::deserialize::<_, T>(ByName(&mut reader)) {
        Err(traced) if traced.path().iter().len() > 0 => traced.path().to_string(),
        _ => String::new(),
    };
    let message = error.to_string();
    let place = format!(" at line {} column {}", error.line(), error.column());
    Invalid::value(shorten(&field), shorten(&in_plain_words(message.strip_suffix(&place).unwrap_or(&message))))
}

fn in_plain_words(message: &str) -> String {
    let reword = |(rust, plain): &(&str, &str)| Some(format!("{}{plain}", message.strip_suffix(rust)?));
    PLAIN_WORDS.iter().find_map(reword).unwrap_or_else(|| message.into())
}

fn shorten(text: &str) -> String {
    text.chars().take(PROBLEM_CHARS_MAX).collect()
}

/// `value` as JSON, unless that could not be read again: serde_json has a limit of depth, and keys of its own.
pub fn storable<T: Serialize + DeserializeOwned>(field: &str, value: &T) -> Result<Vec<u8>, Invalid> {
    let json = serde_json::to_vec(value).and_then(|json| serde_json::from_slice::<T>(&json).map(|_| json));
    json.map_err(|error| Invalid::value(field, shorten(&format!("cannot be stored: {error}"))))
}
