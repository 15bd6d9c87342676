//! Pins the stored format. A change to the snapshot needs a record version and an upgrade, or a migration.

use crate::audit::{AuditEntry, Audited, Author, Revision};
use crate::backup::{Frame, Heading};
use crate::dead_letter::{DeadLetter, Destination};
use crate::erasure::{ErasedDraw, Pass};
use crate::grant::{Rehearsed, Tally, Withdrawal};
use crate::job::{Job, JobKind, JobStatus, Mode, Queued, RowError};
use crate::layout::{self, Stored};
use crate::ledger::{Facet, INDEX_READER, LEDGER, LedgerEntry, Span};
use crate::rules::Head;
use crate::terms::{ApiKey, Body, Group, Notice, Notices, Role, TypeRecord, hash};
use crate::{archive::Recipients, erased::Subject, event::Event, expiry::Expiring, format::FORMAT_VERSION};
use kupon_cluster::ShardId;
use kupon_domain::coupon_type::{CouponType, TypeNumber};
use kupon_domain::group::{Caps, Headroom, Usage};
use kupon_domain::order::{self, Drawn, OrderSpec, RefundSpec};
use kupon_domain::wallet::{ArchiveBatchId, Coupon, GrantId, Wallet};
use kupon_domain::{Id, Money, Timestamp, json, pricing::Holding};
use kupon_store::log::{Checkpoint, Cursor, ReaderState};
use kupon_store::record::{decode, encode};
use kupon_store::testing::{Golden, describe_bytes};
use std::sync::Arc;

const NOW: Timestamp = Timestamp::from_millis(1_800_000_000_000);
const GRANT: GrantId = GrantId([1, 2, 3, 4, 5, 6, 7]);
const NUMBER: TypeNumber = TypeNumber(300);

fn id(text: &str) -> Id {
    text.parse().unwrap()
}

fn order_records() -> Vec<Golden> {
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
        ("ledger", LEDGER.prefix(), encode(&entry)),
        ("events", Vec::new(), encode(&events)),
    ]
}

fn other_records() -> Vec<Golden> {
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
        hash: hash("secret"),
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
        kind: "coupons".into(),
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
        ("queued", layout::job_queue(), encode(&Queued(GRANT))),
        ("row error", layout::job_error(GRANT, 7), encode(&error)),
        ("tally", layout::job_tally(GRANT, "u", NUMBER), encode(&Tally(vec![2, 300]))),
        ("expiring", layout::expiries(ShardId(3), NOW), encode(&Expiring { users: vec![id("u")], is_exact: true })),
        ("type number", layout::type_number("t"), encode(&NUMBER.0)),
        ("type version", layout::type_version(NUMBER), encode(&2u64)),
        ("format", layout::format(), encode(&FORMAT_VERSION)),
    ]
}

fn plain(value: &impl serde::Serialize) -> bytes::Bytes {
    postcard::to_stdvec(value).unwrap().into()
}

fn archive_records() -> Vec<Golden> {
    let (mut wallet, [first, second]) = (Wallet::default(), [1, 2].map(|salt| ArchiveBatchId::new(NOW, salt)));
    let mut pack = |id| {
        wallet.add(Coupon::new(NUMBER, GRANT, NOW), 1);
        wallet.pack(id, NOW, |_| NOW).unwrap()
    };
    let [_, parcel] = [first, second].map(&mut pack);
    vec![
        ("parcel", layout::archive_batch("u", second), encode(&Stored(Arc::new(parcel)))),
        ("swept wallet", Vec::new(), encode(&Stored(Arc::new(wallet)))),
        ("purge", layout::purge(second, "u"), encode(&Recipients(vec![id("u")]))),
        ("first whole parcel", layout::first_whole_batch(), encode(&second.0)),
        ("archive name", layout::archive_name(), encode(&7_u64)),
    ]
}

fn finance_records() -> Vec<Golden> {
    let cursor = Cursor::of(&[7; 12]);
    let revision = Revision::new(Audited::Job, "j", Some(serde_json::json!({"a": 1})), None);
    let drawn = Drawn { used: 1, held: 2, paid: 300, on_hold: 4 };
    let draw = ErasedDraw { type_and_group: (id("t"), Some(id("g"))), drawn, revision: 5 };
    let subjects = vec![Subject::User { id: id("u"), at: NOW, job: GRANT }, Subject::Delivery(id("d"))];
    let frames = [
        Frame::Heading(Heading { format: 3, taken_at: NOW, versions: [1, 300] }),
        Frame::Records { is_archive: true, pairs: vec![("k".into(), "v".into())] },
        Frame::End,
    ];
    let modes = [
        Mode::Load,
        Mode::DryRun { users: 3 },
        Mode::Withdraw(Withdrawal { job: GRANT, type_number: NUMBER, grant: None }),
    ];
    let entry = AuditEntry { at: NOW, author: Author(Some("k".into())), revision };
    let destinations = [
        Destination::Import("deliveries".into()),
        Destination::Events,
        Destination::RequestLog,
        Destination::Source(id("s")),
    ];
    let letter = |it| DeadLetter { destination: Some(it), ..DeadLetter::new(id("l"), "{".into(), "bad".into(), NOW) };
    vec![
        ("dead letters", layout::dead_letter((2, "t"), "l"), encode(&Vec::from(destinations.map(letter)))),
        ("dead letter's rest", layout::dead_letter_rest((2, "t"), "l"), Default::default()),
        ("rules", layout::rules_head(), encode(&Head { version: 2, serial: 5 })),
        (
            "checkpoint",
            LEDGER.checkpoint_key(INDEX_READER),
            encode(&Checkpoint { cursor, state: ReaderState::Skipped }),
        ),
        ("ledger by funder", cursor.under(&Facet::Funder(None).key()), encode(&vec![cursor])),
        ("ledger by type", Facet::Type(id("t")).key(), Default::default()),
        ("ledger by group", Facet::Group(id("g")).key(), Default::default()),
        ("ledger hour", layout::ledger_hour(NOW), encode(&Span(Cursor::default(), cursor))),
        ("audit entry", layout::audit_entry(NOW), encode(&entry)),
        ("job enums", Vec::new(), plain(&(modes, JobKind::from("erasure"), JobStatus::Cancelled))),
        ("job count", layout::job_count(GRANT, NUMBER), Default::default()),
        ("rehearsed", layout::job_notes(GRANT, "u"), encode(&Rehearsed(vec![(2, NUMBER, true)]))),
        ("erasures", layout::erasure_queue(), encode(&subjects)),
        ("erasure pass", layout::erasure_pass(), encode(&Pass { last: cursor, next: vec![1] })),
        ("erased draw", layout::erased_draw(&draw.type_and_group), encode(&draw)),
        ("erased event", Vec::new(), encode(&vec![Event::Erased])),
        ("restoring", layout::restoring(), encode(&9_u64)),
        ("backup frames", Vec::new(), plain(&frames)),
    ]
}

#[test]
fn keys_and_records_keep_their_bytes() {
    insta::assert_snapshot!(describe_bytes(
        [order_records(), other_records(), archive_records(), finance_records()].concat()
    ));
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
    assert_eq!(&*decode::<Job>(&job).unwrap().kind, "coupons");
    assert!(matches!(decode(&job), Ok(Job { lines_done: 6, mode: Mode::Load, is_stopping: false, .. })));
    let job = bytes(
        "02000102030405060701000280c0e285e36805015a01070362616409015a020601016b0301020304050607ac02010102030405060701010100",
    );
    assert!(matches!(decode(&job), Ok(Job { mode: Mode::Search(..), is_begun: true, type_id: None, name: None, .. })));
}
