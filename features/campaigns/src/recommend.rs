//! Lower limits around a seller's average basket, each with a few discounts to pick from.

use kupon_domain::Money;
use serde::Serialize;
use utoipa::ToSchema;

/// In percent of the average basket, and of the lower limit.
const LIMITS: [u64; 5] = [75, 100, 125, 150, 200];
const DISCOUNTS: [u64; 4] = [5, 10, 15, 20];
/// A limit a little above the average makes baskets grow by more than the discount costs.
const RECOMMENDED: (u64, u64) = (125, 10);

#[derive(Debug, Serialize, ToSchema)]
pub struct Recommendation {
    recommended: Choice,
    /// A row for each lower limit, ascending; in it, the discounts ascend.
    matrix: Vec<Vec<Choice>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, ToSchema)]
pub struct Choice {
    min_spend: Money,
    /// A fixed amount off.
    discount: Money,
    /// How many the budget buys.
    coupons: u64,
}

/// To a figure that a shopper would read at a glance: 120, 250 or 350, not 347.
fn round_off(amount: u64) -> u64 {
    let unit = 10_u64.pow(amount.max(10).ilog10() - 1);
    let step = if amount >= 30 * unit { 5 * unit } else { unit };
    ((amount + step / 2) / step * step).max(1)
}

pub fn recommend(average_basket: Money, budget: Money) -> Recommendation {
    let choice = |limit: u64, discount: u64| {
        let min_spend = round_off(average_basket.0 * limit / 100);
        let discount = round_off(min_spend * discount / 100);
        Choice { min_spend: Money(min_spend), discount: Money(discount), coupons: budget.0 / discount }
    };
    let mut matrix: Vec<Vec<_>> = LIMITS.iter().map(|&limit| DISCOUNTS.map(|it| choice(limit, it)).into()).collect();
    matrix.iter_mut().for_each(Vec::dedup);
    matrix.dedup();
    Recommendation { recommended: choice(RECOMMENDED.0, RECOMMENDED.1), matrix }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_choice_fits_the_budget_and_costs_no_more_than_its_limit() {
        for average in (0..=15).flat_map(|power| [1, 3, 7].map(|digit| (digit * 10_u64.pow(power)).min(10_u64.pow(15))))
        {
            let Recommendation { recommended, matrix } = recommend(Money(average), Money(1_000_000));
            assert!(matrix.concat().contains(&recommended) && matrix.is_sorted_by_key(|row| row[0].min_spend));
            for Choice { min_spend, discount, coupons } in matrix.concat() {
                assert!(
                    discount <= min_spend && (coupons * discount.0..(coupons + 1) * discount.0).contains(&1_000_000)
                );
            }
        }
    }
}
