//! What the demo's CRM staff and sellers set up.

use super::market::{DAY, DAYS, Market, PRODUCTS, SHOPPERS, VISITOR, favoured, ndjson, shopper};
use anyhow::Result;
use futures::future::try_join_all;
use rand::{RngExt, rngs::StdRng};
use serde_json::{Value, json};

pub const RACE_LIMIT: usize = 1_000;
/// A category, lira off, the minimum in lira, and how many can be collected.
pub const MEGA: [(&str, u32, u32, u32); 3] =
    [("electronics", 300, 1_500, 500), ("home", 150, 750, 1_000), ("outdoors", 200, 1_000, 250)];

/// `nordic-shoes` as `Nordic Shoes`.
fn title(id: &str) -> String {
    Vec::from_iter(id.split('-').map(|word| word[..1].to_uppercase() + &word[1..])).join(" ")
}

fn coupon_types(market: &Market) -> Vec<Value> {
    let day = |number| market.clock.now().plus(DAY * number);
    let mut types = vec![
        json!({"id": "midnight", "name": "100 TL off, first 1,000", "discount": {"amount": 10_000}, "group": "first-1000"}),
        json!({"id": "site-10", "name": "10% off everything", "discount": {"percent": 10, "max": 25_000}, "per_user": 2, "group": "season-sale"}),
        json!({"id": "big-basket", "name": "400 TL off 2,000 TL", "discount": {"amount": 40_000}, "min_spend": 200_000, "group": "season-sale"}),
        json!({"id": "shipping", "name": "Free shipping", "discount": {"percent": 100, "on": "shipping"}, "min_spend": 50_000, "per_user": 2, "group": "free-shipping"}),
        json!({"id": "app-only", "name": "60 TL off in the app", "discount": {"amount": 6_000}, "channels": ["app"]}),
        json!({"id": "opening-week", "name": "50 TL off in our opening week", "discount": {"amount": 5_000}, "ends_at": day(7)}),
        json!({"id": "next-weekend", "name": "20% off next weekend", "discount": {"percent": 20, "max": 30_000}, "starts_at": day(DAYS + 5)}),
        json!({"id": "nudge", "name": "75 TL off, for your favourite", "discount": {"amount": 7_500}, "valid_for_hours": 72, "per_user": 3}),
        json!({"id": "sorry", "name": "Sorry we were late: 40 TL off", "discount": {"amount": 4_000}, "per_user": 5}),
        json!({"id": "wheel-25", "name": "25 TL off", "discount": {"amount": 2_500}, "per_user": 20}),
        json!({"id": "wheel-5", "name": "5% off", "discount": {"percent": 5, "max": 10_000}, "per_user": 20}),
        json!({"id": "wheel-250", "name": "250 TL off", "discount": {"amount": 25_000}, "min_spend": 100_000}),
    ];
    for (category, off, minimum, limit) in MEGA {
        types.push(json!({"id": format!("mega-{category}"), "name": format!("{off} TL off {category}"),
            "discount": {"amount": off * 100}, "min_spend": minimum * 100, "include": {"categories": [category]},
            "collect": {"featured": true, "limit": limit}}));
    }
    for seller in market.shelves().map(|shelf| &shelf[0].seller_id) {
        types.extend([
            json!({"id": format!("{seller}-15"), "name": format!("15% off at {}", title(seller)), "seller_id": seller,
                "discount": {"percent": 15, "max": 15_000}, "min_spend": 60_000, "collect": {}}),
            json!({"id": format!("{seller}-follow"), "name": format!("50 TL for followers of {}", title(seller)),
                "seller_id": seller, "discount": {"amount": 5_000}, "min_spend": 25_000, "collect": {"requires_follow": true}}),
        ]);
    }
    for terms in types.iter_mut().filter_map(Value::as_object_mut) {
        terms.insert("currency".into(), json!("TRY"));
        terms.entry("ends_at").or_insert(json!(day(DAYS + 14)));
    }
    types
}

fn rules() -> [(&'static str, Value); 6] {
    let push = |title: &str, body: &str| json!({"push": {"title": title, "body": body}});
    let prizes = [Some("wheel-25"), None, Some("wheel-5"), Some("wheel-250"), None, Some("shipping")];
    let prizes =
        prizes.into_iter().zip([30, 10, 30, 5, 10, 15]).map(|(id, weight)| json!({"type": id, "weight": weight}));
    [
        ("wheels/daily", json!({"prizes": Vec::from_iter(prizes), "spins_per_day": 3, "time_zone": "Europe/Istanbul"})),
        ("fatigue", json!({"user": {"max": 3, "per_seconds": 86_400}, "sender": {"max": 1, "per_seconds": 86_400}})),
        (
            "recipes/price-drop",
            json!({"on": "kupon.product.price_dropped", "audience": {"relation": "favorite"},
            "filters": [{"data": {"field": "drop_percent", "at_least": 5}}, {"suppressed": {"list": "no-marketing"}}],
            "variants": [
                {"name": "with-coupon", "weight": 2, "actions": [
                    push("{name} is now {price_text}", "And here is 75 TL more, for three days."), {"grant": {"type": "nudge"}}]},
                {"name": "push-only", "weight": 2, "actions": [push("{name} is now {price_text}", "It was {old_price_text}.")]},
                {"name": "holdout", "weight": 1, "actions": []}]}),
        ),
        (
            "recipes/late-parcel",
            json!({"on": "kupon.delivery.late", "audience": {"user": "user_id"}, "variants": [
            {"name": "all", "actions": [push("Sorry that {delivery_no} was late", "Here is 40 TL off."), {"grant": {"type": "sorry"}}]}]}),
        ),
        (
            "recipes/new-arrival",
            json!({"on": "kupon.product.listed", "audience": {"relation": "follow"}, "paused": true,
            "variants": [{"name": "all", "actions": [push("New: {name}", "Yours for {price_text}.")]}]}),
        ),
        (
            "delivery-sources/warehouse",
            json!({"schema": {"type": "object", "required": ["NO", "STATUS"]},
            "fields": {"delivery_no": "KP{NO}", "state": "{STATUS}", "at": "{AT}"}, "states": {"10": "approved", "20": "shipped"}}),
        ),
    ]
}

pub async fn open(market: &Market, random: &mut StdRng) -> Result<()> {
    market.put("groups/first-1000", json!({"limit": RACE_LIMIT})).await?;
    market.put("groups/season-sale", json!({"limit": 3_500, "budget": 65_000_000, "currency": "TRY"})).await?;
    market.put("groups/free-shipping", json!({"limit": 2_000})).await?;
    market.import("coupon-types?name=campaigns.ndjson", ndjson(coupon_types(market))).await?;
    let (mut coupons, mut relations) = (String::from("user_id,type\n"), String::from("user_id,kind,target\n"));
    let (shelves, platform) =
        (Vec::from_iter(market.shelves()), ["site-10", "big-basket", "shipping", "app-only", "opening-week"]);
    for user in (1..=SHOPPERS).map(shopper) {
        coupons.extend(platform.iter().filter(|_| random.random_bool(0.6)).map(|id| format!("{user},{id}\n")));
        let shelf = shelves[favoured(random, shelves.len(), 1.2)];
        relations += &format!("{user},favorite,{}\n", shelf[favoured(random, shelf.len(), 2.5)].id);
        relations.extend(random.random_bool(0.6).then(|| format!("{user},follow,{}\n", shelf[0].seller_id)));
    }
    coupons
        .extend(platform.iter().chain(&["next-weekend", "site-10", "shipping"]).map(|id| format!("{VISITOR},{id}\n")));
    relations += &format!("{VISITOR},favorite,{}\n", market.products[0].id);
    // As in a real file, so that a job has something to report.
    coupons += "shopper-17,site-100\n1.23457E+11,site-10\n";
    tokio::try_join!(
        market.import("products?name=catalog.csv", PRODUCTS),
        market.import("coupons?name=launch-audience.csv", coupons),
        market.import("relations?name=favourites.csv", relations),
    )?;
    for (path, body) in rules() {
        market.put(path, body).await?;
    }
    for (role, name) in [("storefront", "Checkout service"), ("crm", "CRM team"), ("support", "Help desk")] {
        market.post("keys", json!({"role": role, "name": name})).await?;
    }
    Ok(())
}

async fn demand(market: &Market, seller: &str, id: &str, terms: Value, budget: u64) -> Result<String> {
    let (path, mut terms) = (format!("demands/{seller}-{id}"), terms);
    (terms["currency"], terms["ends_at"]) = (json!("TRY"), json!(market.clock.now().plus(DAY * 28)));
    market.put(&path, json!({"seller_id": seller, "budget": budget, "terms": terms})).await.map(|_| path)
}

/// Every seller asks for a campaign, and CRM approves it.
pub async fn launch_demands(market: &Market) -> Result<()> {
    let launch = async |seller: &str, typical_price: u64| {
        let lira_off = typical_price.div_ceil(20_000) * 20;
        let terms = json!({"discount": {"amount": lira_off * 100}, "min_spend": lira_off * 600});
        let path = demand(market, seller, "regulars", terms, lira_off * 100 * 400).await?;
        market
            .post(&format!("{path}/approve"), json!({"name": format!("{lira_off} TL off at {}", title(seller))}))
            .await?;
        market.wait_for(&path, |demand| demand["status"] == "issued").await
    };
    try_join_all(market.shelves().map(|shelf| launch(&shelf[0].seller_id, shelf[2].price))).await.map(drop)
}

/// What CRM finds in its queue today.
pub async fn leave_demands(market: &Market) -> Result<()> {
    for (shelf, (off, minimum, budget)) in
        market.shelves().zip([(150, 1_500, 30_000), (40, 400, 8_000), (250, 2_500, 50_000), (50, 500, 12_000)])
    {
        let category = shelf[0].categories()[1];
        let terms = json!({"name": format!("{off} TL off {category}"), "discount": {"amount": off * 100},
            "min_spend": minimum * 100, "include": {"categories": [category]}});
        demand(market, &shelf[0].seller_id, category, terms, budget * 100).await?;
    }
    let terms = json!({"name": "Half price on everything", "discount": {"percent": 50}});
    let path = demand(market, &market.products[0].seller_id, "half-price", terms, 500_000).await?;
    let reason = "Without a maximum, a few large baskets would take the whole budget.";
    market.post(&format!("{path}/reject"), json!({"reason": reason})).await.map(drop)
}
