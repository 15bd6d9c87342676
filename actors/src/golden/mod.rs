//! Pins the stored format. A change to the snapshot needs a record version and an upgrade.

mod finance;
mod marketplace;
mod triggers;

use crate::archive::{Expiring, Recipients};
use crate::catalog::{HalfLifeSetting, ProductChange, ProductRecord, Sale};
use crate::demand::{Commission, Interest};
use crate::event::Event;
use crate::grant::{Tally, Withdrawal};
use crate::job::{Mode, Queued};
use crate::layout::{self, Json, Owned, Stored};
use crate::statistics::Progress;
use crate::terms::{Body, Notice, Notices, TypeRecord};
use crate::win::WheelRecord;
use crate::*;
use kupon_cluster::ShardId;
use kupon_domain::catalog::{HalfLife, ProductSpec};
use kupon_domain::coupon_type::{CouponType, TypeNumber};
use kupon_domain::demand::DemandTerms;
use kupon_domain::demand::targeting::{Deed, Goods, Signal, Subject};
use kupon_domain::group::{Caps, Headroom, Usage};
use kupon_domain::order::{self, OrderSpec, RefundSpec};
use kupon_domain::pricing::Holding;
use kupon_domain::relation::{Relation, Tie};
use kupon_domain::statistics::{Day, Figures, Scope};
use kupon_domain::wallet::{Coupon, GrantId, ParcelId, Wallet};
use kupon_domain::wheel::WheelSpec;
use kupon_domain::{Id, Money, Timestamp, json};
use kupon_store::record::{decode, encode};
use marketplace::*;
use std::sync::Arc;

const NOW: Timestamp = Timestamp::from_millis(1_800_000_000_000);
const GRANT: GrantId = GrantId([1, 2, 3, 4, 5, 6, 7]);
const NUMBER: TypeNumber = TypeNumber(300);

fn id(text: &str) -> Id {
    text.parse().unwrap()
}

fn order_records() -> Vec<(&'static str, Vec<u8>, bytes::Bytes)> {
    let spec = br#"{"name": "Ten", "currency": "TRY", "discount": {"percent": 12.5}, "ends_at": "2045-01-01",
        "time_zone": "Europe/Istanbul", "seller_id": "s", "group": "g"}"#;
    let terms = CouponType::new(id("t"), json::parse(spec).unwrap()).unwrap();
    let request = br#"{"coupons": ["t"], "hold_seconds": 60, "basket": {"currency": "TRY", "lines": [
        {"id": "a", "product_id": "p", "seller_id": "s", "categories": ["c"], "unit_price": 999, "quantity": 2}]}}"#;
    let request = json::parse::<OrderSpec>(request).unwrap().check().unwrap();
    let returned = json::parse::<RefundSpec>(br#"{"lines": [{"id": "a", "quantity": 1}]}"#).unwrap().check().unwrap();
    let mut before = Wallet::default();
    before.add(Coupon::new(NUMBER, GRANT, NOW), 2);
    before.add(Coupon::new(TypeNumber(7_000), GrantId([9; 7]), NOW), 1);
    before.listed_by = Some(NOW);
    let holding =
        |_: &Id| Some(Holding { terms: &terms, coupons: before.of_type(NUMBER), headroom: Headroom::UNLIMITED });
    let (mut order, mut wallet, _) = order::place(&request, &before, holding, NOW).unwrap();
    order.confirm(&mut wallet).unwrap();
    let (refund, mut effects) = order.refund(&returned, &mut wallet).unwrap();
    let entry = LedgerEntry::new((&id("u"), &id("o"), Some(&id("r"))), &order, effects.ledger.remove(0), NOW).unwrap();
    let body = Body::Inline(serde_json::to_vec(terms.spec()).unwrap().into());
    let events = vec![
        Event::Issued { grant: GRANT, coupons: vec![(id("u"), vec![(NUMBER, 2)])] },
        Event::Order { user: id("u"), order: id("o"), was: None, is: order.status },
        Event::Refund { user: id("u"), order: id("o"), refund: id("r") },
    ];
    vec![
        ("type", layout::coupon_type(NUMBER), encode(&TypeRecord { number: NUMBER, version: 2, id: id("t"), body })),
        ("wallet", layout::wallet(ShardId::of("u", 64), "u"), encode(&Stored(Arc::new(wallet)))),
        ("order", layout::order("u", "o"), encode(&Stored(Arc::new(order)))),
        ("refund", layout::refund("u", "o", "r"), encode(&Stored(Arc::new(refund)))),
        ("hold", layout::hold(ShardId::of("a longer user id", 1_000), NOW, "u", "o"), Default::default()),
        ("ledger", layout::ledger(), encode(&entry)),
        ("events", Vec::new(), encode(&events)),
    ]
}

fn other_records() -> Vec<(&'static str, Vec<u8>, bytes::Bytes)> {
    let currency = "TRY".parse().unwrap();
    let group = Group {
        id: id("g"),
        version: 2,
        revision: 9,
        seller: Some(id("s")),
        caps: Caps { limit: Some(1_000), budget: Some(Money(50_000)), currency: Some(currency) },
        usage: Usage { used: 3, held: 1, spent: Money(400) },
        type_currencies: vec![currency],
    };
    let notices = Notices(vec![Notice::Type(NUMBER), Notice::Group(group.standing()), Notice::Key("k".into())]);
    let key = ApiKey {
        hash: access::hash("secret"),
        role: Role::Seller(id("s")),
        name: None,
        created_at: NOW,
        is_revoked: false,
        is_stand_in: true,
        rate_limit: 300.try_into().ok(),
    };
    let error = RowError { row: 7, detail: "bad".into() };
    let job = Job {
        id: GRANT,
        kind: JobKind::Coupons,
        seller: None,
        status: JobStatus::Failed,
        created_at: NOW,
        accepted: 5,
        rejected: 1,
        bytes_done: 90,
        failure: Some(error.clone()),
        file: postcard::from_bytes(&[9, 1, 90, 2]).unwrap(),
        lines_done: 6,
        author: Author(Some("k".into())),
        mode: Mode::Search(Withdrawal { job: GRANT, type_number: NUMBER, grant: Some(GRANT) }, vec![1]),
        is_begun: true,
        is_stopping: false,
        type_id: Some(id("t")),
        name: Some("a.csv".into()),
    };
    vec![
        ("group", layout::group("g"), encode(&group)),
        ("notices", Vec::new(), encode(&notices)),
        ("key", layout::api_key(&key.id()), encode(&key)),
        ("job", layout::job(GRANT), encode(&job)),
        ("queued", layout::job_queue(), encode(&Queued { id: GRANT, kind: JobKind::CouponTypes, is_sellers: true })),
        ("row error", layout::job_error(GRANT, 7), encode(&error)),
        ("tally", layout::job_tally(GRANT, "u", NUMBER), encode(&Tally(vec![2, 300]))),
        ("expiring", layout::expiries(ShardId(3), NOW), encode(&Expiring { users: vec![id("u")], is_exact: true })),
        ("type number", layout::type_number("t"), encode(&NUMBER.0)),
        ("type version", layout::type_version(NUMBER), encode(&2u64)),
        ("format", layout::format(), encode(&FORMAT_VERSION)),
    ]
}

#[test]
fn keys_and_records_keep_their_bytes() {
    let records = [
        order_records(),
        other_records(),
        catalog_records(),
        archive_records(),
        shopper_records(),
        demand_records(),
        triggers::trigger_records(),
        triggers::delivery_records(),
        finance::finance_records(),
    ];
    let lines = records
        .concat()
        .into_iter()
        .map(|(name, key, value)| format!("{name}: {} = {}\n", hex::encode(key), hex::encode(value)));
    insta::assert_snapshot!(lines.collect::<String>());
}

#[test]
fn a_record_of_a_later_version_is_refused() {
    assert!(decode::<Stored<Wallet>>(&[1, 0, 0, 0, 0]).is_ok());
    assert!(decode::<Stored<Wallet>>(&[3, 0, 0, 0, 0, 0]).is_err());
}

#[test]
fn records_of_earlier_versions_are_read() {
    let bytes = |text: &str| hex::decode(text).unwrap();
    let entry: LedgerEntry = decode(&bytes("010080c0e285e36802010175016f545259017401017301016701007d")).unwrap();
    assert_eq!((entry.user.clone(), Vec::from_iter(entry.lines())), (Some(id("u")), vec![(None, -125)]));
    let key = bytes("01002bb80d537b1da3e38bd30361aa855686bde0eacd7162fef6a25fe97bf527a25b0301730080c0e285e3680001");
    assert!(matches!(decode(&key), Ok(ApiKey { role: Role::Seller(_), is_stand_in: true, rate_limit: None, .. })));
    let job = bytes("01000102030405060701000280c0e285e36805015a01070362616409015a0206");
    assert!(matches!(decode(&job), Ok(Job { lines_done: 6, mode: Mode::Load, is_stopping: false, .. })));
    let job = bytes(
        "02000102030405060701000280c0e285e36805015a01070362616409015a020601016b0301020304050607ac02010102030405060701010100",
    );
    assert!(matches!(decode(&job), Ok(Job { mode: Mode::Search(..), is_begun: true, type_id: None, name: None, .. })));
}
