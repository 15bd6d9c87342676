//! Products, and purchases of them.

use super::{User, draw};
use kupon_domain::Timestamp;
use std::io::Write;

/// Those that baskets and the types' lists draw on. A catalog may have more.
pub(super) const PRODUCTS: u64 = 100_000;
pub const SELLERS: u64 = 2_000;
pub const BRANDS: u64 = 1_000;
pub const CATEGORIES: u64 = 200;
pub const DEPARTMENTS: u64 = 20;
pub const WORDS: [&str; 24] = [
    "kırmızı",
    "İnce",
    "çocuk",
    "ayakkabı",
    "gömlek",
    "çanta",
    "café",
    "crème",
    "piñata",
    "Straße",
    "운동화",
    "가방",
    "cotton",
    "leather",
    "wireless",
    "steel",
    "classic",
    "sport",
    "mini",
    "lamp",
    "watch",
    "bottle",
    "jacket",
    "cable",
];
const YEAR_MILLIS: u64 = 365 * 24 * 3_600 * 1_000;

pub(super) struct Product {
    pub seller: u64,
    pub brand: u64,
    pub department: u64,
    pub category: u64,
    pub price: u64,
    pub on_sale: bool,
}

impl Product {
    pub fn numbered(number: u64) -> Self {
        let category = draw(number, 8, CATEGORIES);
        Self {
            seller: number % SELLERS,
            brand: draw(number, 7, BRANDS),
            department: category % DEPARTMENTS,
            category,
            price: 2_990 + 1_000 * draw(number, 9, 40),
            on_sale: draw(number, 10, 4) == 0,
        }
    }
}

/// As CSV.
pub fn products_file(count: u64) -> Vec<u8> {
    let mut file = b"id,name,currency,price,seller_id,brand_id,categories,on_sale,listed_at\n".to_vec();
    for number in 0..count {
        let Product { seller, brand, department, category, price, on_sale } = Product::numbered(number);
        let [a, b, c] = [11, 12, 13].map(|salt| WORDS[draw(number, salt, WORDS.len() as u64) as usize]);
        let (model, listed_at) =
            (draw(number, 14, 50_000), Timestamp::from_millis(1_700_000_000_000 + number as i64 * 1_000));
        _ = writeln!(
            file,
            "product-{number},{a} {b} {c} X{model},TRY,{price},seller-{seller},brand-{brand},\
             department-{department}|category-{category},{on_sale},{listed_at}"
        );
    }
    file
}

/// As CSV, over the year before `now`. A tenth of the products make nearly half of them.
pub fn purchases_file(name: &str, count: u64, products: u64, now: Timestamp) -> Vec<u8> {
    let mut file = b"id,product_id,categories,at,user_id,seller_id,brand_id\n".to_vec();
    for number in 0..count {
        let rank = ((draw(number, 15, 1 << 32) as f64 / (1_u64 << 32) as f64).powi(3) * products as f64) as u64;
        let (product, user) = (super::scatter(rank, products), User(draw(number, 16, 250_000)));
        let Product { seller, brand, department, category, .. } = Product::numbered(product);
        let at = Timestamp::from_millis(now.millis() - (YEAR_MILLIS / count * (count - number)) as i64);
        _ = writeln!(
            file,
            "{name}-{:012x},product-{product},department-{department}|category-{category},{at},{user},seller-{seller},brand-{brand}",
            super::scatter(number, 1 << 48)
        );
    }
    file
}
