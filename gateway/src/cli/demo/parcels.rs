//! A delivery for each of the demo's orders, as far along as its age allows.

use super::market::{HOUR, Market, Sale, VISITOR, ndjson};
use anyhow::Result;
use kupon_domain::Timestamp;
use rand::{RngExt, rngs::StdRng};
use serde_json::{Value, json};

const CITIES: [(&str, &str); 6] = [
    ("İstanbul", "TR-34"),
    ("Ankara", "TR-06"),
    ("İzmir", "TR-35"),
    ("Bursa", "TR-16"),
    ("Antalya", "TR-07"),
    ("Eskişehir", "TR-26"),
];
const CARRIERS: [&str; 3] = ["Kartal Express", "Martı Kargo", "Blue Route"];
const GIVEN_NAMES: [&str; 11] =
    ["Ayşe", "Mert", "Zeynep", "Can", "Elif", "Emre", "Deniz", "Selin", "Burak", "İpek", "Kerem"];
const FAMILY_NAMES: [&str; 7] = ["Yılmaz", "Kaya", "Demir", "Şahin", "Çelik", "Aydın", "Öztürk"];
const PROMISED_HOURS: u32 = 72;

fn events(sale: &Sale, now: Timestamp, random: &mut StdRng) -> Vec<Value> {
    let person: usize = sale.user.trim_start_matches("shopper-").parse().unwrap_or(0);
    let (no, (city, region)) = (format!("KP{}", sale.order), CITIES[person % CITIES.len()]);
    let recipient =
        format!("{} {}", GIVEN_NAMES[person % GIVEN_NAMES.len()], FAMILY_NAMES[person % FAMILY_NAMES.len()]);
    let mut at = sale.at.plus(HOUR.mul_f64(random.random_range(0.0..7.9)));
    let mut events = vec![json!({"delivery_no": no, "state": "created", "at": at, "order_id": sale.order,
        "user_id": sale.user, "seller_id": sale.seller, "city": city, "region": region, "recipient": recipient,
        "carrier": CARRIERS[random.random_range(0..CARRIERS.len())], "promised_at": at.plus(HOUR * PROMISED_HOURS)})];
    let on_the_road =
        if random.random_bool(if sale.user == VISITOR { 0.5 } else { 0.08 }) { 60.0..90.0 } else { 14.0..40.0 };
    let mut steps = vec![
        ("approved", 0.2..3.0),
        ("shipped", 4.0..20.0),
        ("out_for_delivery", on_the_road),
        ("delivered", 1.0..7.0),
    ];
    steps.extend(random.random_bool(0.03).then_some(("returned", 30.0..90.0)));
    for (state, hours) in steps {
        at = at.plus(HOUR.mul_f64(random.random_range(hours)));
        events.extend((at < now).then(|| json!({"delivery_no": no, "state": state, "at": at})));
    }
    events
}

pub async fn send(market: &Market, sales: &[Sale], random: &mut StdRng) -> Result<()> {
    let now = market.clock.now();
    let events = ndjson(sales.iter().flat_map(|sale| events(sale, now, random)));
    market.post("delivery-sources/native/events", events).await?;
    // The source knows neither of these, so they become dead letters.
    let strays = [json!({"NO": 104_211, "STATUS": 35, "AT": now}), json!({"NO": 104_212, "AT": now})];
    market.post("delivery-sources/warehouse/events", ndjson(strays)).await.map(drop)
}
