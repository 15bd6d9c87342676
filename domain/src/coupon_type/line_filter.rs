//! Which lines of a basket a coupon type may touch.

use super::sieve::Attribute;
use super::spec::{ListsSpec, PriceBounds, TypeSpec};
use crate::basket::{Line, LineKind};
use crate::{Id, Invalid};
use foldhash::HashSet;

#[derive(Debug)]
pub(crate) struct LineFilter {
    pub(super) seller: Option<Id>,
    include: Vec<List>,
    exclude: Vec<List>,
    exclude_on_sale: bool,
    unit_price: PriceBounds,
}

#[derive(Debug)]
struct List {
    attribute: Attribute,
    ids: HashSet<Id>,
    /// Spares most ids that are not listed the set's hash and its far-off memory.
    endings: [u64; 4],
}

/// Ids mostly differ at their ends.
fn ending(id: &Id) -> (usize, u64) {
    let bit = id.as_bytes().iter().rev().take(3).fold(0_u8, |mixed, &byte| mixed.wrapping_mul(37).wrapping_add(byte));
    (usize::from(bit / 64), 1 << (bit % 64))
}

impl LineFilter {
    pub(super) fn new(spec: &TypeSpec) -> Result<Self, Invalid> {
        if let Some((name, ..)) = given_lists(&spec.include).find(|(_, _, ids)| ids.is_empty()) {
            return Err(Invalid::value(format!("include.{name}"), "is empty; list some, or leave it out for all"));
        }
        let unit_price = spec.unit_price.unwrap_or_default();
        if unit_price.min.zip(unit_price.max).is_some_and(|(min, max)| min > max) {
            return Err(Invalid::value("unit_price.max", "is below unit_price.min"));
        }
        let compile = |lists| given_lists(lists).map(|(_, attribute, ids)| List::new(attribute, ids)).collect();
        Ok(Self {
            seller: spec.seller_id.clone(),
            include: compile(&spec.include),
            exclude: compile(&spec.exclude),
            exclude_on_sale: spec.exclude_on_sale.unwrap_or(false),
            unit_price,
        })
    }

    #[inline]
    pub(crate) fn is_eligible(&self, line: &Line) -> bool {
        line.kind == LineKind::Goods
            && self.may_touch(line)
            && !(self.exclude_on_sale && line.on_sale)
            && self.is_in_price_bounds(line)
            && self.include.iter().all(|list| list.matches(line))
            && !self.exclude.iter().any(|list| list.matches(line))
    }

    pub(crate) fn is_shipping_target(&self, line: &Line) -> bool {
        line.kind == LineKind::Shipping && self.may_touch(line)
    }

    fn may_touch(&self, line: &Line) -> bool {
        line.coupons_allowed && (self.seller.is_none() || self.seller == line.seller_id)
    }

    fn is_in_price_bounds(&self, line: &Line) -> bool {
        let for_line = |price: crate::Money| price.0.saturating_mul(line.quantity.into());
        self.unit_price.min.is_none_or(|min| for_line(min) <= line.amount.0)
            && self.unit_price.max.is_none_or(|max| line.amount.0 <= for_line(max))
    }
}

impl List {
    fn new(attribute: Attribute, ids: &[Id]) -> Self {
        let mut endings = [0; 4];
        ids.iter().map(ending).for_each(|(word, bit)| endings[word] |= bit);
        Self { attribute, ids: ids.iter().cloned().collect(), endings }
    }

    fn matches(&self, line: &Line) -> bool {
        self.attribute.of(line).iter().any(|value| {
            let (word, bit) = ending(value);
            self.endings[word] & bit != 0 && self.ids.contains(value)
        })
    }
}

pub(super) fn required_ids(spec: &TypeSpec) -> impl Iterator<Item = (Attribute, &[Id])> {
    let seller = spec.seller_id.as_ref().map(|seller| (Attribute::Seller, std::slice::from_ref(seller)));
    seller.into_iter().chain(given_lists(&spec.include).map(|(_, attribute, ids)| (attribute, ids)))
}

pub(super) fn excluded_ids(spec: &TypeSpec) -> impl Iterator<Item = (Attribute, &[Id])> {
    given_lists(&spec.exclude).map(|(_, attribute, ids)| (attribute, ids))
}

pub(super) fn listed_ids(lists: &Option<ListsSpec>) -> usize {
    given_lists(lists).map(|(_, _, ids)| ids.len()).sum()
}

fn given_lists(lists: &Option<ListsSpec>) -> impl Iterator<Item = (&'static str, Attribute, &[Id])> {
    lists
        .iter()
        .flat_map(|lists| {
            [
                ("products", Attribute::Product, &lists.products),
                ("categories", Attribute::Category, &lists.categories),
                ("brands", Attribute::Brand, &lists.brands),
                ("sellers", Attribute::Seller, &lists.sellers),
                ("tags", Attribute::Tag, &lists.tags),
            ]
        })
        .filter_map(|(name, attribute, ids)| Some((name, attribute, ids.as_deref()?)))
}
