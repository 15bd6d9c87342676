//! One segment of the index, with its deliveries ranked: by state and lateness, and within those as in a list.
//!
//! All sets are sets of ranks. So a state or a span of dates is a few ranges of bits, a count touches
//! no delivery, and a page is among the first bits that are set in each range.

use super::documents::{FIELDS, FIRST_EVENT_AT, NUMBER, STANDING, STANDINGS};
use hashlink::LruCache;
use kupon_domain::{Id, Timestamp};
use kupon_store::background;
use parking_lot::Mutex;
use roaring::RoaringBitmap;
use std::{cmp::Reverse, ops::Range, sync::Arc};
use tantivy::columnar::{BytesColumn, ColumnValues, TermOrdHit};
use tantivy::query::{EnableScoring, Query, TermQuery, Weight};
use tantivy::schema::{Field, IndexRecordOption};
use tantivy::{SegmentReader, TantivyError, Term};

const CLAUSES_REMEMBERED: usize = 1_024;
/// A clause that finds fewer than one delivery in so many, or fewer than so many in all, is quick to look up.
const COMMON: u32 = 256;

/// A label or a word, as it is indexed.
pub(super) type Clause = (Field, String);

#[derive(Clone)]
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
    pub of_standings: [Range<u32>; STANDINGS],
    remembered: Mutex<LruCache<Clause, Arc<RoaringBitmap>>>,
}

fn set_of(mut ranks: Vec<u32>, count: u32) -> RoaringBitmap {
    if ranks.len() < (count / COMMON) as usize {
        ranks.sort_unstable();
        return RoaringBitmap::from_iter(ranks);
    }
    let mut bytes = vec![0_u8; count.div_ceil(64) as usize * 8];
    ranks.into_iter().for_each(|rank| bytes[rank as usize / 8] |= 1 << (rank % 8));
    RoaringBitmap::from_lsb0_bytes(0, &bytes)
}

impl Segment {
    /// Also says whether it is none of the earlier ones.
    pub(super) fn new(reader: &SegmentReader, earlier: &[Self]) -> tantivy::Result<(Self, bool)> {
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
        Ok((Self { reader: reader.clone(), alive, ranks }, known.is_none()))
    }

    pub(super) fn has_deletes(&self) -> bool {
        self.reader.has_deletes()
    }

    fn is_common(&self, hits: u32) -> bool {
        hits >= COMMON.max(self.reader.max_doc() / COMMON)
    }

    /// What `weight` finds, deleted ones too.
    pub(super) fn find(&self, clause: &Clause, weight: &dyn Weight) -> tantivy::Result<Arc<RoaringBitmap>> {
        if let Some(known) = self.ranks.remembered.lock().get(clause) {
            return Ok(known.clone());
        }
        let mut ranks = Vec::new();
        weight.for_each_no_score(&self.reader, &mut |documents| {
            background::step();
            ranks.extend(documents.iter().map(|&document| self.ranks.of_documents[document as usize]));
        })?;
        let (is_common, found) = (self.is_common(ranks.len() as u32), Arc::new(set_of(ranks, self.reader.max_doc())));
        if is_common {
            self.ranks.remembered.lock().insert(clause.clone(), found.clone());
        }
        Ok(found)
    }

    /// Finds each common label and word, so that no search has to.
    pub(super) fn warm(&self) -> tantivy::Result<()> {
        for field in [FIELDS.label, FIELDS.words] {
            let index = self.reader.inverted_index(field)?;
            let mut terms = index.terms().stream()?;
            while let Some((text, info)) = terms.next() {
                if self.is_common(info.doc_freq) {
                    let text = String::from_utf8_lossy(text).into_owned();
                    let query = TermQuery::new(Term::from_field_text(field, &text), IndexRecordOption::Basic);
                    self.find(&(field, text), &*query.weight(EnableScoring::disabled_from_schema(&FIELDS.schema))?)?;
                }
                if terms.term_ord().is_multiple_of(COMMON.into()) {
                    background::step();
                }
            }
        }
        Ok(())
    }
}

impl Ranks {
    fn read(reader: &SegmentReader) -> tantivy::Result<Self> {
        let columns = reader.fast_fields();
        let numbers = columns.bytes(NUMBER)?.ok_or_else(|| TantivyError::FieldNotFound(NUMBER.into()))?;
        let (times, standings) = (columns.i64(FIRST_EVENT_AT)?.values, columns.u64(STANDING)?.values);
        let mut places = <[Vec<_>; STANDINGS]>::default();
        for (((standing, time), number), document) in
            standings.iter().zip(times.iter()).zip(numbers.ords().values.iter()).zip(0..)
        {
            places[standing as usize].push((Reverse(time), number as u32, document));
        }
        let (mut documents, mut of_documents) =
            (Vec::with_capacity(reader.max_doc() as usize), vec![0; reader.max_doc() as usize]);
        let of_standings = places.map(|mut places| {
            places.sort_unstable();
            let first = documents.len() as u32;
            documents.extend(places.into_iter().map(|(_, _, document)| document));
            first..documents.len() as u32
        });
        documents.iter().zip(0..).for_each(|(&document, rank): (&u32, u32)| of_documents[document as usize] = rank);
        let remembered = Mutex::new(LruCache::new(CLAUSES_REMEMBERED));
        Ok(Self { of_documents, documents, times, numbers, of_standings, remembered })
    }

    pub fn time(&self, rank: u32) -> Timestamp {
        Timestamp::from_millis(self.times.get_val(self.documents[rank as usize]))
    }

    pub fn number(&self, rank: u32) -> tantivy::Result<Id> {
        let mut bytes = Vec::new();
        self.numbers.ord_to_bytes(self.numbers.ords().values.get_val(self.documents[rank as usize]), &mut bytes)?;
        String::from_utf8_lossy(&bytes).parse().map_err(TantivyError::InternalError)
    }

    /// How many of the segment's numbers do not come after `number`.
    pub fn numbers_up_to(&self, number: &Id) -> tantivy::Result<u64> {
        Ok(match self.numbers.dictionary().term_ord_or_next(number.as_bytes())? {
            TermOrdHit::Exact(ord) => ord + 1,
            TermOrdHit::Next(ord) => ord,
        })
    }

    /// The first of `ranks`, all of one standing, that is older than `time`, or as old and past so many `numbers`.
    pub fn first_after(&self, ranks: &Range<u32>, time: Timestamp, numbers: u64) -> u32 {
        let place = |document| (Reverse(self.times.get_val(document)), self.numbers.ords().values.get_val(document));
        let documents = &self.documents[ranks.start as usize..ranks.end as usize];
        ranks.start + documents.partition_point(|&document| place(document) < (Reverse(time.millis()), numbers)) as u32
    }
}
