//! Products, purchases, and the decayed score by which products rank.

mod product;
mod purchase;
mod score;

pub use product::{Product, ProductSpec};
pub use purchase::Purchase;
pub use score::{HalfLife, Magnitude, Moment, Score};

use crate::limits::PRODUCT_LABELS_MAX;
use crate::{Id, Invalid};

/// Categories or tags, each once and in the order given.
fn check_labels(field: &str, labels: Option<Vec<Id>>) -> Result<Vec<Id>, Invalid> {
    let labels = labels.unwrap_or_default();
    Invalid::check_count(field, labels.len(), PRODUCT_LABELS_MAX, "a product")?;
    Ok(distinct_labels(&labels))
}

/// The first of `labels`, each once, as far as a product may have them.
pub fn distinct_labels(labels: &[Id]) -> Vec<Id> {
    let labels =
        labels.iter().enumerate().take(PRODUCT_LABELS_MAX).filter(|&(at, label)| !labels[..at].contains(label));
    labels.map(|(_, label)| label.clone()).collect()
}
