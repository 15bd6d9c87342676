//! Rules, events, inboxes, outboxes and deliveries.

use super::*;
use crate::delivery::DeliveryChange;
use crate::event::ProductNews;
use crate::rules::{Head, Saved};
use crate::trigger::{HolderScan, Holders, OutcomeList, QueuedRuns};
use crate::webhook::Letter;
use kupon_domain::delivery::{Delivery, Source};
use kupon_domain::template::Unfilled;
use kupon_domain::trigger::capture::CaptureRule;
use kupon_domain::trigger::{self, Fatigue, FatigueLevel, Outcome, Profile, Recipe, Skip, Step, Verdict, Withheld};
use kupon_domain::trigger::{VariantNumber, action::Scene, own, results::Measure};
use kupon_store::log::Cursor;

type Records = Vec<(&'static str, Vec<u8>, bytes::Bytes)>;

const SHARD: ShardId = ShardId(3);
const VARIANT: VariantNumber = VariantNumber(5);

fn parsed<T: serde::de::DeserializeOwned>(text: &str) -> T {
    json::parse(text.as_bytes()).unwrap()
}

fn rule<T: Rule>(rule: T) -> (&'static str, Vec<u8>, bytes::Bytes) {
    let saved = Saved { id: id("r"), since: vec![("k".into(), Cursor::default())], body: Json(rule) };
    (T::WHAT, layout::rule(T::WHAT, "r"), encode(&saved))
}

pub fn trigger_records() -> Records {
    let spec = r#"{"on": "k", "audience": {"relation": "follow"}, "filters": [{"data": {"field": "a", "equals": 1}}],
        "variants": [{"name": "a", "actions": [{"push": {"title": "T", "body": "B"}}, {"grant": {"type": "t"}}]}]}"#;
    let (recipe, fatigue) = (Recipe::new(id("r"), parsed(spec), None, || VARIANT), parsed::<Fatigue>("{}"));
    let data = serde_json::json!({"user_id": "u", "seller_id": "s"});
    let (event, mut profile) =
        (own::SELLER_FOLLOWED.event(&1, &id("s"), Some(&id("u")), NOW, data), Profile::default());
    profile.enrol(&recipe, VARIANT, NOW);
    let mut scene = Scene {
        event: &event,
        service: &id("v"),
        now: NOW,
        fatigue: &fatigue,
        profile: &mut profile,
        give: &mut |_| Err(Withheld::AtPerUser),
        lacks_coupon: false,
        message: None,
    };
    let (mut steps, message) = (recipe.spec.variants[0].perform(&mut scene), scene.message);
    let levels = [FatigueLevel::User, FatigueLevel::Service, FatigueLevel::Sender].map(Withheld::Fatigue);
    let texts = [Unfilled::Missing, Unfilled::NotText, Unfilled::Inexact].map(|it| Withheld::Text(it("f".into())));
    let others = [Withheld::CouponUnavailable, Withheld::WalletFull, Withheld::NoCoupon];
    steps
        .extend([levels, texts, others].concat().into_iter().map(|it| Step { action: "a".into(), withheld: Some(it) }));
    let verdict = Verdict::Served { variant: id("a"), number: VARIANT, steps, message };
    let (message, outcome) =
        (MessageId::of(&event, &id("r")), Outcome { event: id("e"), recipe: id("r"), at: NOW, verdict });
    let skips = [
        Skip::Paused,
        Skip::Withdrawn,
        Skip::Filtered { position: 1, name: "f".into(), cause: Some("c".into()) },
        Skip::NoAudience("n".into()),
    ];
    let states = [RunState::Running(Some(vec![1])), RunState::Done].into_iter().chain(skips.map(RunState::Stopped));
    let runs = Vec::from_iter(states.map(|state| Run { recipe: id("r"), audience: "a".into(), reached: 2, state }));
    let heading = EventHeading { id: id("e"), kind: id("k"), target: id("s"), recipes: vec![id("r")] };
    let product = ProductNews {
        id: id("p"),
        name: "P".into(),
        seller: Some(id("s")),
        brand: None,
        currency: parsed("\"TRY\""),
        price: Money(5),
    };
    let events = vec![
        Event::Issued { grant: VARIANT.grant(), coupons: Vec::new() },
        Event::Redeemed { variant: VARIANT, is_used: true },
        Event::Listed(product.clone()),
        Event::PriceDropped { product, was: Money(9) },
        Event::Followed { user: id("u"), seller: id("s") },
        Event::Expiring { user: id("u"), type_number: NUMBER, ends_at: NOW },
    ];
    let spec = parsed(r#"{"url": "https://shop.example", "events": ["k"], "secret": "s"}"#);
    let letter = Letter { id: id("l"), body: "{}".into(), queued_at: NOW, failures: 1 };
    vec![
        ("rules", layout::rules_head(), encode(&Head { version: 2, variants_numbered: 5 })),
        rule(recipe),
        rule(parsed::<Fatigue>(r#"{"user": {"max": 1, "per_seconds": 2}}"#)),
        rule(parsed::<CaptureRule>(r#"{"path": "/{a}", "event": {"kind": "k", "target": "{a}"}}"#)),
        rule(Endpoint { spec, serial: 7, retired_secret: Some(("r".into(), NOW)) }),
        ("event", layout::event("e"), encode(&Json::<trigger::Event>(event))),
        ("runs", layout::run("e", "r"), encode(&runs)),
        ("event heading", layout::event_heading(NOW, "e"), encode(&heading)),
        ("queued runs", layout::run_queue(2), encode(&QueuedRuns { home: SHARD, runs: vec![(id("e"), id("r"))] })),
        ("profile", layout::profile(SHARD, "u"), encode(&Owned(profile))),
        ("outcome", message.key(SHARD, "u"), encode(&Filed { id: message, outcome })),
        (
            "outcome list",
            layout::outcome_list(NOW),
            encode(&OutcomeList { shard: SHARD, outcomes: vec![(id("u"), message)] }),
        ),
        ("variant count", layout::variant_count(VARIANT, Measure::Buyers), Default::default()),
        ("feed cursor", layout::feed_cursor("rules", 1), encode(&Cursor::default())),
        ("holders", layout::holders(NUMBER, NOW), encode(&Holders(vec![id("u")]))),
        ("holder scan", layout::holder_scan(), encode(&HolderScan { since: Cursor::default(), after: Some(vec![1]) })),
        ("shop events", Vec::new(), encode(&events)),
        ("unsent", layout::unsent(7), encode(&letter)),
        ("retry", layout::retry(7, NOW, "l"), Default::default()),
    ]
}

pub fn delivery_records() -> Records {
    let event = r#"{"delivery_no": "d", "state": "delivered", "at": "2027-01-02T00:00:00Z", "order_id": "o", "user_id": "u",
        "seller_id": "s", "city": "C", "region": "r", "recipient": "R", "carrier": "K", "promised_at": "2027-01-01T00:00:00Z"}"#;
    let delivery = Delivery::merged(None, &parsed(event));
    let change =
        DeliveryChange { delivery: delivery.clone(), is_new: true, is_newly_delivered: false, is_newly_late: true };
    let destinations = [
        Destination::Import(JobKind::Deliveries),
        Destination::Events,
        Destination::RequestLog,
        Destination::Source(id("s")),
    ];
    let letter = |it| DeadLetter { destination: Some(it), ..DeadLetter::new(id("l"), "{".into(), "bad".into(), NOW) };
    vec![
        rule(parsed::<Source>(r#"{"schema": {}, "fields": {"delivery_no": "{a}", "state": "{b}", "at": "{c}"}}"#)),
        ("delivery", layout::delivery("d"), encode(&Owned(delivery))),
        ("delivery changes", Vec::new(), encode(&vec![change])),
        ("dead letters", layout::dead_letter((2, "t"), "l"), encode(&Vec::from(destinations.map(letter)))),
        ("dead letter's rest", layout::dead_letter_rest((2, "t"), "l"), Default::default()),
    ]
}
