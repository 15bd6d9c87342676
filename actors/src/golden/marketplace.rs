//! The catalog, the archive, wheels, relations and demands.

use super::*;

pub fn catalog_records() -> Vec<(&'static str, Vec<u8>, bytes::Bytes)> {
    let spec = br#"{"id": "p", "name": "P", "currency": "TRY", "price": 999, "seller_id": "s", "brand_id": "b",
        "categories": ["c"], "tags": ["t"], "on_sale": true, "updated_at": "2027-01-01T00:00:00Z"}"#;
    let product = json::parse::<ProductSpec>(spec).unwrap().into_product(id("p"), None, NOW);
    let changes = vec![ProductChange::Written(product.clone()), ProductChange::Deleted(id("p"))];
    let sales = vec![
        Sale::Sold { product: id("p"), at: NOW, categories: vec![id("c")] },
        Sale::TakenBack { product: id("p"), at: NOW, categories: vec![id("c")] },
        Sale::Shelved { product: id("p"), categories: vec![id("c")] },
    ];
    vec![
        ("product", layout::product("p"), encode(&ProductRecord::Listed(product))),
        (
            "deleted product",
            Vec::new(),
            encode(&ProductRecord::Deleted { seller: Some(id("s")), updated_at: Some(NOW) }),
        ),
        ("product changes", Vec::new(), encode(&changes)),
        ("purchase", layout::purchase("1"), Default::default()),
        ("sales", Vec::new(), encode(&sales)),
        ("half-life", layout::half_life(), encode(&HalfLifeSetting(HalfLife::DEFAULT))),
    ]
}

pub fn archive_records() -> Vec<(&'static str, Vec<u8>, bytes::Bytes)> {
    let (mut wallet, [first, second]) = (Wallet::default(), [1, 2].map(|salt| ParcelId::new(NOW, salt)));
    let mut pack = |id| {
        wallet.add(Coupon::new(NUMBER, GRANT, NOW), 1);
        wallet.pack(id, NOW, |_| NOW).unwrap()
    };
    let [_, parcel] = [first, second].map(&mut pack);
    vec![
        ("parcel", layout::parcel("u", second), encode(&Owned(parcel))),
        ("swept wallet", Vec::new(), encode(&Stored(Arc::new(wallet)))),
        ("purge", layout::purge(second, "u"), encode(&Recipients(vec![id("u")]))),
        ("first whole parcel", layout::first_whole_parcel(), encode(&second.0)),
        ("archive name", layout::archive_name(), encode(&7_u64)),
    ]
}

pub fn shopper_records() -> Vec<(&'static str, Vec<u8>, bytes::Bytes)> {
    let wheel = json::parse::<WheelSpec>(br#"{"prizes": [{"type": "t", "weight": 0.5, "stock": 3}]}"#)
        .unwrap()
        .check()
        .unwrap();
    let (tie, spins) = (Tie { user: id("u"), kind: id("follow"), target: id("s") }, wheel.one_more(None, NOW).unwrap());
    let relation = Relation { tie: tie.clone(), at: NOW, expires_at: Some(NOW), data: Some("{}".into()) };
    vec![
        ("collected", layout::collected(NUMBER), encode(&3_u64)),
        ("wheel", layout::wheel("w"), encode(&WheelRecord { version: 2, id: id("w"), wheel })),
        ("prizes won", layout::prizes_won("w", Some(&id("t")), 0), encode(&3_u64)),
        ("spins", layout::spins("u", "w"), encode(&Owned(spins))),
        (
            "spin",
            layout::spin("u", "w", "1"),
            encode(&SpinOutcome { at: NOW, prize: Some(id("t")), position: Some(0) }),
        ),
        ("relation", layout::relation("u", "follow", "s"), encode(&Owned(relation))),
        ("relation to", layout::relation_to("follow", "s", ShardId(3), "u"), Default::default()),
        ("relation expiry", layout::relation_expiry(NOW, &tie), Default::default()),
    ]
}

pub fn demand_records() -> Vec<(&'static str, Vec<u8>, bytes::Bytes)> {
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
    let signal = Signal { user: id("u"), at: NOW, deed: Deed::Followed, is_withdrawn: true };
    let interest = Interest { signals: vec![signal], sold: vec![(Subject::Category(id("c")), 2)] };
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
    vec![
        ("demand", layout::demand("d"), encode(&demand)),
        ("demand terms", layout::demand_terms("d"), encode(&Json(terms))),
        ("commission", layout::commission(GRANT), encode(&commission)),
        ("interest", layout::interest(200, &Subject::Seller(id("s")), NOW), encode(&interest)),
        ("figures", layout::figures(&scope, Day::of(NOW), currency), encode(&Owned(figures))),
        ("digest", layout::digest_progress(), encode(&Progress { complete_from: Some(NOW), ..Progress::default() })),
        ("more events", Vec::new(), encode(&events)),
    ]
}
