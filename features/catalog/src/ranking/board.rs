//! Every product's score and categories, as of one place in the record of sales.

use crate::numbers::Numbered;
use crate::score::{HalfLife, Score};
use kupon_actors::event::Sale;
use kupon_domain::Id;
use kupon_store::log::Bookmark;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

pub(crate) struct Board {
    pub(super) half_life: HalfLife,
    pub(super) bookmark: Bookmark,
    pub(super) categories: Numbered,
    /// This and the next go by product number.
    pub(super) standings: Vec<Standing>,
    /// Apart, so that sorting a long list reads eight bytes a product.
    rough: Vec<u64>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Standing {
    pub score: Score,
    memberships: SmallVec<[Membership; 3]>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Membership {
    category: u32,
    /// Those that name the category, and stand.
    purchases: u32,
    /// What the catalog has said, if anything. That decides, so a product leaves a category that it is moved out of.
    is_shelved: Option<bool>,
}

impl Default for Board {
    fn default() -> Self {
        Self::new(HalfLife::DEFAULT)
    }
}

impl Standing {
    pub fn categories(&self) -> impl Iterator<Item = u32> {
        self.memberships.iter().filter(|it| it.is_shelved.unwrap_or(it.purchases > 0)).map(|it| it.category)
    }

    fn membership(&mut self, category: u32) -> &mut Membership {
        let known = self.memberships.iter().position(|known| known.category == category);
        let at = known.unwrap_or_else(|| {
            self.memberships.push(Membership { category, purchases: 0, is_shelved: None });
            self.memberships.len() - 1
        });
        &mut self.memberships[at]
    }
}

impl Board {
    pub(super) fn new(half_life: HalfLife) -> Self {
        let (bookmark, categories, standings, rough) = Default::default();
        Self { half_life, bookmark, categories, standings, rough }
    }

    pub fn rough(&self, number: u32) -> u64 {
        self.rough.get(number as usize).copied().unwrap_or(0)
    }

    pub fn score(&self, number: u32) -> Option<&Score> {
        self.standings.get(number as usize).map(|standing| &standing.score)
    }

    pub(super) fn change(&mut self, number: u32, change: impl FnOnce(&mut Standing)) {
        let at = number as usize;
        if at >= self.standings.len() {
            self.standings.resize_with(at + 1, Standing::default);
            self.rough.resize(at + 1, 0);
        }
        change(&mut self.standings[at]);
        self.rough[at] = self.standings[at].score.rough();
    }

    fn number_categories(&mut self, ids: &[Id]) -> SmallVec<[u32; 8]> {
        let known = &mut self.categories;
        ids.iter().map(|id| known.get_index_of(id).unwrap_or_else(|| known.insert_full(id.clone()).0) as u32).collect()
    }

    pub(super) fn apply(&mut self, number: u32, sale: &Sale) {
        let (Sale::Sold { categories, .. } | Sale::TakenBack { categories, .. } | Sale::Shelved { categories, .. }) =
            sale;
        let (half_life, categories) = (self.half_life, self.number_categories(categories));
        self.change(number, |standing| {
            match *sale {
                Sale::Sold { at, .. } => standing.score.add(half_life.moment(at)),
                Sale::TakenBack { at, .. } => standing.score.take_back(half_life.moment(at)),
                Sale::Shelved { .. } => {
                    standing.memberships.iter_mut().for_each(|it| it.is_shelved = it.is_shelved.map(|_| false))
                }
            }
            for &category in &categories {
                let membership = standing.membership(category);
                match sale {
                    Sale::Sold { .. } => membership.purchases = membership.purchases.saturating_add(1),
                    Sale::TakenBack { .. } => membership.purchases = membership.purchases.saturating_sub(1),
                    Sale::Shelved { .. } => membership.is_shelved = Some(true),
                }
            }
            standing.memberships.retain(|membership| membership.is_shelved.is_some() || membership.purchases > 0);
        });
    }
}
