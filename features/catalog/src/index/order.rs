//! The orders of a product list, and a place in one.

use crate::{numbers::Numbered, ranking::Board};
use kupon_domain::{Id, Invalid};
use serde::{Deserialize, Serialize};
use std::cmp::Ordering;

/// Ties go by id.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ProductSort {
    #[default]
    Popular,
    Newest,
    PriceAsc,
    PriceDesc,
}

/// The last product of a page. The next page starts after it, so a change elsewhere shifts nothing.
#[derive(Serialize, Deserialize)]
pub(super) struct Place {
    pub sort: ProductSort,
    pub key: u64,
    pub id: Id,
}

impl Place {
    pub fn read(cursor: &[u8], sort: ProductSort) -> Result<Self, Invalid> {
        let place = postcard::from_bytes::<Self>(cursor).ok().filter(|place| place.sort == sort);
        place.ok_or_else(|| Invalid::value("cursor", "give the `next` of the page before, with the same sort"))
    }

    pub fn write(&self) -> Vec<u8> {
        postcard::to_stdvec(self).expect("a place can be encoded")
    }
}

#[derive(Clone, Copy)]
pub(super) struct Hit {
    /// Less comes first.
    pub key: u64,
    pub number: u32,
    pub id_rank: u32,
    pub segment: u32,
    pub doc: u32,
}

/// Decides between products with the same key.
pub(super) struct Ties<'a> {
    /// For `popular`, whose key is only the start of a score.
    pub board: Option<&'a Board>,
    pub ids: &'a Numbered,
}

impl Ties<'_> {
    pub fn has_score(&self, key: u64) -> bool {
        self.board.is_some() && key != u64::MAX
    }

    pub fn by_score(&self, key: u64, [first, second]: [u32; 2]) -> Ordering {
        let board = self.board.filter(|_| self.has_score(key));
        board.map_or(Ordering::Equal, |board| board.score(second).cmp(&board.score(first)))
    }

    pub fn compare(&self, a: &Hit, b: &Hit) -> Ordering {
        a.key.cmp(&b.key).then_with(|| self.by_score(a.key, [a.number, b.number])).then_with(|| {
            let id = |hit: &Hit| &self.ids[hit.number as usize];
            if a.segment == b.segment { a.id_rank.cmp(&b.id_rank) } else { id(a).cmp(id(b)) }
        })
    }

    /// The place's own product, if it still has the score that it had there.
    pub fn number_at(&self, place: &Place) -> Option<u32> {
        let number = self.ids.get_index_of(&place.id)? as u32;
        (!self.board?.rough(number) == place.key).then_some(number)
    }
}

/// Keeps the first so many of the hits that it is offered.
pub(super) struct Leaders<'a> {
    ties: &'a Ties<'a>,
    count: usize,
    hits: Vec<Hit>,
    /// None that comes after it can be among them.
    pub last: Option<Hit>,
}

impl<'a> Leaders<'a> {
    pub fn new(ties: &'a Ties<'a>, count: usize) -> Self {
        Self { ties, count, hits: Vec::with_capacity(2 * count), last: None }
    }

    pub fn offer(&mut self, hit: Hit) {
        if self.last.is_none_or(|last| self.ties.compare(&hit, &last).is_lt()) {
            self.hits.push(hit);
            if self.hits.len() == 2 * self.count {
                self.last = Some(*self.hits.select_nth_unstable_by(self.count - 1, |a, b| self.ties.compare(a, b)).1);
                self.hits.truncate(self.count);
            }
        }
    }

    pub fn into_sorted(mut self) -> Vec<Hit> {
        self.hits.sort_unstable_by(|a, b| self.ties.compare(a, b));
        self.hits.truncate(self.count);
        self.hits
    }
}
