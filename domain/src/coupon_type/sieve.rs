//! Rules out most pairs of a coupon and a line without comparing their ids.
//!
//! A basket's ids are hashed into buckets once. A type names the buckets of a few ids, one of which
//! every eligible line must have. What gets through is still checked in full.

use crate::Id;
use crate::basket::{Basket, Line};

const BUCKETS: usize = 512;
const GATE_IDS_MAX: usize = 4;

/// What a list of ids is matched against.
#[derive(Debug, Clone, Copy)]
pub enum Attribute {
    Product,
    Seller,
    Brand,
    Category,
    Tag,
}

impl Attribute {
    const ALL: [Self; 5] = [Self::Product, Self::Seller, Self::Brand, Self::Category, Self::Tag];

    pub(super) fn of(self, line: &Line) -> &[Id] {
        match self {
            Self::Product => line.product_id.as_slice(),
            Self::Seller => line.seller_id.as_slice(),
            Self::Brand => line.brand_id.as_slice(),
            Self::Category => &line.categories,
            Self::Tag => &line.tags,
        }
    }

    fn bucket(self, id: &Id) -> u16 {
        (xxhash_rust::xxh3::xxh3_64_with_seed(id.as_bytes(), self as u64) % BUCKETS as u64) as u16
    }
}

/// Buckets, repeated to fill it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Gate([u16; GATE_IDS_MAX]);

impl Gate {
    /// From the first of `required` that is short enough. Without one, it lets every line through.
    pub(super) fn new<'a>(mut required: impl Iterator<Item = (Attribute, &'a [Id])>) -> Self {
        match required.find(|(_, ids)| (1..=GATE_IDS_MAX).contains(&ids.len())) {
            Some((attribute, ids)) => Self(std::array::from_fn(|at| attribute.bucket(&ids[at % ids.len()]))),
            None => Self([BUCKETS as u16; GATE_IDS_MAX]),
        }
    }
}

/// Bit `n` stands for the lines at `n`, `n + 64` and so on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Lines(u64);

impl Lines {
    pub const ALL: Self = Self(u64::MAX);
    pub const NONE: Self = Self(0);

    /// Visits the positions below `count`, ascending.
    #[inline]
    pub fn for_each(self, count: usize, mut visit: impl FnMut(usize)) {
        for first in (0..count).step_by(64) {
            let mut rest = self.0 & u64::MAX >> 64_usize.saturating_sub(count - first);
            while rest != 0 {
                visit(first + rest.trailing_zeros() as usize);
                rest &= rest - 1;
            }
        }
    }
}

/// By bucket, the lines that have an id in it. One more holds them all.
pub(crate) struct Sieve([u64; BUCKETS + 1]);

impl Sieve {
    pub const EMPTY: Self = Self([0; BUCKETS + 1]);

    pub fn fill(&mut self, basket: &Basket) {
        self.0[BUCKETS] = Lines::ALL.0;
        for (position, line) in basket.lines.iter().enumerate() {
            for attribute in Attribute::ALL {
                attribute
                    .of(line)
                    .iter()
                    .for_each(|id| self.0[usize::from(attribute.bucket(id))] |= 1 << (position % 64));
            }
        }
    }

    pub fn sift(&self, gate: Gate) -> Lines {
        Lines(gate.0.iter().fold(0, |lines, &bucket| lines | self.0[usize::from(bucket)]))
    }
}
