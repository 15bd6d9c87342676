//! Branch and bound over the stacks of one part, once for each choice of anchor.

use super::bound::{Scale, Weight};
use super::sets::{Field, Members, Set};
use crate::limits::ORDER_COUPONS_MAX;
use smallvec::SmallVec;
use std::cmp::{Ordering, Reverse};

pub(super) struct OutOfSteps;

/// Improves `best` until it is the part's best set, or the steps run out.
pub(super) fn run(
    field: &mut Field,
    part: &[usize],
    mut stacks: Vec<Members>,
    best: &mut Set,
    steps_left: &mut u64,
) -> Result<(), OutOfSteps> {
    let candidates = field.candidates;
    let width = |stack: &Members| stack.iter().map(|&member| (candidates[member].targets.len(), member)).max();
    let widest = (0..stacks.len()).max_by_key(|&stack| width(&stacks[stack])).unwrap_or(0);
    let mut anchors = stacks.swap_remove(widest);
    anchors.sort_unstable_by_key(|&member| (Reverse(candidates[member].discount), field.labels[member].rank));
    let largest = |stack: &Members| stack.iter().map(|&member| candidates[member].discount).max().unwrap_or_default();
    stacks.sort_by_cached_key(|stack| Reverse(largest(stack)));
    let others_max: u128 = stacks.iter().map(|stack| u128::from(largest(stack).0)).sum();

    let mut scale = Scale::new(field, part, field.labels[anchors[0]].stack);
    for anchor in anchors.iter().copied().map(Some).chain([None]) {
        let weight = scale.set_anchor(field, anchor);
        if weight.plain + others_max < best.discount.0.into() {
            break;
        }
        let levels = Levels::new(field, &scale, &stacks, weight);
        let mut search = Search { field, levels: &levels, best, steps_left, chosen: anchor.into_iter().collect() };
        search.spend(stacks.iter().flatten().map(|&member| candidates[member].targets.len()).sum())?;
        search.extend(0, weight)?;
    }
    Ok(())
}

/// The stacks other than the anchor's, weighed against one anchor, largest discount first.
struct Levels {
    options: Vec<SmallVec<[(usize, Weight); 4]>>,
    /// `before[n]` sums the greatest weights of the first `n` stacks.
    before: Vec<Weight>,
}

impl Levels {
    fn new(field: &mut Field, scale: &Scale, stacks: &[Members], anchor: Weight) -> Self {
        let mut levels = Self { options: Vec::with_capacity(stacks.len()), before: vec![Weight::default()] };
        let mut sum = Weight::default();
        for stack in stacks {
            let options: SmallVec<_> = stack.iter().map(|&member| (member, scale.weigh(field, member))).collect();
            sum = sum + options.iter().fold(Weight::default(), |max, &(_, weight)| max.max(weight));
            levels.before.push(sum);
            levels.options.push(options);
        }
        // The first set tried should be the one that reaches the tighter bound.
        let by_net = (anchor + sum).net_binds();
        for options in &mut levels.options {
            options.sort_unstable_by_key(|&(member, weight)| {
                (Reverse(if by_net { weight.net } else { weight.plain }), field.labels[member].rank)
            });
        }
        levels
    }

    /// The most that `slots` more coupons from the stacks at `from` and later can add.
    fn rest(&self, from: usize, slots: usize) -> Weight {
        let all = self.options.len();
        let plain = self.before[all.min(from + slots)].plain - self.before[from].plain;
        Weight { plain, net: if slots == 0 { 0 } else { self.before[all].net - self.before[from].net } }
    }
}

struct Search<'s, 'a> {
    field: &'s mut Field<'a>,
    levels: &'s Levels,
    best: &'s mut Set,
    steps_left: &'s mut u64,
    chosen: SmallVec<[usize; 32]>,
}

impl Search<'_, '_> {
    /// Tries every set that adds to `chosen` from the stacks at `from` and later, then `chosen` itself.
    fn extend(&mut self, from: usize, weight: Weight) -> Result<(), OutOfSteps> {
        let levels = self.levels;
        for level in from..levels.options.len() {
            if self.chosen.len() == ORDER_COUPONS_MAX || !self.may_win(level, weight)? {
                break;
            }
            for &(member, added) in &levels.options[level] {
                self.spend(1)?;
                self.chosen.push(member);
                if self.may_win(level + 1, weight + added)?
                    && self.field.may_join(member, &self.chosen[..self.chosen.len() - 1])
                {
                    self.extend(level + 1, weight + added)?;
                }
                self.chosen.pop();
            }
        }
        if self.may_win(levels.options.len(), weight)? {
            let set = self.field.evaluate(&self.chosen);
            self.field.keep_better(self.best, set);
            self.spend(self.chosen.iter().map(|&member| self.field.candidates[member].targets.len()).sum())?;
        }
        Ok(())
    }

    fn may_win(&mut self, from: usize, weight: Weight) -> Result<bool, OutOfSteps> {
        let slots = ORDER_COUPONS_MAX - self.chosen.len();
        Ok(match (weight + self.levels.rest(from, slots)).against(self.best.discount) {
            Ordering::Less => false,
            Ordering::Greater => true,
            Ordering::Equal => {
                self.spend(self.levels.options.len())?;
                self.may_win_tie(from, weight)
            }
        })
    }

    /// The best discount can be matched but not passed: can it be with fewer or more urgent coupons?
    fn may_win_tie(&self, from: usize, weight: Weight) -> bool {
        let (levels, best) = (self.levels, &*self.best);
        let reaches = |weight: Weight| weight.against(best.discount) != Ordering::Less;
        let Some(slots) = best.members.len().checked_sub(self.chosen.len()) else {
            return false;
        };
        if !reaches(weight + levels.rest(from, slots)) {
            return false;
        }
        // A stack without which the discount is out of reach is in every such set.
        let all = weight + levels.rest(from, levels.options.len());
        let mut hopeful = self.chosen.clone();
        for level in from..levels.options.len() {
            let without = all - (levels.before[level + 1] - levels.before[level]);
            if !reaches(without) {
                let viable = levels.options[level].iter().filter(|&&(_, added)| reaches(without + added));
                match viable.map(|&(member, _)| member).min_by_key(|&member| self.field.labels[member].rank) {
                    Some(member) => hopeful.push(member),
                    None => return false,
                }
            }
        }
        let order = hopeful.len().cmp(&best.members.len());
        order.then_with(|| self.field.compare_urgency(&hopeful, &best.members)) == Ordering::Less
    }

    fn spend(&mut self, steps: usize) -> Result<(), OutOfSteps> {
        *self.steps_left = self.steps_left.checked_sub(steps as u64).ok_or(OutOfSteps)?;
        Ok(())
    }
}
