//! Made-up deliveries, each following from its number, and searches for them.

use crate::market::{User, draw};
use crate::measure::Path;
use kupon_domain::Timestamp;
use serde_json::{Value, json};
use std::fmt::Write;

const DAY_MILLIS: i64 = 24 * 3_600_000;
const SELLERS: u64 = 20_000;
const USERS: u64 = 3_000_000;
const CITIES: u64 = 2_000;
const REGIONS: u64 = 27;
const CARRIERS: [&str; 5] = ["Kartal Express", "Hızlı Kargo", "Blue Van", "Posta", "Correio Azul"];
const FIRST_NAMES: [&str; 8] = ["Ayşe", "Mehmet", "João", "Maria", "Zeynep", "Ali", "Ana", "Can"];
const SURNAMES: u64 = 20_000;
const SOURCE_STATES: [&str; 4] = ["NEW", "PICKED_UP", "ON_VAN", "DONE"];

/// Low numbers come far more often: of 20,000 the first has 4%, and of 27 a third.
fn skewed(number: u64, salt: u64, below: u64) -> u64 {
    ((draw(number, salt, 1 << 30) as f64 / f64::from(1 << 30)).powi(3) * below as f64) as u64
}

struct Parcel(u64);

impl Parcel {
    fn seller(&self) -> String {
        format!("seller-{}", skewed(self.0, 50, SELLERS))
    }

    fn user(&self) -> User {
        User(draw(self.0, 51, USERS))
    }

    fn city(&self) -> String {
        format!("Town{}", skewed(self.0, 52, CITIES))
    }

    fn region(&self) -> String {
        format!("R{}", skewed(self.0, 52, REGIONS))
    }

    fn recipient(&self) -> String {
        format!("{} Family{}", FIRST_NAMES[draw(self.0, 53, 8) as usize], skewed(self.0, 54, SURNAMES))
    }

    fn carrier(&self) -> &'static str {
        CARRIERS[skewed(self.0, 55, 5) as usize]
    }

    /// In no order, within the year before `now`.
    fn created_at(&self, now: Timestamp) -> i64 {
        now.millis() / DAY_MILLIS * DAY_MILLIS - 10 * DAY_MILLIS - 1_000 * draw(self.0, 56, 355 * 86_400) as i64
    }
}

/// Two events for each: nine in ten are delivered, and one in seven of those late.
pub fn history(numbers: std::ops::Range<u64>, now: Timestamp) -> String {
    let mut file =
        "delivery_no,state,at,order_id,user_id,seller_id,city,region,recipient,carrier,promised_at\n".to_owned();
    for it in numbers.map(Parcel) {
        let after = |days: u64| Timestamp::from_millis(it.created_at(now) + days as i64 * DAY_MILLIS);
        let (no, place) = (it.0, format!("{},{},{},{}", it.city(), it.region(), it.recipient(), it.carrier()));
        _ = writeln!(file, "KP{no},created,{},O{no},{},{},{place},{}", after(0), it.user(), it.seller(), after(6));
        let others = ["approved", "shipped", "out_for_delivery", "returned", "cancelled"];
        let state = others.get(draw(no, 57, 50) as usize).unwrap_or(&"delivered");
        _ = writeln!(file, "KP{no},{state},{},,,,,,,,", after(1 + draw(no, 58, 7)));
    }
    file
}

pub fn source() -> Value {
    json!({
        "schema": {"type": "object", "required": ["parcel", "status", "time"], "properties": {
            "parcel": {"type": "object", "required": ["no"], "properties": {"no": {"type": "string", "minLength": 3}}},
            "status": {"enum": SOURCE_STATES}, "time": {"type": "integer"}}},
        "fields": {"delivery_no": "{parcel.no}", "state": "{status}", "at": "{time}", "user_id": "{to.user}",
            "seller_id": "{parcel.seller}", "city": "{to.city}", "region": "{to.region}", "recipient": "{to.name}", "carrier": "{by}"},
        "states": {"NEW": "created", "PICKED_UP": "shipped", "ON_VAN": "out_for_delivery", "DONE": "delivered"},
        "time_formats": ["unix_ms"],
    })
}

pub const LIVE_STEPS: u64 = SOURCE_STATES.len() as u64;

/// A line in the shape of `source`.
pub fn live_event(prefix: &str, number: u64, step: u64, now: Timestamp) -> String {
    let it = Parcel(number);
    let event = json!({"parcel": {"no": format!("{prefix}{number}"), "seller": it.seller()}, "by": it.carrier(),
        "status": SOURCE_STATES[step as usize], "time": now.millis() + step as i64,
        "to": {"user": it.user().to_string(), "city": it.city(), "region": it.region(), "name": it.recipient()}});
    format!("{event}\n")
}

/// Each asks for what a delivery drawn at random has, so the large sellers and cities are asked for most.
pub fn searches(count: u64, now: Timestamp) -> Vec<(&'static str, Path)> {
    type Filter = fn(&Parcel, String) -> String;
    let filters: [(_, Filter); 7] = [
        ("No filter", |_, _| String::new()),
        ("A state, or late ones", |it, _| ["state=delivered", "state=shipped", "late=true"][it.0 as usize % 3].into()),
        ("A seller and a state", |it, _| format!("seller_id={}&state=delivered", it.seller())),
        ("A user", |it, _| format!("user_id={}", it.user())),
        ("A region, on time, in 30 days", |it, dates| format!("region={}&late=false&{dates}", it.region())),
        ("A number", |it, _| format!("q=kp{}", it.0)),
        ("A recipient, city and carrier", |it, _| {
            let words = format!("{} {} {}", it.recipient(), it.city(), it.carrier());
            format!("q={}", percent_encoding::utf8_percent_encode(&words, percent_encoding::NON_ALPHANUMERIC))
        }),
    ];
    let path = |filter: Filter| -> Path {
        let salt = rand::random();
        Box::new(move |number| {
            let parcel = Parcel(draw(number, salt, count));
            let [from, to] = [-15, 15].map(|days| Timestamp::from_millis(parcel.created_at(now) + days * DAY_MILLIS));
            format!("/v1/deliveries?limit=50&{}", filter(&parcel, format!("from={from}&to={to}")))
        })
    };
    filters.into_iter().map(|(what, filter)| (what, path(filter))).collect()
}
