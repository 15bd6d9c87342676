//! What a search reads of each product, unpacked into memory once for each segment of the index.

use super::documents::{FIELDS, SEPARATOR};
use crate::numbers::{Numbered, ProductNumbers};
use hashlink::LruCache;
use kupon_actors::terms::TypeEntry;
use kupon_domain::{Id, coupon_type::TypeNumber};
use kupon_store::background;
use parking_lot::Mutex;
use roaring::RoaringBitmap;
use smallvec::SmallVec;
use std::sync::Arc;
use tantivy::columnar::{BytesColumn, TermOrdHit};
use tantivy::{Searcher, SegmentReader, TantivyError, schema::Field};

const TYPES_REMEMBERED: usize = 256;

/// The index as of one commit.
pub(crate) struct Snapshot {
    pub(super) searcher: Searcher,
    /// In the searcher's order.
    pub(super) segments: Vec<Segment>,
}

pub(super) struct Segment {
    pub reader: SegmentReader,
    pub deleted: RoaringBitmap,
    pub columns: Arc<Columns>,
}

/// All but `deleted` stays the same for as long as a segment exists. The lists go by document.
pub(super) struct Columns {
    pub prices: Vec<u64>,
    pub listed_at: Vec<i64>,
    /// Its shelf and its brand.
    pub labels: Vec<(u32, u32)>,
    /// Its place among the segment's ids.
    pub id_ranks: Vec<u32>,
    pub numbers: Vec<u32>,
    /// `None` stands for no brand.
    pub brands: Vec<Option<Id>>,
    /// By shelf, positions in `categories`.
    pub shelves: Vec<SmallVec<[u32; 4]>>,
    pub categories: Numbered,
    ids: BytesColumn,
    listed: Mutex<LruCache<(TypeNumber, u64), RoaringBitmap>>,
}

impl Snapshot {
    pub(super) fn new(searcher: Searcher, earlier: Option<&Self>, numbers: &ProductNumbers) -> tantivy::Result<Self> {
        let segment = |reader: &SegmentReader| {
            let mut known = earlier.iter().flat_map(|earlier| &earlier.segments);
            let known = known.find(|known| known.reader.segment_id() == reader.segment_id());
            let deleted = match known.filter(|known| known.reader.num_docs() == reader.num_docs()) {
                Some(known) => known.deleted.clone(),
                None => (0..reader.max_doc()).filter(|&doc| reader.is_deleted(doc)).collect(),
            };
            let columns = match known {
                Some(known) => known.columns.clone(),
                None => Arc::new(Columns::read(reader, numbers)?),
            };
            Ok(Segment { reader: reader.clone(), deleted, columns })
        };
        let segments = searcher.segment_readers().iter().map(segment).collect::<tantivy::Result<_>>()?;
        Ok(Self { searcher, segments })
    }
}

impl Segment {
    /// What `find` finds for this version of a type.
    pub fn remembering(
        &self,
        entry: &TypeEntry,
        find: impl FnOnce() -> tantivy::Result<RoaringBitmap>,
    ) -> tantivy::Result<RoaringBitmap> {
        let key = (entry.number, entry.version);
        let known = self.columns.listed.lock().get(&key).cloned();
        known.map_or_else(|| find().inspect(|found| _ = self.columns.listed.lock().insert(key, found.clone())), Ok)
    }
}

/// A column of texts: the column itself, each document's place among its values, and those values.
fn read_texts<T>(
    reader: &SegmentReader,
    field: Field,
    mut parse: impl FnMut(&str) -> Result<T, String>,
) -> tantivy::Result<(BytesColumn, Vec<u32>, Vec<T>)> {
    let name = FIELDS.schema.get_field_name(field);
    let column = reader.fast_fields().bytes(name)?.ok_or_else(|| TantivyError::FieldNotFound(name.into()))?;
    let (mut stream, mut values) = (column.dictionary().stream()?, Vec::with_capacity(column.num_terms()));
    while stream.advance() {
        background::step();
        values.push(parse(&String::from_utf8_lossy(stream.key())).map_err(TantivyError::InternalError)?);
    }
    let places = column.ords().values.iter().map(|place| place as u32).collect();
    Ok((column.clone(), places, values))
}

impl Columns {
    fn read(reader: &SegmentReader, numbers: &ProductNumbers) -> tantivy::Result<Self> {
        let mut categories = Numbered::default();
        let parse_shelf = |shelf: &str| {
            shelf.split_terminator(SEPARATOR).map(|id| Ok(categories.insert_full(id.parse()?).0 as u32)).collect()
        };
        let (_, shelf_of, shelves) = read_texts(reader, FIELDS.shelf, parse_shelf)?;
        let (_, brand_of, brands) = read_texts(reader, FIELDS.brand, |brand| Ok(brand.parse().ok()))?;
        let (ids, id_ranks, sorted_ids) = read_texts(reader, FIELDS.id, str::parse::<Id>)?;
        let (columns, name) = (reader.fast_fields(), |field| FIELDS.schema.get_field_name(field));
        Ok(Self {
            prices: columns.u64(name(FIELDS.price))?.values.iter().collect(),
            listed_at: columns.i64(name(FIELDS.listed_at))?.values.iter().collect(),
            labels: shelf_of.into_iter().zip(brand_of).collect(),
            numbers: numbers.of(id_ranks.iter().map(|&rank| &sorted_ids[rank as usize])),
            listed: Mutex::new(LruCache::new(TYPES_REMEMBERED)),
            id_ranks,
            brands,
            shelves,
            categories,
            ids,
        })
    }

    /// The least rank whose id comes after `id`.
    pub fn rank_after(&self, id: &Id) -> tantivy::Result<u64> {
        Ok(match self.ids.dictionary().term_ord_or_next(id.as_bytes())? {
            TermOrdHit::Exact(rank) => rank + 1,
            TermOrdHit::Next(rank) => rank,
        })
    }
}
