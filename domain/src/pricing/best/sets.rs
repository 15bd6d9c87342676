//! The candidates as the search sees them: how they connect, and how sets of them compare.

use crate::Money;
use crate::basket::Basket;
use crate::pricing::Candidate;
use crate::pricing::shares::Balance;
use smallvec::SmallVec;
use std::cmp::{Ordering, Reverse};

pub(super) type Members = SmallVec<[usize; 8]>;

#[derive(Debug, Clone, Default)]
pub(super) struct Set {
    pub discount: Money,
    pub members: Members,
}

/// Numbers that stand in for a candidate's strings.
#[derive(Clone, Copy, Default)]
pub(super) struct Labels {
    pub stack: usize,
    pub group: Option<usize>,
    /// Its position by `(end, type id)`.
    pub rank: usize,
}

pub(super) struct Field<'a> {
    pub candidates: &'a [Candidate<'a>],
    pub basket: &'a Basket,
    pub labels: Vec<Labels>,
    /// Between calls, always the basket's own amounts.
    pub balance: Balance,
}

impl<'a> Field<'a> {
    pub fn new(candidates: &'a [Candidate<'a>], basket: &'a Basket) -> Self {
        let mut labels = vec![Labels::default(); candidates.len()];
        let mut members: SmallVec<[usize; 32]> = (0..candidates.len()).collect();
        // A stack or a group is labelled by the position of one of its members.
        members.sort_unstable_by_key(|&member| &candidates[member].terms.stack);
        for stack in members.chunk_by(|&a, &b| candidates[a].terms.stack == candidates[b].terms.stack) {
            stack.iter().for_each(|&member| labels[member].stack = stack[0]);
        }
        members.sort_unstable_by_key(|&member| candidates[member].urgency());
        members.iter().enumerate().for_each(|(rank, &member)| labels[member].rank = rank);
        members.retain(|member| candidates[*member].terms.group().is_some());
        members.sort_unstable_by_key(|&member| candidates[member].terms.group());
        for group in members.chunk_by(|&a, &b| candidates[a].terms.group() == candidates[b].terms.group()) {
            group.iter().for_each(|&member| labels[member].group = Some(group[0]));
        }
        Self { candidates, basket, labels, balance: Balance::new(basket) }
    }

    /// The candidates that are not exclusive, split where nothing connects them. Each part ascends.
    pub fn parts(&self) -> Vec<Members> {
        let mut links = Links((0..self.candidates.len()).collect());
        let mut last_on_line: SmallVec<[Option<usize>; 16]> = smallvec::smallvec![None; self.basket.lines.len()];
        let mut members: SmallVec<[usize; 32]> =
            (0..self.candidates.len()).filter(|&member| !self.candidates[member].terms.exclusive).collect();
        for &member in &members {
            let Labels { stack, group, .. } = self.labels[member];
            links.join(member, stack);
            links.join(member, group.unwrap_or(member));
            let mut joined = None;
            for &line in &self.candidates[member].targets {
                // Wide coupons find the same one before them on line after line.
                if let Some(before) =
                    last_on_line[usize::from(line)].replace(member).filter(|&before| Some(before) != joined)
                {
                    links.join(member, *joined.insert(before));
                }
            }
        }
        let roots: SmallVec<[usize; 32]> = (0..self.candidates.len()).map(|member| links.root(member)).collect();
        members.sort_by_key(|&member| roots[member]);
        members.chunk_by(|&a, &b| roots[a] == roots[b]).map(Members::from).collect()
    }

    pub fn stacks(&self, part: &[usize]) -> Vec<Members> {
        let mut members: SmallVec<[usize; 32]> = part.into();
        members.sort_by_key(|&member| self.labels[member].stack);
        members.chunk_by(|&a, &b| self.labels[a].stack == self.labels[b].stack).map(Members::from).collect()
    }

    pub fn may_join(&self, member: usize, others: &[usize]) -> bool {
        let mine = self.labels[member];
        let clashes =
            |theirs: Labels| theirs.stack == mine.stack || (mine.group.is_some() && theirs.group == mine.group);
        !others.iter().any(|&other| clashes(self.labels[other]))
    }

    pub fn alone(&self, member: usize) -> Set {
        Set { discount: self.candidates[member].discount, members: smallvec::smallvec![member] }
    }

    /// Applies `members`, leaving out any that would give nothing, as checkout would refuse those.
    pub fn evaluate(&mut self, members: &[usize]) -> Set {
        let mut set = Set { discount: Money::ZERO, members: members.into() };
        set.members.sort_unstable();
        set.members.retain(|member| {
            let discount = self.balance.deduct(&self.candidates[*member]);
            set.discount = set.discount + discount;
            discount > Money::ZERO
        });
        for &member in &set.members {
            self.balance.restore(&self.candidates[member], self.basket);
        }
        set
    }

    pub fn keep_better(&self, best: &mut Set, other: Set) {
        let merit = |set: &Set| (Reverse(set.discount), set.members.len());
        let order = merit(&other).cmp(&merit(best)).then_with(|| self.compare_urgency(&other.members, &best.members));
        if order == Ordering::Less {
            *best = other;
        }
    }

    pub fn compare_urgency(&self, a: &[usize], b: &[usize]) -> Ordering {
        let ranks = |members: &[usize]| {
            let mut ranks: SmallVec<[usize; 32]> = members.iter().map(|&member| self.labels[member].rank).collect();
            ranks.sort_unstable();
            ranks
        };
        ranks(a).cmp(&ranks(b))
    }
}

/// Union-find over candidates.
struct Links(SmallVec<[usize; 32]>);

impl Links {
    fn root(&mut self, mut member: usize) -> usize {
        while self.0[member] != member {
            self.0[member] = self.0[self.0[member]];
            member = self.0[member];
        }
        member
    }

    fn join(&mut self, a: usize, b: usize) {
        let (a, b) = (self.root(a), self.root(b));
        self.0[a.max(b)] = a.min(b);
    }
}
