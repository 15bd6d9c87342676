//! Which lines of an order count as purchases, and what is kept of each.

use super::{Order, OrderStatus};
use crate::basket::{Line, LineKind};
use crate::{id::Id, limits::PRODUCT_LABELS_MAX};
use serde::{Deserialize, Serialize};

/// So that a product filed under many cannot multiply what is written.
const CATEGORIES_PER_SIGNAL_MAX: usize = 8;

/// What a purchase or a favourite shows an interest in.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Goods {
    pub seller: Option<Id>,
    pub brand: Option<Id>,
    pub categories: Vec<Id>,
}

impl Goods {
    pub fn new(seller: Option<&Id>, brand: Option<&Id>, categories: &[Id]) -> Self {
        // Lists run from the top level down, and the last say most about the buyer.
        let categories = categories[categories.len().saturating_sub(CATEGORIES_PER_SIGNAL_MAX)..].to_vec();
        Self { seller: seller.cloned(), brand: brand.cloned(), categories }
    }

    /// Takes what it lacks from `other`.
    pub fn or(self, other: Option<&Self>) -> Self {
        let Some(other) = other.cloned() else { return self };
        let categories = if self.categories.is_empty() { other.categories } else { self.categories };
        Self { seller: self.seller.or(other.seller), brand: self.brand.or(other.brand), categories }
    }
}

/// The first of `labels`, each once, as far as a product may have them.
pub fn distinct_labels(labels: &[Id]) -> Vec<Id> {
    let labels =
        labels.iter().enumerate().take(PRODUCT_LABELS_MAX).filter(|&(at, label)| !labels[..at].contains(label));
    labels.map(|(_, label)| label.clone()).collect()
}

impl Order {
    fn has_sold(&self, index: usize) -> bool {
        let line = &self.lines[index];
        self.status == OrderStatus::Confirmed && line.line.kind == LineKind::Goods && !line.is_all_back()
    }

    /// The lines that have become purchases since `before`, with `true`, or have ceased to be.
    pub fn sales_since<'a>(&'a self, before: Option<&'a Self>) -> impl Iterator<Item = (&'a Line, bool)> {
        let changed =
            (0..self.lines.len()).filter(move |&at| self.has_sold(at) != before.is_some_and(|it| it.has_sold(at)));
        changed.map(|at| (&self.lines[at].line, self.has_sold(at)))
    }
}
