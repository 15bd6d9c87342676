//! A delivery as the index holds it.

use crate::delivery::State;
use kupon_domain::Id;
use kupon_search::{label_field, words_field};
use std::sync::LazyLock;
use tantivy::schema::{FAST, Field, Schema};

pub(super) const NUMBER: &str = "number";
pub(super) const FIRST_EVENT_AT: &str = "first_event_at";
pub(super) const STANDING: &str = "standing";
pub(super) const STANDINGS: usize = 2 * State::ALL.len();

pub(super) static FIELDS: LazyLock<Fields> = LazyLock::new(|| {
    let mut schema = Schema::builder();
    Fields {
        label: schema.add_text_field("label", label_field()),
        words: schema.add_text_field("words", words_field()),
        number: schema.add_bytes_field(NUMBER, FAST),
        first_event_at: schema.add_i64_field(FIRST_EVENT_AT, FAST),
        standing: schema.add_u64_field(STANDING, FAST),
        schema: schema.build(),
    }
});

pub(super) struct Fields {
    pub schema: Schema,
    pub label: Field,
    pub words: Field,
    pub number: Field,
    pub first_event_at: Field,
    pub standing: Field,
}

pub(super) fn labels(seller: Option<&Id>, user: Option<&Id>, region: Option<&Id>) -> Vec<String> {
    [("s", seller), ("u", user), ("r", region)]
        .into_iter()
        .filter_map(|(prefix, id)| Some([prefix, id?].concat()))
        .collect()
}

pub(super) fn standing(state: State, is_late: bool) -> usize {
    2 * state as usize + usize::from(is_late)
}

pub(super) fn own_label(number: &Id) -> String {
    ["n", number].concat()
}
