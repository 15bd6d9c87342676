//! What an order adds to the statistics.

use super::{Order, OrderLine, OrderStatus};
use crate::basket::LineKind;
use crate::statistics::{Figures, Scope};

impl OrderLine {
    fn value_kept(&self) -> i64 {
        (self.line.amount - self.back(self.line.amount)).0 as i64
    }
}

impl Order {
    /// Changes to add up. A scope may stand more than once.
    pub fn figures_since(&self, before: Option<&Self>) -> Vec<(Scope, Figures)> {
        let mut figures = self.figures();
        figures.extend(before.into_iter().flat_map(Self::figures).map(|(scope, figures)| (scope, figures.reversed())));
        figures
    }

    fn figures(&self) -> Vec<(Scope, Figures)> {
        if self.status != OrderStatus::Confirmed {
            return Vec::new();
        }
        let mut kept: Vec<_> =
            self.lines.iter().filter(|it| it.line.kind == LineKind::Goods && !it.is_all_back()).collect();
        kept.sort_unstable_by_key(|line| &line.line.seller_id);
        let as_order = |lines: &[&OrderLine]| Figures {
            orders: (!lines.is_empty()).into(),
            order_value: lines.iter().map(|line| line.value_kept()).sum(),
            ..Figures::default()
        };
        let by_seller = kept.chunk_by(|a, b| a.line.seller_id == b.line.seller_id);
        let mut figures = Vec::with_capacity(2 + kept.len() + 2 * self.coupons.len());
        figures.push((Scope::All, as_order(&kept)));
        figures.extend(
            by_seller
                .filter_map(|lines| Some((Scope::Funder(Some(lines[0].line.seller_id.clone()?)), as_order(lines)))),
        );
        let whole_value = figures[0].1.order_value;
        for coupon in self.coupons.iter().filter(|coupon| !coupon.returned) {
            let shares = coupon.funding.shares.iter();
            let spend =
                shares.map(|it| (it.discount - self.lines[usize::from(it.line)].back(it.discount)).0 as i64).sum();
            let mut value = 0;
            for scope in [Scope::All, Scope::Funder(coupon.funding.seller.clone())] {
                let at = figures.iter().position(|(known, _)| *known == scope).unwrap_or(figures.len());
                figures.extend((at == figures.len()).then(|| (scope, Figures::default())));
                let totals = &mut figures[at].1;
                value = if coupon.funding.seller.is_none() { whole_value } else { totals.order_value };
                // An order's value counts once, however many of the scope's coupons it used.
                (totals.used, totals.spend, totals.basket_value) = (totals.used + 1, totals.spend + spend, value);
            }
            let used = Figures { used: 1, spend, basket_value: value, ..Figures::default() };
            figures.push((Scope::Type(coupon.funding.type_id.clone()), used));
        }
        figures
    }
}
