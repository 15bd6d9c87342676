//! Baskets. Two lines in five are from a seller whose coupon the shopper holds.

use super::products::{PRODUCTS, Product, SELLERS};
use super::types::{SELLERS_OF_TEN, type_of};
use super::{User, draw};
use std::io::Write;

/// The basket that `user` has on their visit numbered `visit`, as JSON.
pub fn write_basket(out: &mut Vec<u8>, user: User, visit: u64, lines: u64) {
    let basket = user.0 ^ visit.rotate_right(24);
    let payment = if draw(basket, 6, 4) == 0 { "wallet" } else { "card" };
    _ = write!(out, r#"{{"currency":"TRY","channel":"app","payment_method":"{payment}","lines":["#);
    for line in 0..lines {
        let slot = draw(basket, 200 + line, user.wallet_size());
        let seller = match line % 5 {
            _ if line == 0 => type_of(user, 0),
            0 | 1 => type_of(user, slot - slot % 10 + slot % 10 % SELLERS_OF_TEN),
            _ => draw(basket, 300 + line, SELLERS),
        } % SELLERS;
        let product = seller + SELLERS * draw(basket, 400 + line, PRODUCTS / SELLERS);
        let Product { brand, department, category, price, on_sale, .. } = Product::numbered(product);
        let quantity = 1 + draw(basket, 500 + line, 5) / 3;
        _ = write!(
            out,
            r#"{}{{"id":"{line}","product_id":"product-{product}","seller_id":"seller-{seller}","brand_id":"brand-{brand}","categories":["department-{department}","category-{category}"],"unit_price":{price},"quantity":{quantity},"on_sale":{on_sale}}}"#,
            if line == 0 { "" } else { "," },
        );
    }
    out.extend_from_slice(b"]}");
}
