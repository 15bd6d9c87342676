//! A coupon type and a shopper's filter, as queries on the index.

use super::{documents::FIELDS, segment::Segment};
use kupon_actors::terms::TypeEntry;
use kupon_domain::coupon_type::{Attribute, CouponType};
use kupon_domain::{Id, Money};
use kupon_search::{matching, word_queries};
use roaring::RoaringBitmap;
use std::{cell::OnceCell, ops::RangeInclusive, sync::Arc};
use tantivy::query::{BooleanQuery, EnableScoring, Query, TermQuery, TermSetQuery, Weight};
use tantivy::{Term, schema::IndexRecordOption};

/// Looking up more ids than this costs more than reading a page, so a segment remembers the outcome.
const LISTED_IDS_UNCACHED_MAX: usize = 64;

#[derive(Debug, Default)]
pub struct ProductFilter {
    pub category: Option<Id>,
    pub brand: Option<Id>,
    pub min_price: Option<Money>,
    pub max_price: Option<Money>,
    /// Words of the name.
    pub text: Option<String>,
}

/// The terms whose products are wanted.
#[derive(Clone)]
pub enum Offered {
    Stored(Arc<TypeEntry>),
    Draft(Arc<CouponType>),
}

impl Offered {
    pub fn terms(&self) -> &CouponType {
        match self {
            Self::Stored(entry) => &entry.terms,
            Self::Draft(terms) => terms,
        }
    }
}

pub(super) struct Selection<'a> {
    offered: &'a Offered,
    /// What the type takes in, and what it leaves out of that. Made only if a segment needs them.
    sides: OnceCell<[Option<Box<dyn Weight>>; 2]>,
    filter: Option<Box<dyn Weight>>,
    /// The one condition that `documents` leaves to its caller.
    pub prices: RangeInclusive<u64>,
}

fn any_of(mut terms: Vec<Term>) -> Box<dyn Query> {
    match terms.len() {
        1 => Box::new(TermQuery::new(terms.remove(0), IndexRecordOption::Basic)),
        _ => Box::new(TermSetQuery::new(terms)),
    }
}

fn terms_of((attribute, ids): (Attribute, &[Id])) -> Vec<Term> {
    ids.iter().map(|id| FIELDS.having(attribute, id)).collect()
}

/// `None` for no conditions.
fn all_of(mut queries: Vec<Box<dyn Query>>) -> tantivy::Result<Option<Box<dyn Weight>>> {
    let query =
        if queries.len() > 1 { Some(Box::new(BooleanQuery::intersection(queries)) as _) } else { queries.pop() };
    query.map(|query| query.weight(EnableScoring::disabled_from_schema(&FIELDS.schema))).transpose()
}

impl<'a> Selection<'a> {
    pub fn new(offered: &'a Offered, filter: &ProductFilter) -> tantivy::Result<Self> {
        let named = [(Attribute::Category, filter.category.as_slice()), (Attribute::Brand, filter.brand.as_slice())];
        let named = named.into_iter().filter(|(_, ids)| !ids.is_empty()).map(terms_of).map(any_of);
        let text =
            filter.text.iter().filter(|text| !text.trim().is_empty()).flat_map(|text| word_queries(FIELDS.words, text));
        let bounds = offered.terms().spec().unit_price.unwrap_or_default();
        let least = bounds.min.max(filter.min_price).map_or(0, |price| price.0);
        let most = bounds.max.into_iter().chain(filter.max_price).min().map_or(u64::MAX, |price| price.0);
        Ok(Self {
            offered,
            sides: OnceCell::new(),
            filter: all_of(named.chain(text.map(|(_, query)| query)).collect())?,
            prices: least..=most,
        })
    }

    fn sides(&self) -> tantivy::Result<&[Option<Box<dyn Weight>>; 2]> {
        if let Some(sides) = self.sides.get() {
            return Ok(sides);
        }
        let (terms, spec) = (self.offered.terms(), self.offered.terms().spec());
        let taken = terms.required_ids().map(terms_of).chain([vec![FIELDS.priced_in(spec.currency)]]);
        let excluded: Vec<_> = terms.excluded_ids().flat_map(terms_of).collect();
        let left_out = [excluded, spec.exclude_on_sale.iter().map(|_| FIELDS.on_sale()).collect()].concat();
        let left_out = (!left_out.is_empty()).then(|| any_of(left_out));
        let sides = [all_of(taken.map(any_of).collect())?, all_of(left_out.into_iter().collect())?];
        Ok(self.sides.get_or_init(|| sides))
    }

    fn listed(&self, segment: &Segment) -> tantivy::Result<RoaringBitmap> {
        let find = |side: &Option<Box<dyn Weight>>| side.as_deref().map(|it| matching(it, &segment.reader)).transpose();
        let [taken, left_out] = self.sides()?;
        Ok(find(taken)?.unwrap_or_default() - find(left_out)?.unwrap_or_default())
    }

    pub fn documents(&self, segment: &Segment) -> tantivy::Result<RoaringBitmap> {
        let terms = self.offered.terms();
        let listed_ids: usize = terms.required_ids().chain(terms.excluded_ids()).map(|(_, ids)| ids.len()).sum();
        let mut documents = match self.offered {
            Offered::Stored(entry) if listed_ids > LISTED_IDS_UNCACHED_MAX => {
                segment.remembering(entry, || self.listed(segment))?
            }
            _ => self.listed(segment)?,
        };
        if let Some(filter) = self.filter.as_deref().filter(|_| !documents.is_empty()) {
            documents &= matching(filter, &segment.reader)?;
        }
        Ok(documents - &segment.deleted)
    }
}
