//! Random baskets, each with a wallet that holds one coupon of every type.

use kupon_domain::basket::{Basket, BasketSpec, Line};
use kupon_domain::coupon_type::{CouponType, TypeNumber};
use kupon_domain::group::Headroom;
use kupon_domain::order::{self, Effects, Order, OrderRefusal, OrderSpec};
use kupon_domain::pricing::{self, Explain, Holding, Quote};
use kupon_domain::wallet::{Coupon, GrantId, Wallet};
use kupon_domain::{Id, Timestamp};
use rand::prelude::*;
use serde_json::{Value, json};

const NOW: Timestamp = Timestamp::from_millis(2_000_000_000_000);

pub fn parse<T: serde::de::DeserializeOwned>(value: &Value) -> T {
    T::deserialize(value).unwrap()
}

pub struct Market {
    pub basket: Basket,
    basket_json: Value,
    types: Vec<CouponType>,
    wallet: Wallet,
}

impl Market {
    /// Few lines and overlapping coupons. Small amounts make ties and rounding common; huge ones overflow.
    pub fn tangled(seed: u64, types: usize) -> Self {
        let rng = &mut StdRng::seed_from_u64(seed);
        let scale = *[4u64, 12, 100, 100_000, 100_000_000_000_000].choose(rng).unwrap();
        let mut lines: Vec<_> = (0..rng.random_range(1..=6)).map(|index| line(rng, index, 3, scale)).collect();
        if rng.random_bool(0.3) {
            lines.push(json!({"id": "post", "kind": "shipping", "seller_id": "s0", "total": scale / 2}));
        }
        let terms = |_| {
            let mut discount = discount(rng, scale);
            discount["on"] = json!(rng.random_bool(0.1).then_some("shipping"));
            json!({
                "discount": discount,
                "seller_id": pick(rng, 0.6, "s", 3),
                "stack": pick(rng, 0.3, "x", 3),
                "group": pick(rng, 0.25, "g", 2),
                "exclusive": rng.random_bool(0.05),
                "include": {"categories": pick(rng, 0.3, "c", 3).map(|category| [category])},
            })
        };
        Self::new(seed, lines, (0..types).map(terms).collect())
    }

    /// Three coupons a seller under five of the platform's, some of them for one category.
    pub fn of_sellers(seed: u64, sellers: usize) -> Self {
        let rng = &mut StdRng::seed_from_u64(seed);
        let mut lines: Vec<_> = (0..sellers * 3).map(|index| line(rng, index, sellers, 50_000)).collect();
        lines.iter_mut().enumerate().for_each(|(index, line)| line["seller_id"] = json!(format!("s{}", index / 3)));
        let terms = |index: usize| {
            let seller = (index < sellers * 3).then(|| format!("s{}", index / 3));
            let discount = match rng.random_range(1..=4) {
                step if rng.random() => json!({"amount": step * 1_000}),
                step => json!({"percent": step * 5, "max": rng.random_bool(0.5).then_some(20_000)}),
            };
            let category = pick(rng, 0.3, "c", 3).map(|category| [category]);
            json!({"discount": discount, "seller_id": seller, "include": {"categories": category}})
        };
        Self::new(seed, lines, (0..sellers * 3 + 5).map(terms).collect())
    }

    /// Twelve stacks of percentages on the same lines, which no bound separates.
    pub fn many_stacks(seed: u64) -> Self {
        let rng = &mut StdRng::seed_from_u64(seed);
        let lines = (0..12).map(|index| line(rng, index, 3, 50_000)).collect();
        let terms = |index: usize| {
            json!({
                "discount": {"percent": rng.random_range(5..20)},
                "stack": format!("x{}", index % 12),
                "include": {"categories": pick(rng, 0.5, "c", 3).map(|category| [category])},
            })
        };
        Self::new(seed, lines, (0..48).map(terms).collect())
    }

    /// Up to 150 lines, and types with short and long lists of every kind.
    pub fn of_lists(seed: u64) -> Self {
        const LISTS: [&str; 5] = ["products", "sellers", "brands", "categories", "tags"];
        let rng = &mut StdRng::seed_from_u64(seed);
        let ids = |rng: &mut StdRng, most: usize| -> Vec<u8> {
            (0..rng.random_range(1..=most)).map(|_| rng.random_range(0..40)).collect()
        };
        let line = |index| {
            let [product, seller, brand] = [(); 3].map(|()| ids(rng, 1)[0]);
            json!({
                "id": index, "total": 1_000, "product_id": product, "seller_id": seller, "brand_id": brand,
                "categories": ids(rng, 3), "tags": ids(rng, 2),
            })
        };
        let lines = (0..1 + seed % 150).map(line).collect();
        let terms = |_| {
            let mut terms = json!({"discount": {"percent": 10}, "stack": "one", "seller_id": pick(rng, 0.3, "", 40)});
            for side in ["include", "include", "exclude"] {
                if rng.random() {
                    terms[side][*LISTS.choose(rng).unwrap()] = json!(ids(rng, 7));
                }
            }
            terms
        };
        Self::new(seed, lines, (0..12).map(terms).collect())
    }

    /// The types with an eligible line and the number of those, straight from the rules for lists.
    pub fn eligible_lines(&self) -> Vec<(Id, u64)> {
        let count = |terms: &CouponType| {
            let is_eligible = |line: &&Line| {
                let matches = |lists: &Option<_>| {
                    let lists = serde_json::to_value(lists).unwrap();
                    let given = [
                        line.product_id.as_slice(),
                        line.seller_id.as_slice(),
                        line.brand_id.as_slice(),
                        &line.categories,
                        &line.tags,
                    ];
                    let named = ["products", "sellers", "brands", "categories", "tags"].into_iter().zip(given);
                    named.filter_map(move |(name, ids)| {
                        Some(lists[name].as_array()?.iter().any(|listed| ids.iter().any(|id| listed == id.as_str())))
                    })
                };
                terms.seller().is_none_or(|seller| line.seller_id.as_ref() == Some(seller))
                    && matches(&terms.spec().include).all(|is_listed| is_listed)
                    && !matches(&terms.spec().exclude).any(|is_listed| is_listed)
            };
            (terms.id().clone(), self.basket.lines.iter().filter(is_eligible).count() as u64)
        };
        self.types.iter().map(count).filter(|(_, lines)| *lines > 0).collect()
    }

    fn new(seed: u64, lines: Vec<Value>, terms: Vec<Value>) -> Self {
        let rng = &mut StdRng::seed_from_u64(!seed);
        let (mut wallet, mut types) = (Wallet::default(), Vec::new());
        for (mut terms, number) in terms.into_iter().zip(0..) {
            (terms["name"], terms["currency"]) = (json!("Coupon"), json!("TRY"));
            terms["ends_at"] = json!(format!("204{}-01-01T00:00:00Z", rng.random_range(0..3)));
            let id = format!("{}-{number}", rng.random_range(0..10)).parse().unwrap();
            types.push(CouponType::new(id, parse(&terms)).unwrap());
            wallet.add(Coupon::new(TypeNumber(number), GrantId([0; 7]), NOW), 1);
        }
        let basket_json = json!({"currency": "TRY", "lines": lines});
        Self { basket: parse::<BasketSpec>(&basket_json).check().unwrap(), basket_json, types, wallet }
    }

    fn holdings(&self) -> impl Iterator<Item = Holding<'_>> {
        let pairs = self.types.iter().zip(self.wallet.by_type());
        pairs.map(|(terms, coupons)| Holding { terms, coupons, headroom: Headroom::UNLIMITED })
    }

    pub fn quote(&self) -> Quote<'_> {
        pricing::quote(self.holdings(), &self.basket, NOW, Explain::NearMisses)
    }

    pub fn place(&self, coupons: &[Id]) -> Result<(Order, Wallet, Effects), OrderRefusal> {
        let request = parse::<OrderSpec>(&json!({"basket": self.basket_json, "coupons": coupons})).check().unwrap();
        order::place(&request, &self.wallet, |id| self.holdings().find(|holding| holding.terms.id() == id), NOW)
    }
}

fn pick(rng: &mut StdRng, chance: f64, prefix: &str, among: usize) -> Option<String> {
    rng.random_bool(chance).then(|| format!("{prefix}{}", rng.random_range(0..among)))
}

fn line(rng: &mut StdRng, index: usize, sellers: usize, scale: u64) -> Value {
    json!({
        "id": index, "product_id": index, "total": rng.random_range(0..=scale), "quantity": rng.random_range(1..=7),
        "seller_id": pick(rng, 1.0, "s", sellers), "categories": [pick(rng, 1.0, "c", 3)],
    })
}

fn discount(rng: &mut StdRng, scale: u64) -> Value {
    if rng.random() {
        return json!({"amount": rng.random_range(1..=scale)});
    }
    let percent = *[0.01, 10.0, 12.5, 33.33, 50.0, 90.0, 100.0].choose(rng).unwrap();
    json!({"percent": percent, "max": rng.random_bool(0.3).then(|| rng.random_range(1..=scale))})
}
