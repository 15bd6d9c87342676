//! Finds the set of coupons that saves most.
//!
//! Coupons that share no stack, group or line cannot affect each other, and the tie-breaks split
//! the same way, so each connected part is solved alone. Most parts are a single stack.

mod bound;
mod greedy;
mod search;
mod sets;

use super::Candidate;
use crate::basket::Basket;
use crate::limits::ORDER_COUPONS_MAX;
use sets::{Field, Set};
use smallvec::SmallVec;

/// A part with at most this many sets is always searched to the end.
const EXACT_SETS_MAX: u64 = 4_096;
/// Shared by the larger parts of one basket. A step is about one line or one coupon visited.
const STEPS_MAX: u64 = 400_000;

pub(super) struct Choice {
    /// Positions among the candidates, ascending.
    pub members: SmallVec<[usize; 8]>,
    pub optimal: bool,
}

/// `candidates` stand in the order of application.
pub(super) fn choose(candidates: &[Candidate], basket: &Basket) -> Choice {
    if candidates.len() <= 1 {
        return Choice { members: (0..candidates.len()).collect(), optimal: true };
    }
    let mut solver = Solver { field: Field::new(candidates, basket), steps_left: STEPS_MAX, optimal: true };
    let parts = solver.field.parts();
    let mut best = Set::default();
    for part in &parts {
        let set = solver.solve(part);
        best.discount = best.discount + set.discount;
        best.members.extend(set.members);
    }
    if best.members.len() > ORDER_COUPONS_MAX {
        // The limit on an order's coupons ties the parts together.
        let mut whole = parts.concat();
        whole.sort_unstable();
        best = solver.solve(&whole);
    }
    for exclusive in (0..candidates.len()).filter(|&member| candidates[member].terms.exclusive) {
        solver.field.keep_better(&mut best, solver.field.alone(exclusive));
    }
    best.members.sort_unstable();
    Choice { members: best.members, optimal: solver.optimal }
}

struct Solver<'a> {
    field: Field<'a>,
    steps_left: u64,
    optimal: bool,
}

impl Solver<'_> {
    fn solve(&mut self, part: &[usize]) -> Set {
        let stacks = self.field.stacks(part);
        let mut best = Set::default();
        if let [only] = stacks.as_slice() {
            only.iter().for_each(|&member| self.field.keep_better(&mut best, self.field.alone(member)));
            return best;
        }
        let sets = stacks.iter().fold(1u64, |sets, stack| sets.saturating_mul(stack.len() as u64 + 1));
        let mut unlimited = u64::MAX;
        let steps_left = if sets <= EXACT_SETS_MAX { &mut unlimited } else { &mut self.steps_left };
        if search::run(&mut self.field, part, stacks, &mut best, steps_left).is_err() {
            self.optimal = false;
            let fallback = greedy::run(&mut self.field, part);
            self.field.keep_better(&mut best, fallback);
        }
        best
    }
}
