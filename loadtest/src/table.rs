//! Results as rows, for a terminal or a page.

use crate::engine::{Figures, Kind};
use comfy_table::{CellAlignment, Table, presets};
use std::collections::BTreeMap;

pub const KIND_COLUMNS: [&str; 9] =
    ["", "succeeded", "refused", "shed", "failed", "p50 ms", "p99 ms", "p99.9 ms", "max ms"];

pub fn kind_row(kind: Kind, figures: &Figures) -> Vec<String> {
    let Figures { counts, p50_ms, p99_ms, p999_ms, max_ms } = figures;
    let counts = [counts.succeeded, counts.refused, counts.shed, counts.failed].map(|count| count.to_string());
    let latencies = [p50_ms, p99_ms, p999_ms, max_ms].map(|millis| format!("{millis:.2}"));
    [kind.plural().into()].into_iter().chain(counts).chain(latencies).collect()
}

pub fn of_kinds(kinds: &BTreeMap<Kind, Figures>) -> Table {
    let mut table = plain(KIND_COLUMNS, kinds.iter().map(|(kind, figures)| kind_row(*kind, figures)));
    table.column_iter_mut().skip(1).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    table
}

pub fn plain<const N: usize>(columns: [&str; N], rows: impl IntoIterator<Item = Vec<String>>) -> Table {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(columns).add_rows(rows);
    table
}
