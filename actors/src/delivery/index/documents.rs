//! A delivery as the index holds it.

use super::segment::Segment;
use crate::Node;
use crate::delivery::{DELIVERY_CHANGES, DeliveryChange};
use crate::layout::{self, Owned};
use crate::search::{Indexed, Searchable, fold, label_field, words_field};
use kupon_domain::Id;
use kupon_store::{KeyRange, StoreError, log::Log, record::decode};
use std::sync::LazyLock;
use tantivy::schema::{FAST, Field, Schema};
use tantivy::{Searcher, TantivyDocument, Term};

pub(super) const NUMBER: &str = "number";
pub(super) const FIRST_EVENT_AT: &str = "first_event_at";
/// Twice the state, and one more if it is late.
pub(super) const STANDING: &str = "standing";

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
    number: Field,
    first_event_at: Field,
    standing: Field,
}

pub(super) fn labels(seller: Option<&Id>, user: Option<&Id>, region: Option<&Id>) -> Vec<String> {
    [("s", seller), ("u", user), ("r", region)]
        .into_iter()
        .filter_map(|(prefix, id)| Some([prefix, id?].concat()))
        .collect()
}

fn own_label(number: &Id) -> String {
    ["n", number].concat()
}

pub(crate) struct DeliveryIndex;

impl Indexed for DeliveryIndex {
    type Change = DeliveryChange;
    type Snapshot = Vec<Segment>;

    const FOLDER: &str = "deliveries";
    const WHAT: &str = "delivery index";
    const EDITION: u32 = 1;
    const LOG: Log<Vec<DeliveryChange>> = DELIVERY_CHANGES;
    /// A merged segment is sorted before any newer change shows, so none may be very large.
    const MERGED_DOCUMENTS_MAX: usize = 200_000;

    fn of(node: &Node) -> &Searchable<Self> {
        &node.deliveries
    }

    fn schema() -> Schema {
        FIELDS.schema.clone()
    }

    fn records() -> KeyRange {
        layout::deliveries()
    }

    fn change_from(record: &[u8]) -> Result<Option<DeliveryChange>, StoreError> {
        let Owned(delivery) = decode(record)?;
        Ok(Some(DeliveryChange { delivery, is_new: true, is_newly_delivered: false, is_newly_late: false }))
    }

    fn id(change: &DeliveryChange) -> &Id {
        &change.delivery.no
    }

    fn is_first(change: &DeliveryChange) -> bool {
        change.is_new
    }

    fn term(number: &Id) -> Term {
        Term::from_field_text(FIELDS.label, &own_label(number))
    }

    fn document(DeliveryChange { delivery: it, .. }: &DeliveryChange) -> Option<TantivyDocument> {
        let mut document = TantivyDocument::with_capacity(256);
        for label in
            labels(it.seller_id.get(), it.user_id.get(), it.region.get()).into_iter().chain([own_label(&it.no)])
        {
            document.add_text(FIELDS.label, label);
        }
        let ids = [Some(&it.no), it.order_id.get()].into_iter().flatten().map(Id::as_str);
        let texts = [&it.city, &it.recipient, &it.carrier].into_iter().filter_map(|text| Some(text.get()?.as_str()));
        ids.chain(texts).for_each(|text| document.add_text(FIELDS.words, fold(text)));
        document.add_bytes(FIELDS.number, it.no.as_bytes());
        document.add_i64(FIELDS.first_event_at, it.first_event_at().millis());
        document.add_u64(FIELDS.standing, it.state() as u64 * 2 + u64::from(it.is_late()));
        Some(document)
    }

    fn snapshot(_: &Node, searcher: Searcher, earlier: Option<&Vec<Segment>>) -> tantivy::Result<Vec<Segment>> {
        searcher
            .segment_readers()
            .iter()
            .map(|reader| Segment::new(reader, earlier.map_or(&[], Vec::as_slice)))
            .collect()
    }
}
