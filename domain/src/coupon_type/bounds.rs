//! The bounds on a type's texts and counts.

use super::conditions::condition_lists;
use super::{TypeSpec, line_filter};
use crate::Invalid;
use crate::limits::{TYPE_LISTED_IDS_MAX, WALLET_LIVE_COUPONS_MAX};

const NAME_CHARS_MAX: usize = 500;
const TEXT_CHARS_MAX: usize = 10_000;

pub(super) fn check_texts(spec: &TypeSpec) -> Result<(), Invalid> {
    if spec.name.trim().is_empty() || spec.name.chars().count() > NAME_CHARS_MAX {
        return Err(Invalid::value("name", format!("must have 1 to {NAME_CHARS_MAX} characters")));
    }
    for (field, text) in [("description", &spec.description), ("image_url", &spec.image_url)] {
        if text.as_ref().is_some_and(|text| text.chars().count() > TEXT_CHARS_MAX) {
            return Err(Invalid::value(field, format!("the limit is {TEXT_CHARS_MAX} characters")));
        }
    }
    // Shops put it in their pages, where another scheme could run a seller's script.
    if spec.image_url.as_ref().is_some_and(|url| !url.starts_with("https://") && !url.starts_with("http://")) {
        return Err(Invalid::value("image_url", "must start with https:// or http://"));
    }
    Ok(())
}

pub(super) fn check_counts(spec: &TypeSpec) -> Result<(), Invalid> {
    if spec.per_user.is_some_and(|count| !(1..=WALLET_LIVE_COUPONS_MAX).contains(&(count as usize))) {
        return Err(Invalid::value("per_user", format!("must be from 1 to {WALLET_LIVE_COUPONS_MAX}")));
    }
    if spec.valid_for_hours == Some(0) {
        return Err(Invalid::value("valid_for_hours", "must be at least 1"));
    }
    let listed = line_filter::listed_ids(&spec.include)
        + line_filter::listed_ids(&spec.exclude)
        + condition_lists(spec).map(Vec::len).sum::<usize>();
    let field = if spec.include.is_some() { "include" } else { "exclude" };
    Invalid::check_count(field, listed, TYPE_LISTED_IDS_MAX, "listed ids a type, in all its lists together")
}
