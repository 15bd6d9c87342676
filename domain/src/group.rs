//! A group: the first-X limit and the money budget that several coupon types draw on.

use crate::{Currency, Id, Invalid, Money};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caps {
    pub limit: Option<u64>,
    pub budget: Option<Money>,
    pub currency: Option<Currency>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    pub used: u64,
    pub held: u64,
    /// By held and used coupons together.
    pub spent: Money,
}

/// What a group can still give.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Headroom {
    pub uses: u64,
    pub budget: Money,
}

impl Headroom {
    pub const UNLIMITED: Self = Self { uses: u64::MAX, budget: Money(u64::MAX) };

    pub fn is_none_left(self) -> bool {
        self.uses == 0 || self.budget == Money::ZERO
    }
}

/// One coupon's effect on its group.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Draw {
    pub group: Id,
    pub movement: Movement,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Movement {
    /// `needs` is the coupon's discount on its own, by which it was found applicable.
    Take {
        hold: bool,
        spend: Money,
        needs: Money,
    },
    Confirm,
    ReleaseHold {
        spend: Money,
    },
    GiveBack {
        spend: Money,
        with_use: bool,
    },
}

impl Caps {
    pub fn check(&self) -> Result<(), Invalid> {
        match (self.limit, self.budget, self.currency) {
            (None, None, _) => Err(Invalid::value("limit", "a group needs a limit, a budget or both")),
            (_, Some(_), None) => Err(Invalid::value("currency", "required with a budget")),
            _ => Ok(()),
        }
    }

    /// `None` when `usage` is past a cap.
    pub fn headroom(&self, usage: Usage) -> Option<Headroom> {
        Some(Headroom {
            uses: self.limit.unwrap_or(u64::MAX).checked_sub(usage.used + usage.held)?,
            budget: Money(self.budget.map_or(u64::MAX, |budget| budget.0).checked_sub(usage.spent.0)?),
        })
    }

    /// The usage after `movement`, or `None` when the group cannot give that much.
    pub fn admit(&self, usage: Usage, movement: Movement) -> Option<Usage> {
        let Usage { used, held, spent } = usage;
        let one_less = |count: u64| count.checked_sub(1).expect("a group counts every use that comes back");
        Some(match movement {
            Movement::Take { hold, spend, needs } => {
                self.headroom(usage).filter(|room| room.uses > 0 && room.budget >= needs.max(spend))?;
                Usage { used: used + u64::from(!hold), held: held + u64::from(hold), spent: spent + spend }
            }
            Movement::Confirm => Usage { used: used + 1, held: one_less(held), spent },
            Movement::ReleaseHold { spend } => Usage { used, held: one_less(held), spent: spent - spend },
            Movement::GiveBack { spend, with_use } => {
                Usage { used: if with_use { one_less(used) } else { used }, held, spent: spent - spend }
            }
        })
    }

    /// Whether a type in `currency` may draw on this group.
    pub fn takes(&self, currency: Currency) -> bool {
        self.budget.is_none() || self.currency == Some(currency)
    }
}
