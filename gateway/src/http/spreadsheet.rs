//! Replies as CSV that a spreadsheet opens as data, whatever the ids in it.

use axum::body::Body;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::{Stream, StreamExt, stream};
use kupon_actors::Error;
use serde::{Deserialize, Serialize, Serializer};

/// Without it Excel takes the file for its locale's own encoding.
const BYTE_ORDER_MARK: &str = "\u{FEFF}";
const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

#[derive(Clone, Copy, PartialEq, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    Json,
    Csv,
}

pub fn is_wanted(format: Option<Format>, headers: &HeaderMap) -> bool {
    let accepted = headers.get(header::ACCEPT).and_then(|value| value.to_str().ok()).unwrap_or_default();
    format.map_or(accepted.trim().to_ascii_lowercase().starts_with("text/csv"), |format| format == Format::Csv)
}

/// A client's text. What could start a formula gets an apostrophe before it.
pub struct Text<'a>(pub &'a str);

impl Serialize for Text<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        // Where a semicolon separates cells, what follows one starts a cell.
        let parts = self.0.split_inclusive(';').flat_map(|part| {
            let is_formula =
                part.trim_start_matches(|it: char| it.is_whitespace() || it == '"').starts_with(FORMULA_STARTS);
            [if is_formula { "'" } else { "" }, part]
        });
        to.serialize_str(&parts.collect::<String>())
    }
}

pub fn rows(rows: impl IntoIterator<Item = impl Serialize>) -> Bytes {
    let mut writer =
        csv::WriterBuilder::new().has_headers(false).terminator(csv::Terminator::CRLF).from_writer(Vec::new());
    rows.into_iter().for_each(|row| writer.serialize(row).expect("a flat row can be written to memory"));
    writer.into_inner().unwrap_or_default().into()
}

/// If `parts` fail, the reply breaks off, so that nobody takes it for whole.
pub fn reply(name: &str, columns: &str, parts: impl Stream<Item = Result<Bytes, Error>> + Send + 'static) -> Response {
    let headers = [
        (header::CONTENT_TYPE, "text/csv; charset=utf-8".into()),
        (header::CONTENT_DISPOSITION, format!("attachment; filename=\"{name}.csv\"")),
    ];
    let head = stream::iter([Ok(format!("{BYTE_ORDER_MARK}{columns}\r\n").into())]);
    (headers, Body::from_stream(head.chain(parts))).into_response()
}
