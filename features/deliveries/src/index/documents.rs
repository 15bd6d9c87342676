//! A delivery as the index holds it.

use super::segment::Segment;
use crate::delivery::State;
use crate::records::{self, DELIVERY_CHANGES, DeliveryChange};
use kupon_cluster::Tasks;
use kupon_domain::Id;
use kupon_search::{Indexed, fold, label_field, words_field};
use kupon_store::{KeyRange, StoreError, log::Log, record::decode};
use std::sync::LazyLock;
use tantivy::schema::{FAST, Field, Schema};
use tantivy::{Searcher, TantivyDocument, Term};

pub(super) const NUMBER: &str = "number";
pub(super) const FIRST_EVENT_AT: &str = "first_event_at";
pub(super) const STANDING: &str = "standing";
pub(super) const STANDINGS: usize = 2 * State::ALL.len();

/// A smaller segment is soon merged away, and quick to search meanwhile.
const WARMED_DOCUMENTS_MIN: u32 = 50_000;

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

pub(super) fn standing(state: State, is_late: bool) -> usize {
    2 * state as usize + usize::from(is_late)
}

fn own_label(number: &Id) -> String {
    ["n", number].concat()
}

pub(crate) struct DeliveryIndex(pub Tasks);

impl Indexed for DeliveryIndex {
    type Change = DeliveryChange;
    type Snapshot = Vec<Segment>;

    const FOLDER: &str = "deliveries";
    const WHAT: &str = "delivery index";
    const EDITION: u32 = 1;
    const LOG: Log<Vec<DeliveryChange>> = DELIVERY_CHANGES;
    /// A merged segment is sorted before any newer change shows, so none may be very large.
    const MERGED_DOCUMENTS_MAX: usize = 200_000;

    fn schema() -> Schema {
        FIELDS.schema.clone()
    }

    fn records() -> KeyRange {
        records::all_keys()
    }

    fn change_from(record: &[u8]) -> Result<Option<DeliveryChange>, StoreError> {
        let delivery = decode(record)?;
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
        document.add_u64(FIELDS.standing, standing(it.state(), it.is_late()) as u64);
        Some(document)
    }

    fn snapshot(&self, searcher: Searcher, earlier: Option<&Vec<Segment>>) -> tantivy::Result<Vec<Segment>> {
        let (mut segments, mut fresh, tasks) = (Vec::new(), Vec::new(), self.0.clone());
        for reader in searcher.segment_readers() {
            let (segment, is_new) = Segment::new(reader, earlier.map_or(&[], Vec::as_slice))?;
            fresh.extend((is_new && reader.max_doc() >= WARMED_DOCUMENTS_MIN).then(|| segment.clone()));
            segments.push(segment);
        }
        self.0.spawn(async move {
            for segment in fresh {
                // What fails here fails in a search too, which has the index built again.
                tasks.block(move || segment.warm()).await;
            }
        });
        Ok(segments)
    }
}
