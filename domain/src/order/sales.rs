//! Which lines of an order count as purchases.

use super::{Order, OrderStatus};
use crate::basket::{Line, LineKind};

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
