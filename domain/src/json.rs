//! Reads JSON into a contract type, naming the field at fault.

use crate::Invalid;
use serde::de::DeserializeOwned;

/// Errors quote the input, which can be as long as the body.
const PROBLEM_CHARS_MAX: usize = 700;

pub fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Invalid> {
    // Tracking the path costs an allocation a field, so only a failure pays for it.
    serde_json::from_slice(bytes).map_err(|error| explain::<T>(bytes, error))
}

fn explain<T: DeserializeOwned>(bytes: &[u8], error: serde_json::Error) -> Invalid {
    if let Err(syntax) = serde_json::from_slice::<serde::de::IgnoredAny>(bytes) {
        return Invalid::unreadable(format!("not valid JSON: {syntax}"));
    }
    if str::from_utf8(bytes).is_err() {
        return Invalid::unreadable("not valid JSON: the text is not UTF-8");
    }
    let mut reader = serde_json::Deserializer::from_slice(bytes);
    let field = match serde_path_to_error::deserialize::<_, T>(&mut reader) {
        Err(traced) if traced.path().iter().len() > 0 => traced.path().to_string(),
        _ => String::new(),
    };
    let message = error.to_string();
    let place = format!(" at line {} column {}", error.line(), error.column());
    Invalid::value(shorten(&field), shorten(message.strip_suffix(&place).unwrap_or(&message)))
}

fn shorten(text: &str) -> String {
    text.chars().take(PROBLEM_CHARS_MAX).collect()
}
