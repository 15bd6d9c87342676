//! Pins the stored format. A change to the snapshot needs a record version and an upgrade, or a migration.

use crate::demands::{Commission, Demand, DemandStatus};
use crate::statistics::{Gap, Row};
use crate::terms::{Approval, DemandTerms};
use crate::{keys, spin::SpinOutcome, wheel::WheelSpec, wheels::WheelRecord};
use kupon_actors::event::Event;
use kupon_domain::statistics::{Day, Figures, Scope};
use kupon_domain::{Id, Money, Timestamp, coupon_type::TypeNumber, json, order::Goods, wallet::GrantId};
use kupon_store::record::{Json, encode};
use kupon_store::testing::{Golden, describe_bytes};

const NOW: Timestamp = Timestamp::from_millis(1_800_000_000_000);
const GRANT: GrantId = GrantId([1, 2, 3, 4, 5, 6, 7]);
const NUMBER: TypeNumber = TypeNumber(300);

fn id(text: &str) -> Id {
    text.parse().unwrap()
}

fn shopper_records() -> Vec<Golden> {
    let wheel = json::parse::<WheelSpec>(br#"{"prizes": [{"type": "t", "weight": 0.5, "stock": 3}]}"#)
        .unwrap()
        .check()
        .unwrap();
    let spins = wheel.one_more(None, NOW).unwrap();
    vec![
        ("collected", keys::collected(NUMBER), encode(&3_u64)),
        ("wheel", keys::wheel("w"), encode(&WheelRecord { version: 2, id: id("w"), wheel })),
        ("prizes won", keys::prizes_won("w", Some(&id("t")), 0), encode(&3_u64)),
        ("spins", keys::spins("u", "w"), encode(&spins)),
        ("spin", keys::spin("u", "w", "1"), encode(&SpinOutcome { at: NOW, prize: Some(id("t")), position: Some(0) })),
    ]
}

fn demand_records() -> Vec<Golden> {
    let asked = r#"{"currency": "TRY", "discount": {"amount": 5}, "ends_at": "2045-01-01T00:00:00Z"}"#;
    let (terms, compiled) = DemandTerms::new(asked.parse().unwrap(), &id("s")).unwrap();
    let demand = Demand {
        id: id("d"),
        version: 2,
        status: DemandStatus::Issuing,
        seller: id("s"),
        budget: Money(900),
        summary: Json(terms.summary()),
        requested_at: NOW,
        reason: None,
        approval: Some((GRANT, [8; 8])),
        issued: 4,
    };
    let commission = Commission {
        demand: id("d"),
        budget: Money(900),
        terms: Json(compiled.spec().clone()),
        audience_size: Some(9),
    };
    let figures = Figures {
        demands: 1,
        issued: 2,
        collected: 3,
        won: 4,
        used: 5,
        spend: 6,
        basket_value: 7,
        orders: 8,
        order_value: 9,
    };
    let (scope, currency) = (Scope::Funder(Some(id("s"))), compiled.spec().currency);
    let events = vec![
        Event::Won { user: id("u"), type_number: NUMBER, wheel: Some(id("w")) },
        Event::Counted { at: NOW, currency, figures: vec![(scope.clone(), figures)] },
        Event::Bought { user: id("u"), at: NOW, goods: vec![Goods::new(Some(&id("s")), None, &[id("c")])] },
    ];
    let approval = json::parse::<Approval>(br#"{"name": "N", "audience_size": 3}"#).unwrap();
    vec![
        ("approval digest", approval.digest().into(), Default::default()),
        ("demand", keys::demand("d"), encode(&demand)),
        ("demand terms", keys::demand_terms("d"), encode(&Json(terms))),
        ("commission", keys::commission(GRANT), encode(&commission)),
        ("figures", keys::figures(&scope, Day::of(NOW), currency), encode(&Row(figures))),
        ("statistics gap", keys::statistics_gap(), encode(&Gap(NOW))),
        ("more events", Vec::new(), encode(&events)),
    ]
}

#[test]
fn keys_and_records_keep_their_bytes() {
    insta::assert_snapshot!(describe_bytes([shopper_records(), demand_records()].concat()));
}
