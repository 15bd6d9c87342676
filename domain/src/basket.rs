//! A basket as a client sends it, and the checked form that pricing works on.

use crate::limits::{BASKET_LINES_MAX, LINE_UNITS_MAX, MONEY_MAX};
use crate::{Currency, Id, Invalid, Money};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "a basket object")]
#[schema(as = Basket)]
pub struct BasketSpec {
    currency: Currency,
    channel: Option<Id>,
    payment_method: Option<Id>,
    region: Option<Id>,
    segments: Option<Vec<Id>>,
    first_order: Option<bool>,
    lines: Vec<LineSpec>,
}

#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "a line object")]
#[schema(as = Line)]
pub struct LineSpec {
    /// Unique in the basket.
    id: Id,
    kind: Option<LineKind>,
    /// Required for goods.
    product_id: Option<Id>,
    seller_id: Option<Id>,
    brand_id: Option<Id>,
    /// Every category that the product is in, ancestors too.
    categories: Option<Vec<Id>>,
    tags: Option<Vec<Id>>,
    unit_price: Option<Money>,
    /// The amount of the whole line, in place of `unit_price`.
    total: Option<Money>,
    /// 1 unless given. A line of quantity 0 is ignored.
    quantity: Option<u64>,
    on_sale: Option<bool>,
    coupons_allowed: Option<bool>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum LineKind {
    #[default]
    Goods,
    Shipping,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Basket {
    pub currency: Currency,
    pub channel: Option<Id>,
    pub payment_method: Option<Id>,
    pub region: Option<Id>,
    pub segments: Vec<Id>,
    pub first_order: bool,
    pub lines: Vec<Line>,
    pub subtotal: Money,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Line {
    pub id: Id,
    pub kind: LineKind,
    pub product_id: Option<Id>,
    pub seller_id: Option<Id>,
    pub brand_id: Option<Id>,
    pub categories: Vec<Id>,
    pub tags: Vec<Id>,
    pub amount: Money,
    pub quantity: u32,
    pub on_sale: bool,
    pub coupons_allowed: bool,
}

impl BasketSpec {
    pub fn check(self) -> Result<Basket, Invalid> {
        Invalid::check_count("lines", self.lines.len(), BASKET_LINES_MAX, "lines a basket")?;
        check_unique(&self.lines)?;
        let mut lines = Vec::with_capacity(self.lines.len());
        for (index, line) in self.lines.into_iter().enumerate().filter(|(_, line)| !line.is_ignored()) {
            lines.push(line.check().map_err(|invalid| invalid.within(format_args!("lines[{index}]")))?);
        }
        let subtotal: Money = lines.iter().map(|line| line.amount).sum();
        if subtotal.0 > MONEY_MAX {
            return Err(Invalid::value("lines", format!("the subtotal is {subtotal}, and the limit is 10^15")));
        }
        Ok(Basket {
            currency: self.currency,
            channel: self.channel,
            payment_method: self.payment_method,
            region: self.region,
            segments: self.segments.unwrap_or_default(),
            first_order: self.first_order.unwrap_or(false),
            lines,
            subtotal,
        })
    }
}

fn check_unique(lines: &[LineSpec]) -> Result<(), Invalid> {
    let mut ids: smallvec::SmallVec<[(&Id, usize); 16]> =
        lines.iter().zip(0..).filter(|(line, _)| !line.is_ignored()).map(|(line, index)| (&line.id, index)).collect();
    ids.sort_unstable();
    match ids.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        Some(&[(id, first), (_, second)]) => Err(Invalid::value(
            format_args!("lines[{second}].id"),
            format_args!("{id:?} is also the id of lines[{first}]; give each line its own"),
        )),
        _ => Ok(()),
    }
}

impl LineSpec {
    fn is_ignored(&self) -> bool {
        self.quantity == Some(0)
    }

    fn check(self) -> Result<Line, Invalid> {
        let quantity = self.quantity.unwrap_or(1);
        if quantity > LINE_UNITS_MAX {
            return Err(Invalid::value("quantity", format!("the limit is {LINE_UNITS_MAX} units a line")));
        }
        let kind = self.kind.unwrap_or_default();
        if kind == LineKind::Goods && self.product_id.is_none() {
            return Err(Invalid::value("product_id", "a goods line needs one"));
        }
        Ok(Line {
            amount: self.amount(quantity)?,
            id: self.id,
            kind,
            product_id: self.product_id,
            seller_id: self.seller_id,
            brand_id: self.brand_id,
            categories: self.categories.unwrap_or_default(),
            tags: self.tags.unwrap_or_default(),
            quantity: quantity as u32,
            on_sale: self.on_sale.unwrap_or(false),
            coupons_allowed: self.coupons_allowed.unwrap_or(true),
        })
    }

    fn amount(&self, quantity: u64) -> Result<Money, Invalid> {
        match (self.unit_price, self.total) {
            (None, Some(total)) => Ok(total),
            (Some(price), None) => match price.0.checked_mul(quantity) {
                Some(amount) if amount <= MONEY_MAX => Ok(Money(amount)),
                _ => Err(Invalid::value("unit_price", "unit_price × quantity passes the subtotal limit of 10^15")),
            },
            _ => Err(Invalid::value("unit_price", "give exactly one of unit_price and total")),
        }
    }
}
