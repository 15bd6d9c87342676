//! Goes through a list's products once, counting the facets and keeping the page.

use super::order::{Hit, Leaders, Place, ProductSort, Ties};
use super::query::{Offered, ProductFilter, Selection};
use super::segment::{Columns, Snapshot};
use super::{ProductPage, documents::FIELDS};
use crate::ranking::Rankings;
use foldhash::HashMap;
use kupon_domain::Id;
use kupon_store::Listing;
use roaring::RoaringBitmap;
use std::{collections::BTreeMap, ops::RangeInclusive};
use tantivy::DocAddress;

const DOCS_PER_BLOCK: usize = 1_024;

/// How many products are in each. None is at zero.
#[derive(Debug, Default, serde::Serialize, utoipa::ToSchema)]
pub struct Facets {
    #[schema(value_type = BTreeMap<String, u64>)]
    pub categories: BTreeMap<Id, u64>,
    #[schema(value_type = BTreeMap<String, u64>)]
    pub brands: BTreeMap<Id, u64>,
}

#[derive(Default)]
struct Counts<'a> {
    total: u64,
    categories: HashMap<&'a Id, u64>,
    brands: HashMap<&'a Id, u64>,
}

impl<'a> Counts<'a> {
    fn add(&mut self, columns: &'a Columns, docs: &[u32]) {
        let (mut shelves, mut brands) = (vec![0_u32; columns.shelves.len()], vec![0_u32; columns.brands.len()]);
        for (shelf, brand) in docs.iter().map(|&doc| columns.labels[doc as usize]) {
            shelves[shelf as usize] += 1;
            brands[brand as usize] += 1;
        }
        let mut categories = vec![0; columns.categories.len()];
        for (shelf, count) in columns.shelves.iter().zip(shelves).filter(|(_, count)| *count > 0) {
            shelf.iter().for_each(|&category| categories[category as usize] += count);
        }
        for (id, count) in columns.categories.iter().zip(categories).filter(|(_, count)| *count > 0) {
            *self.categories.entry(id).or_default() += u64::from(count);
        }
        for (id, count) in columns.brands.iter().zip(brands).filter(|(_, count)| *count > 0) {
            id.iter().for_each(|id| *self.brands.entry(id).or_default() += u64::from(count));
        }
        self.total += docs.len() as u64;
    }

    fn into_facets(self) -> Facets {
        let owned = |counts: HashMap<&Id, u64>| counts.into_iter().map(|(id, count)| (id.clone(), count)).collect();
        Facets { categories: owned(self.categories), brands: owned(self.brands) }
    }
}

fn priced_within(documents: &RoaringBitmap, prices: &[u64], bounds: &RangeInclusive<u64>) -> Vec<u32> {
    let (mut docs, mut rest) = (Vec::with_capacity(documents.len() as usize), documents.iter());
    while let Some(run) = rest.next_range() {
        docs.extend(*run.start()..run.end() + 1);
    }
    if *bounds != (0..=u64::MAX) {
        // Without a branch, which would be mispredicted for every other product.
        let (mut kept, least, most) = (0, *bounds.start(), *bounds.end());
        for at in 0..docs.len() {
            let (doc, price) = (docs[at], prices[docs[at] as usize]);
            docs[kept] = doc;
            kept += usize::from((least <= price) & (price <= most));
        }
        docs.truncate(kept);
    }
    docs
}

struct Pager<'a> {
    sort: ProductSort,
    ties: &'a Ties<'a>,
    after: Option<&'a Place>,
    count: usize,
}

impl Pager<'_> {
    fn first_of(&self, segment: u32, columns: &Columns, docs: &[u32]) -> tantivy::Result<Vec<Hit>> {
        let rough = |doc: usize| self.ties.board.map_or(0, |board| board.rough(columns.numbers[doc]));
        match self.sort {
            ProductSort::Popular => self.first_by(segment, columns, docs, |doc| !rough(doc)),
            ProductSort::Newest => {
                self.first_by(segment, columns, docs, |doc| !tantivy::i64_to_u64(columns.listed_at[doc]))
            }
            ProductSort::PriceAsc => self.first_by(segment, columns, docs, |doc| columns.prices[doc]),
            ProductSort::PriceDesc => self.first_by(segment, columns, docs, |doc| !columns.prices[doc]),
        }
    }

    fn first_by(
        &self,
        segment: u32,
        columns: &Columns,
        docs: &[u32],
        key_of: impl Fn(usize) -> u64,
    ) -> tantivy::Result<Vec<Hit>> {
        let least_key = self.after.map_or(0, |place| place.key);
        let least_rank = self.after.map(|place| columns.rank_after(&place.id)).transpose()?;
        let last_shown = self.after.and_then(|place| self.ties.number_at(place));
        let is_shown = |hit: &Hit| {
            let by_score = last_shown.map(|last| self.ties.by_score(hit.key, [hit.number, last]));
            let by_id = least_rank.is_some_and(|least| u64::from(hit.id_rank) < least);
            by_score.filter(|order| order.is_ne()).map_or(by_id, |order| order.is_lt())
        };
        // Most products of a long list have never sold, and tie by id alone.
        let may_beat = |key, doc: u32, last: &Hit| {
            key < last.key
                || key == last.key && (columns.id_ranks[doc as usize] < last.id_rank || self.ties.has_score(key))
        };
        let (mut leaders, mut blocks) = (Leaders::new(self.ties, self.count), docs.chunks(DOCS_PER_BLOCK));
        // From both ends in turn: products often arrive in the order asked for, or in its reverse.
        for block in (0..).map_while(|turn| if turn % 2 == 0 { blocks.next() } else { blocks.next_back() }) {
            for &doc in block {
                let key = key_of(doc as usize);
                if key >= least_key && leaders.last.is_none_or(|last| may_beat(key, doc, &last)) {
                    let (number, id_rank) = (columns.numbers[doc as usize], columns.id_ranks[doc as usize]);
                    let hit = Hit { key, number, id_rank, segment, doc };
                    if key > least_key || !is_shown(&hit) {
                        leaders.offer(hit);
                    }
                }
            }
        }
        Ok(leaders.into_sorted())
    }
}

impl Snapshot {
    pub(super) fn search(
        &self,
        rankings: &Rankings,
        offered: &Offered,
        filter: &ProductFilter,
        sort: ProductSort,
        after: Option<Place>,
        limit: usize,
    ) -> tantivy::Result<ProductPage> {
        let (selection, mut counts, mut found) = (Selection::new(offered, filter)?, Counts::default(), Vec::new());
        for segment in &self.segments {
            let docs = priced_within(&selection.documents(segment)?, &segment.columns.prices, &selection.prices);
            if !docs.is_empty() {
                counts.add(&segment.columns, &docs);
            }
            found.push(docs);
        }
        let hits = self.first_hits(rankings, &found, sort, after.as_ref(), limit + 1)?;
        let load = |hit: &Hit| FIELDS.product(&self.searcher.doc(DocAddress::new(hit.segment, hit.doc))?);
        let items: Vec<_> = hits.iter().take(limit).map(load).collect::<tantivy::Result<_>>()?;
        let last = items.last().filter(|_| hits.len() > limit);
        let next = last.map(|last| Place { sort, key: hits[limit - 1].key, id: last.id.clone() }.write());
        Ok(ProductPage {
            products: Listing { items, next },
            total: counts.total,
            facets: counts.into_facets(),
            stale: false,
        })
    }

    /// `found` has the documents of each segment.
    fn first_hits(
        &self,
        rankings: &Rankings,
        found: &[Vec<u32>],
        sort: ProductSort,
        after: Option<&Place>,
        count: usize,
    ) -> tantivy::Result<Vec<Hit>> {
        let board = (sort == ProductSort::Popular).then(|| rankings.board());
        let ties = Ties { board: board.as_deref(), ids: &rankings.numbers.ids() };
        let (pager, mut leaders) = (Pager { sort, ties: &ties, after, count }, Leaders::new(&ties, count));
        for ((segment, docs), position) in self.segments.iter().zip(found).zip(0..) {
            pager.first_of(position, &segment.columns, docs)?.into_iter().for_each(|hit| leaders.offer(hit));
        }
        Ok(leaders.into_sorted())
    }
}
