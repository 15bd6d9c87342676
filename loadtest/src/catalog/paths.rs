//! The catalog's reads.

use crate::market::{self, BRANDS, CATEGORIES, DEPARTMENTS, TYPES, WORDS, draw};
use crate::measure::Path;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

const SORTS: [&str; 4] = ["popular", "newest", "price_asc", "price_desc"];

fn filter(number: u64) -> String {
    let word = utf8_percent_encode(WORDS[draw(number, 21, WORDS.len() as u64) as usize], NON_ALPHANUMERIC);
    let prices =
        format!("min_price={}&max_price={}", 1_000 * draw(number, 22, 20), 20_000 + 1_000 * draw(number, 23, 20));
    match draw(number, 24, 6) {
        0 => format!("category=department-{}", draw(number, 25, DEPARTMENTS)),
        1 => format!("category=category-{}&{prices}", draw(number, 25, CATEGORIES)),
        2 => format!("brand=brand-{}", draw(number, 25, BRANDS)),
        3 => format!("q={word}"),
        4 => format!("q={word}&category=department-{}", draw(number, 25, DEPARTMENTS)),
        _ => prices,
    }
}

fn pages(types: Vec<u64>, filter: fn(u64) -> String) -> Path {
    Box::new(move |number| {
        let id = market::type_id(types[draw(number, 20, types.len() as u64) as usize]);
        format!(
            "/v1/coupon-types/{id}/products?limit=50&sort={}&{}",
            SORTS[number as usize % SORTS.len()],
            filter(number)
        )
    })
}

/// Each with its name, and its rate unless it goes flat out.
pub fn all(products: u64) -> [(&'static str, Option<f64>, Path); 5] {
    let is_site_wide =
        |number: &u64| ["seller_id", "include"].iter().all(|field| market::terms(*number)[field].is_null());
    let site_wide: Vec<_> = (0..TYPES).filter(is_site_wide).collect();
    let types_of = move |number| format!("/v1/products/product-{}/coupon-types", draw(number, 26, products));
    let top_sellers = |number| format!("/v1/top-sellers?category=category-{}", draw(number, 27, CATEGORIES));
    [
        ("A filtered page of any type", Some(200.0), pages((0..TYPES).collect(), filter)),
        ("A filtered page of a site-wide type", Some(50.0), pages(site_wide.clone(), filter)),
        ("The same without a filter", Some(25.0), pages(site_wide, |_| String::new())),
        ("A product's types", Some(1_000.0), Box::new(types_of)),
        ("A category's top 100, flat out", None, Box::new(top_sellers)),
    ]
}
