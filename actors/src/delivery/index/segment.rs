//! One segment of the index, with its deliveries ranked in the order of every list.
//!
//! All sets are sets of ranks. So a range of dates is a range of bits, a page is the first bits that are
//! set, and a count touches no delivery.

use super::documents::{FIRST_EVENT_AT, NUMBER, STANDING};
use hashlink::LruCache;
use kupon_domain::{Id, Timestamp, delivery::State};
use parking_lot::Mutex;
use roaring::RoaringBitmap;
use std::{cmp::Reverse, sync::Arc};
use tantivy::columnar::{BytesColumn, ColumnValues, TermOrdHit};
use tantivy::{SegmentReader, TantivyError, query::Weight};

const CLAUSES_REMEMBERED: usize = 512;
/// A clause with fewer hits is quick to look up again.
const REMEMBERED_HITS_MIN: usize = 1_000;

pub(crate) struct Segment {
    reader: SegmentReader,
    pub(super) alive: Arc<RoaringBitmap>,
    pub(super) ranks: Arc<Ranks>,
}

/// Stays the same for as long as a segment exists.
pub(super) struct Ranks {
    of_documents: Vec<u32>,
    documents: Vec<u32>,
    times: Arc<dyn ColumnValues<i64>>,
    numbers: BytesColumn,
    pub in_state: [RoaringBitmap; State::ALL.len()],
    pub late: RoaringBitmap,
    remembered: Mutex<LruCache<String, Arc<RoaringBitmap>>>,
}

fn set_of(mut ranks: Vec<u32>, count: u32) -> RoaringBitmap {
    if ranks.len() < count as usize / 256 {
        ranks.sort_unstable();
        return RoaringBitmap::from_iter(ranks);
    }
    let mut bytes = vec![0_u8; count.div_ceil(64) as usize * 8];
    ranks.into_iter().for_each(|rank| bytes[rank as usize / 8] |= 1 << (rank % 8));
    RoaringBitmap::from_lsb0_bytes(0, &bytes)
}

impl Segment {
    pub(super) fn new(reader: &SegmentReader, earlier: &[Self]) -> tantivy::Result<Self> {
        let known = earlier.iter().find(|known| known.reader.segment_id() == reader.segment_id());
        let ranks = known.map_or_else(|| Ranks::read(reader).map(Arc::new), |known| Ok(known.ranks.clone()))?;
        let alive = match known.filter(|known| known.reader.num_docs() == reader.num_docs()) {
            Some(known) => known.alive.clone(),
            None => {
                let deleted = (0..reader.max_doc()).filter(|&doc| reader.is_deleted(doc));
                let deleted = set_of(deleted.map(|doc| ranks.of_documents[doc as usize]).collect(), reader.max_doc());
                let mut alive = RoaringBitmap::new();
                alive.insert_range(0..reader.max_doc());
                Arc::new(alive - deleted)
            }
        };
        Ok(Self { reader: reader.clone(), alive, ranks })
    }

    /// What `weight` finds, deleted ones too. The same `name` always stands for the same query.
    pub(super) fn find(&self, name: &str, weight: &dyn Weight) -> tantivy::Result<Arc<RoaringBitmap>> {
        if let Some(known) = self.ranks.remembered.lock().get(name) {
            return Ok(known.clone());
        }
        let mut ranks = Vec::new();
        weight.for_each_no_score(&self.reader, &mut |documents| {
            ranks.extend(documents.iter().map(|&document| self.ranks.of_documents[document as usize]));
        })?;
        let (is_large, found) = (ranks.len() >= REMEMBERED_HITS_MIN, Arc::new(set_of(ranks, self.reader.max_doc())));
        if is_large {
            self.ranks.remembered.lock().insert(name.into(), found.clone());
        }
        Ok(found)
    }
}

impl Ranks {
    fn read(reader: &SegmentReader) -> tantivy::Result<Self> {
        let (columns, count) = (reader.fast_fields(), reader.max_doc());
        let numbers = columns.bytes(NUMBER)?.ok_or_else(|| TantivyError::FieldNotFound(NUMBER.into()))?;
        let times = columns.i64(FIRST_EVENT_AT)?.values;
        let places = times.iter().zip(numbers.ords().values.iter()).zip(0..);
        let mut places: Vec<_> =
            places.map(|((time, number), document)| (Reverse(time), number as u32, document)).collect();
        places.sort_unstable();
        let (documents, mut of_documents) =
            (Vec::from_iter(places.into_iter().map(|it| it.2)), vec![0; count as usize]);
        documents.iter().zip(0..).for_each(|(&document, rank): (&u32, u32)| of_documents[document as usize] = rank);
        let (mut in_state, mut late) = (<[Vec<u32>; State::ALL.len()]>::default(), Vec::new());
        for (standing, &rank) in columns.u64(STANDING)?.values.iter().zip(&of_documents) {
            in_state[standing as usize / 2].push(rank);
            late.extend((standing % 2 == 1).then_some(rank));
        }
        let (in_state, late) = (in_state.map(|ranks| set_of(ranks, count)), set_of(late, count));
        let remembered = Mutex::new(LruCache::new(CLAUSES_REMEMBERED));
        Ok(Self { of_documents, documents, times, numbers, in_state, late, remembered })
    }

    pub fn time(&self, rank: u32) -> Timestamp {
        Timestamp::from_millis(self.times.get_val(self.documents[rank as usize]))
    }

    pub fn number(&self, rank: u32) -> tantivy::Result<Id> {
        let mut bytes = Vec::new();
        self.numbers.ord_to_bytes(self.numbers.ords().values.get_val(self.documents[rank as usize]), &mut bytes)?;
        String::from_utf8_lossy(&bytes).parse().map_err(TantivyError::InternalError)
    }

    /// The first rank that is older than `time`.
    pub fn before(&self, time: Timestamp) -> u32 {
        self.documents.partition_point(|&document| self.times.get_val(document) >= time.millis()) as u32
    }

    /// The first rank that comes after this place in a list.
    pub fn after(&self, (time, number): &(Timestamp, Id)) -> tantivy::Result<u32> {
        let next = match self.numbers.dictionary().term_ord_or_next(number.as_bytes())? {
            TermOrdHit::Exact(ord) => ord + 1,
            TermOrdHit::Next(ord) => ord,
        };
        let place = |document| (Reverse(self.times.get_val(document)), self.numbers.ords().values.get_val(document));
        Ok(self.documents.partition_point(|&document| place(document) < (Reverse(time.millis()), next)) as u32)
    }
}
