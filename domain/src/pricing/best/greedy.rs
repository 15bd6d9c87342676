//! The floor under a search that was cut short: add, again and again, the coupon that helps most.

use super::sets::{Field, Set};
use crate::Money;
use crate::limits::ORDER_COUPONS_MAX;
use std::cmp::Reverse;

pub(super) fn run(field: &mut Field, part: &[usize]) -> Set {
    let mut open = part.to_vec();
    open.sort_unstable_by_key(|&member| Reverse(field.candidates[member].discount));
    let mut set = Set::default();
    for _ in 0..ORDER_COUPONS_MAX {
        // A coupon adds no more than it gives alone, but for how the others' shares are rounded.
        let rounding = Money(set.members.iter().map(|&member| field.candidates[member].targets.len() as u64).sum());
        let mut next = set.clone();
        for &member in &open {
            if set.discount + field.candidates[member].discount + rounding < next.discount {
                break;
            }
            if field.may_join(member, &set.members) {
                let tried = field.evaluate(&[set.members.as_slice(), &[member]].concat());
                field.keep_better(&mut next, tried);
            }
        }
        if next.discount == set.discount {
            break;
        }
        set = next;
    }
    set
}
