//! How much a coupon type takes off.

use super::spec::DiscountSpec;
use crate::{Invalid, Money, Percent};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Discount {
    Percent { percent: Percent, max: Option<Money> },
    Amount(Money),
}

impl Discount {
    pub(super) fn new(spec: &DiscountSpec) -> Result<Self, Invalid> {
        match (spec.amount, spec.percent, spec.max) {
            (Some(Money::ZERO), None, None) => Err(Invalid::value("discount.amount", "must be at least 1")),
            (Some(amount), None, None) => Ok(Self::Amount(amount)),
            (Some(_), None, Some(_)) => Err(Invalid::value("discount.max", "goes with percent, not with amount")),
            (None, Some(_), Some(Money::ZERO)) => Err(Invalid::value("discount.max", "must be at least 1")),
            (None, Some(percent), max) => Ok(Self::Percent { percent, max }),
            _ => Err(Invalid::value("discount", "give exactly one of amount and percent")),
        }
    }

    /// The discount when `base` is still to pay on the target lines.
    pub fn on(self, base: Money) -> Money {
        match self {
            Self::Percent { percent, max } => percent.of(base).min(max.unwrap_or(base)),
            Self::Amount(amount) => amount.min(base),
        }
    }

    /// The most basis points of its base that it can take.
    pub(crate) fn rate_max(self) -> u64 {
        match self {
            Self::Percent { percent, .. } => percent.basis_points(),
            Self::Amount(_) => Percent::WHOLE,
        }
    }
}
