//! `limit` and `cursor` in, `items` and `next` out.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use kupon_domain::Invalid;
use kupon_store::{Listing, PageRequest};
use serde::Serialize;

const LIMIT_DEFAULT: usize = 100;
const LIMIT_MAX: usize = 1_000;
const CURSOR_BYTES_MAX: usize = 512;

#[derive(Serialize, utoipa::ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// The `cursor` of the next page, or null after the last.
    pub next: Option<String>,
}

impl<T> From<Listing<T>> for Page<T> {
    fn from(listing: Listing<T>) -> Self {
        Self { items: listing.items, next: listing.next.as_deref().map(write_cursor) }
    }
}

pub fn write_cursor(cursor: &[u8]) -> String {
    URL_SAFE_NO_PAD.encode(cursor)
}

/// The query of a list that has no filters.
#[derive(serde::Deserialize, utoipa::IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct PageQuery {
    pub limit: Option<usize>,
    pub cursor: Option<String>,
}

pub fn request(limit: Option<usize>, cursor: Option<&str>) -> Result<PageRequest, Invalid> {
    let limit = limit.unwrap_or(LIMIT_DEFAULT);
    if !(1..=LIMIT_MAX).contains(&limit) {
        return Err(Invalid::value("limit", format!("must be from 1 to {LIMIT_MAX}")));
    }
    let decode = |cursor| {
        URL_SAFE_NO_PAD.decode(cursor).ok().filter(|bytes| bytes.len() <= CURSOR_BYTES_MAX).ok_or_else(Invalid::cursor)
    };
    Ok(PageRequest { limit, cursor: cursor.filter(|cursor| !cursor.is_empty()).map(decode).transpose()? })
}
