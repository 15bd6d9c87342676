//! The best products of each category, kept exact as scores change without sorting the rest.

use super::{Board, List};
use crate::{numbers::Numbered, score::Score};
use foldhash::{HashMap, HashSet};
use kupon_domain::{Id, limits::TOP_SELLERS_MAX};
use kupon_store::background;
use std::cmp::Ordering;

/// More than are shown, so that a take-back seldom makes a list run short.
const KEPT: usize = 2 * TOP_SELLERS_MAX;

/// By category number; `None` is the whole site.
#[derive(Default)]
pub(super) struct Leaders(HashMap<Option<u32>, Top>);

/// Holds exactly those products of its category that rank at or above the floor.
#[derive(Default)]
struct Top {
    numbers: Vec<u32>,
    floor: Option<Floor>,
}

struct Floor {
    rough: u64,
    score: Score,
    id: Id,
}

pub(super) struct Judge<'a> {
    pub board: &'a Board,
    pub ids: &'a Numbered,
}

impl Judge<'_> {
    /// Less is better.
    fn compare(&self, a: u32, b: u32) -> Ordering {
        let (board, id) = (self.board, |number: u32| &self.ids[number as usize]);
        board.rough(b).cmp(&board.rough(a)).then_with(|| board.score(b).cmp(&board.score(a)).then(id(a).cmp(id(b))))
    }

    fn reaches(&self, number: u32, floor: &Floor) -> bool {
        let exactly =
            || self.board.score(number).cmp(&Some(&floor.score)).then(floor.id.cmp(&self.ids[number as usize]));
        self.board.rough(number).cmp(&floor.rough).then_with(exactly).is_ge()
    }

    /// The lists in which a product may stand.
    fn lists_of(&self, number: u32) -> impl Iterator<Item = Option<u32>> {
        let standing = self.board.standings.get(number as usize).filter(|standing| !standing.score.is_zero());
        standing.into_iter().flat_map(|standing| standing.categories().map(Some).chain([None]))
    }
}

impl Top {
    fn offer(&mut self, number: u32, judge: &Judge) -> bool {
        let is_in = self.floor.as_ref().is_none_or(|floor| judge.reaches(number, floor));
        self.numbers.extend(is_in.then_some(number));
        if self.numbers.len() >= 2 * KEPT {
            let last = *self.numbers.select_nth_unstable_by(KEPT - 1, |&a, &b| judge.compare(a, b)).1;
            let (rough, score) = (judge.board.rough(last), judge.board.score(last).cloned().unwrap_or_default());
            self.floor = Some(Floor { rough, score, id: judge.ids[last as usize].clone() });
            self.numbers.truncate(KEPT);
        }
        is_in
    }

    fn runs_short(&self) -> bool {
        self.floor.is_some() && self.numbers.len() < TOP_SELLERS_MAX
    }
}

/// Products that are about to change, and the lists in which they may stand until then.
#[derive(Default)]
pub(super) struct Movers {
    numbers: HashSet<u32>,
    lists: HashSet<Option<u32>>,
}

impl Movers {
    pub fn note(&mut self, board: &Board, number: u32) {
        if self.numbers.insert(number) && board.rough(number) > 0 {
            self.lists.extend(board.standings[number as usize].categories().map(Some).chain([None]));
        }
    }

    pub fn everyone(board: &Board) -> Self {
        Self {
            numbers: (0..board.standings.len() as u32).filter(|&it| board.rough(it) > 0).collect(),
            ..Self::default()
        }
    }
}

impl Leaders {
    /// Returns the lists that may have changed, by category.
    pub fn update(&mut self, movers: Movers, judge: &Judge) -> Vec<(Option<Id>, List)> {
        let mut changed = HashSet::default();
        for list in movers.lists {
            let numbers = &mut self.0.entry(list).or_default().numbers;
            changed
                .extend((numbers.extract_if(.., |number| movers.numbers.contains(number)).count() > 0).then_some(list));
        }
        for &number in &movers.numbers {
            background::step();
            changed.extend(judge.lists_of(number).filter(|list| self.0.entry(*list).or_default().offer(number, judge)));
        }
        self.refill(changed.iter().filter(|list| self.0[list].runs_short()).copied().collect(), judge);
        let name = |list: Option<u32>| list.map(|category| judge.board.categories[category as usize].clone());
        changed.into_iter().map(|list| (name(list), self.show(list, judge))).collect()
    }

    /// One pass over all products, however many lists need it.
    fn refill(&mut self, lists: HashSet<Option<u32>>, judge: &Judge) {
        self.0.retain(|list, _| !lists.contains(list));
        for number in (0..judge.board.standings.len() as u32).take_while(|_| !lists.is_empty()) {
            for list in judge.lists_of(number).filter(|list| lists.contains(list)) {
                self.0.entry(list).or_default().offer(number, judge);
            }
        }
    }

    fn show(&mut self, list: Option<u32>, judge: &Judge) -> List {
        let numbers = &mut self.0.entry(list).or_default().numbers;
        numbers.sort_by(|&a, &b| judge.compare(a, b));
        let shown = |&number: &u32| Some((judge.ids[number as usize].clone(), judge.board.score(number)?.magnitude()?));
        numbers.iter().take(TOP_SELLERS_MAX).filter_map(shown).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use kupon_actors::event::Sale;
    use kupon_domain::Timestamp;
    use rand::prelude::*;

    #[test]
    fn the_lists_equal_a_full_sort_through_sales_take_backs_and_moves() {
        let id = |prefix: &str, number: u32| format!("{prefix}{number}").parse::<Id>().unwrap();
        let ids: Numbered = (0..1_500).map(|number| id("p", number)).collect();
        for seed in 0..4 {
            let rng = &mut StdRng::seed_from_u64(seed);
            let (mut board, mut leaders, mut shown) = (Board::default(), Leaders::default(), HashMap::default());
            let mut standing = Vec::<(u32, Timestamp, Vec<Id>)>::new();
            for round in 0..30 {
                let mut movers = Movers::default();
                // Takes the best back first, which empties lists from the top.
                standing.sort_by_key(|(_, at, _)| *at);
                for _ in 0..rng.random_range(1..700) {
                    let (number, categories) = (rng.random_range(0..1_500), vec![id("c", rng.random_range(0..2))]);
                    let product = ids[number as usize].clone();
                    let (number, sale) = match standing.pop_if(|_| round % 3 == 2) {
                        Some((number, at, categories)) => (number, Sale::TakenBack { product, at, categories }),
                        None if rng.random_bool(0.2) => (number, Sale::Shelved { product, categories }),
                        None => {
                            let at = Timestamp::from_millis(rng.random_range(0..200) * 86_400_000);
                            standing.push((number, at, categories.clone()));
                            (number, Sale::Sold { product, at, categories })
                        }
                    };
                    movers.note(&board, number);
                    board.apply(number, &sale);
                }
                let judge = Judge { board: &board, ids: &ids };
                shown.extend(leaders.update(movers, &judge));
                for (name, list) in &shown {
                    let category = name.as_ref().map(|name| board.categories.get_index_of(name).unwrap() as u32);
                    let mut all: Vec<_> =
                        (0..1_500).filter(|&it| judge.lists_of(it).any(|list| list == category)).collect();
                    all.sort_by_key(|&number| (std::cmp::Reverse(board.score(number)), &ids[number as usize]));
                    let best = all.iter().take(TOP_SELLERS_MAX).map(|&number| &ids[number as usize]);
                    assert!(list.iter().map(|(id, _)| id).eq(best), "seed {seed}, round {round}, {name:?}");
                }
            }
            assert_eq!(shown.len(), 3);
        }
    }
}
