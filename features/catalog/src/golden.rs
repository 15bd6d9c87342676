//! Pins the stored format. A change to the snapshot needs a record version and an upgrade, or a migration.

use crate::interests::{Deed, Interest, Signal, Subject};
use crate::products::{ProductChange, ProductRecord};
use crate::{keys, product::ProductSpec, ranking::HalfLifeSetting, score::HalfLife};
use kupon_actors::event::Sale;
use kupon_domain::{Id, Timestamp, json};
use kupon_store::record::encode;
use kupon_store::testing::{Golden, describe_bytes};

const NOW: Timestamp = Timestamp::from_millis(1_800_000_000_000);

fn id(text: &str) -> Id {
    text.parse().unwrap()
}

fn catalog_records() -> Vec<Golden> {
    let spec = br#"{"id": "p", "name": "P", "currency": "TRY", "price": 999, "seller_id": "s", "brand_id": "b",
        "categories": ["c"], "tags": ["t"], "on_sale": true, "updated_at": "2027-01-01T00:00:00Z"}"#;
    let product = json::parse::<ProductSpec>(spec).unwrap().into_product(id("p"), None, NOW);
    let changes = vec![ProductChange::Written(product.clone()), ProductChange::Deleted(id("p"))];
    let sales = vec![
        Sale::Sold { product: id("p"), at: NOW, categories: vec![id("c")] },
        Sale::TakenBack { product: id("p"), at: NOW, categories: vec![id("c")] },
        Sale::Shelved { product: id("p"), categories: vec![id("c")] },
    ];
    let signal = Signal { user: id("u"), at: NOW, deed: Deed::Followed, is_withdrawn: true };
    let interest = Interest { signals: vec![signal], sold: vec![(Subject::Category(id("c")), 2)] };
    vec![
        ("interest", keys::interest(200, Subject::Seller(id("s")).in_key(), NOW), encode(&interest)),
        ("product", keys::product("p"), encode(&ProductRecord::Listed(product))),
        (
            "deleted product",
            Vec::new(),
            encode(&ProductRecord::Deleted { seller: Some(id("s")), updated_at: Some(NOW) }),
        ),
        ("product changes", Vec::new(), encode(&changes)),
        ("purchase", keys::purchase("1"), Default::default()),
        ("sales", Vec::new(), encode(&sales)),
        ("half-life", keys::half_life(), encode(&HalfLifeSetting(HalfLife::DEFAULT))),
    ]
}

#[test]
fn keys_and_records_keep_their_bytes() {
    insta::assert_snapshot!(describe_bytes(catalog_records()));
}
