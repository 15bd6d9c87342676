//! What the shared follower needs to keep the index of deliveries.

use super::documents::{FIELDS, labels, own_label, standing};
use super::segment::Segment;
use crate::records::{self, DELIVERY_CHANGES, DeliveryChange};
use kupon_cluster::Tasks;
use kupon_domain::Id;
use kupon_search::{Indexed, fold};
use kupon_store::{KeyRange, StoreError, log::Log, record::decode};
use tantivy::{Searcher, TantivyDocument, Term, schema::Schema};

/// A smaller segment is soon merged away, and quick to search meanwhile.
const WARMED_DOCUMENTS_MIN: u32 = 50_000;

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
