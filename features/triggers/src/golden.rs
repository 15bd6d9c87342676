//! Pins the stored format. A change to the snapshot needs a record version and an upgrade, or a migration.

use crate::events::{EventHeading, QueuedRuns, Run, RunState};
use crate::inbox::{Filed, MessageId, OutcomeList};
use crate::recipe::{Fatigue, FatigueLevel, Outcome, Profile, Recipe, Skip, Step, Verdict, Withheld, own};
use crate::relation::{Relation, Tie};
use crate::reminders::{HolderScan, Holders};
use crate::webhooks::Letter;
use crate::{keys, recipe::action::Scene, recipe::capture::CaptureRule, recipe::results::Measure, rules::Endpoint};
use kupon_actors::event::{Event, ProductNews};
use kupon_actors::layout;
use kupon_actors::rules::{Rule, Saved};
use kupon_cluster::ShardId;
use kupon_domain::{Id, Money, Timestamp, coupon_type::TypeNumber, json, template::Unfilled, wallet::VariantNumber};
use kupon_store::log::Cursor;
use kupon_store::record::{Json, encode};
use kupon_store::testing::{Golden, describe_bytes};

const NOW: Timestamp = Timestamp::from_millis(1_800_000_000_000);
const NUMBER: TypeNumber = TypeNumber(300);
const SHARD: ShardId = ShardId(3);
const VARIANT: VariantNumber = VariantNumber(5);

fn id(text: &str) -> Id {
    text.parse().unwrap()
}

fn parsed<T: serde::de::DeserializeOwned>(text: &str) -> T {
    json::parse(text.as_bytes()).unwrap()
}

fn rule<T: Rule>(rule: T) -> Golden {
    let saved = Saved { id: id("r"), since: vec![("k".into(), Cursor::default())], body: Json(rule), replaced: 4 };
    (T::NAME, layout::rule(T::NAME, "r"), encode(&saved))
}

fn trigger_records() -> Vec<Golden> {
    let spec = r#"{"on": "k", "audience": {"relation": "follow"}, "filters": [{"data": {"field": "a", "equals": 1}}],
        "variants": [{"name": "a", "actions": [{"push": {"title": "T", "body": "B"}}, {"grant": {"type": "t"}}]}]}"#;
    let (recipe, fatigue) = (Recipe::new(id("r"), parsed(spec), None, || VARIANT), parsed::<Fatigue>("{}"));
    let data = serde_json::json!({"user_id": "u", "seller_id": "s"});
    let (event, mut profile) =
        (own::SELLER_FOLLOWED.event(&1, &id("s"), Some(&id("u")), NOW, data), Profile::default());
    profile.enrol(&recipe.numbers, VARIANT, NOW);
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
    let tie = Tie { user: id("u"), kind: id("follow"), target: id("s") };
    let relation = Relation { tie: tie.clone(), at: NOW, expires_at: Some(NOW), data: Some("{}".into()) };
    vec![
        ("relation", keys::relation("u", "follow", "s"), encode(&relation)),
        ("relation to", keys::relation_to("follow", "s", SHARD, "u"), Default::default()),
        ("relation expiry", keys::relation_expiry(NOW, &tie), Default::default()),
        rule(recipe),
        rule(parsed::<Fatigue>(r#"{"user": {"max": 1, "per_seconds": 2}}"#)),
        rule(parsed::<CaptureRule>(r#"{"path": "/{a}", "event": {"kind": "k", "target": "{a}"}}"#)),
        rule(Endpoint { spec, serial: 7, retired_secret: Some(("r".into(), NOW)) }),
        ("event", keys::event("e"), encode(&Json(event))),
        ("runs", keys::run("e", "r"), encode(&runs)),
        ("event heading", keys::event_heading(NOW, "e"), encode(&heading)),
        ("queued runs", keys::run_queue(2), encode(&QueuedRuns { home: SHARD, runs: vec![(id("e"), id("r"))] })),
        ("profile", keys::profile(SHARD, "u"), encode(&profile)),
        ("outcome", message.key(SHARD, "u"), encode(&Filed { id: message, outcome })),
        (
            "outcome list",
            keys::outcome_list(NOW),
            encode(&OutcomeList { shard: SHARD, outcomes: vec![(id("u"), message)] }),
        ),
        ("variant count", keys::variant_count(VARIANT, Measure::Buyers), Default::default()),
        ("holders", keys::holders(NUMBER, NOW), encode(&Holders(vec![id("u")]))),
        ("holder scan", keys::holder_scan(), encode(&HolderScan { since: Cursor::default(), after: Some(vec![1]) })),
        ("shop events", Vec::new(), encode(&events)),
        ("unsent", keys::unsent(7), encode(&letter)),
        ("retry", keys::retry(7, NOW, "l"), Default::default()),
    ]
}

#[test]
fn keys_and_records_keep_their_bytes() {
    insta::assert_snapshot!(describe_bytes(trigger_records()));
}
