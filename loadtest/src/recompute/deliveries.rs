//! Each delivery from all of its events at once, and each search by looking at every delivery.

use anyhow::Result;
use kupon_client::{Client, Method};
use kupon_domain::Timestamp;
use rand::seq::SliceRandom;
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};

const STATES: [&str; 7] = ["created", "approved", "shipped", "out_for_delivery", "delivered", "returned", "cancelled"];
const FIELDS: [&str; 8] = ["order_id", "user_id", "seller_id", "city", "region", "recipient", "carrier", "promised_at"];
const SAMPLES: usize = 60;
const PAGE: usize = 50;

pub type Row = BTreeMap<String, String>;

/// The rows as NDJSON, in a random order and one in ten twice.
pub fn shuffled(rows: &[Row]) -> String {
    let mut rows = Vec::from_iter(rows.iter().chain(rows.iter().step_by(10)));
    rows.shuffle(&mut rand::rng());
    let filled = |row: &Row| json!(BTreeMap::from_iter(row.iter().filter(|(_, cell)| !cell.is_empty())));
    rows.into_iter().map(|row| format!("{}\n", filled(row))).collect()
}

fn time(text: &str) -> Option<Timestamp> {
    text.parse().ok()
}

fn merge(no: &str, rows: &[&Row]) -> Value {
    let step = |row: &Row| (time(&row["at"]), STATES.iter().position(|state| *state == row["state"]).unwrap_or(0));
    let steps = BTreeSet::from_iter(rows.iter().map(|row| step(row)));
    let delivered_at = steps.iter().find(|(_, state)| STATES[*state] == "delivered").and_then(|(at, _)| *at);
    let mut delivery = json!({
        "delivery_no": no,
        "state": steps.iter().map(|(_, state)| *state).max().map(|state| STATES[state]),
        "history": Vec::from_iter(steps.iter().map(|(at, state)| json!({"at": at, "state": STATES[*state]}))),
        "first_event_at": steps.first().map(|(at, _)| at),
        "delivered_at": delivered_at,
    });
    for field in FIELDS {
        let given = rows.iter().filter_map(|row| Some((step(row), row.get(field).filter(|cell| !cell.is_empty())?)));
        delivery[field] = json!(given.max().map(|(_, cell)| cell.trim()));
    }
    let promised_at = delivery["promised_at"].as_str().and_then(time);
    delivery["promised_at"] = json!(promised_at);
    delivery["late"] = delivered_at.zip(promised_at).is_some_and(|(delivered, promised)| delivered > promised).into();
    delivery
}

fn words(text: &str) -> impl Iterator<Item = String> {
    text.split(|char: char| !char.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_lowercase)
}

struct Expected {
    delivery: Value,
    first_event_at: Option<Timestamp>,
    words: BTreeSet<String>,
}

impl Expected {
    fn new(delivery: Value) -> Self {
        let texts = ["delivery_no", "order_id", "city", "recipient", "carrier"].map(|field| delivery[field].as_str());
        let words = texts.into_iter().flatten().flat_map(words).collect();
        Self { first_event_at: delivery["first_event_at"].as_str().and_then(time), words, delivery }
    }

    fn meets(&self, (name, value): &(&str, String)) -> bool {
        match *name {
            "from" => self.first_event_at >= time(value),
            "to" => self.first_event_at < time(value),
            "q" => words(value).all(|word| self.words.contains(&word)),
            "late" => self.delivery["late"] == (value == "true"),
            field => self.delivery[field] == **value,
        }
    }

    /// Searches that it is in, or at the edge of.
    fn searches(&self, other: &Self) -> Vec<Vec<(&'static str, String)>> {
        let of = |it: &Self, name, field: &str| Some((name, it.delivery[field].as_str()?.to_owned()));
        let (own, late) = (|name| of(self, name, name), Some(("late", self.delivery["late"].to_string())));
        let (from, to) = (of(self, "from", "first_event_at"), of(other, "to", "first_event_at"));
        let searches = [
            vec![own("seller_id")],
            vec![own("user_id")],
            vec![own("region"), late.clone()],
            vec![own("seller_id"), own("state"), late],
            vec![from.clone(), to],
            vec![of(self, "q", "city"), from],
            vec![of(self, "q", "delivery_no")],
        ];
        searches.into_iter().filter_map(|search| search.into_iter().collect()).collect()
    }
}

/// Words are compared without regard to case alone, so the file's should have no accents.
pub async fn check(api: &Client, rows: &[Row]) -> Result<Vec<String>> {
    let mut by_number = BTreeMap::<&str, Vec<&Row>>::new();
    rows.iter().for_each(|row| by_number.entry(&row["delivery_no"]).or_default().push(row));
    let mut expected: Vec<_> = by_number.iter().map(|(no, rows)| Expected::new(merge(no, rows))).collect();
    expected.sort_by_key(|it| std::cmp::Reverse(it.first_event_at));
    let found = api.list(&["deliveries"], &[]).await?;
    if found.len() != expected.len() {
        return Ok(vec![format!("{} deliveries are listed instead of {}", found.len(), expected.len())]);
    }
    let differing = expected.iter().zip(&found).filter(|(it, found)| it.delivery != **found);
    let mut differences: Vec<_> = differing.map(|(it, found)| format!("{found} stands for {}", it.delivery)).collect();

    let mut searches = vec![vec![], vec![("late", "true".to_owned())], vec![("late", "false".to_owned())]];
    searches.extend(STATES.map(|state| vec![("state", state.to_owned())]));
    let samples = expected.iter().step_by(expected.len() / SAMPLES + 1);
    searches.extend(samples.enumerate().flat_map(|(nth, it)| it.searches(&expected[nth * 7 % expected.len()])));
    for search in &searches {
        let hits = Vec::from_iter(
            expected.iter().filter(|it| search.iter().all(|term| it.meets(term))).map(|it| &it.delivery),
        );
        let counts = STATES.map(|state| (state, hits.iter().filter(|it| it["state"] == state).count()));
        let counts = json!(BTreeMap::from_iter(counts.into_iter().filter(|(_, count)| *count > 0)));
        let limit = PAGE.to_string();
        let query = Vec::from_iter(search.iter().map(|(name, value)| (*name, &**value)).chain([("limit", &*limit)]));
        let page = api.call(Method::GET, api.url(&["deliveries"], &query), "").await?;
        if page["total"] != hits.len()
            || page["counts"] != counts
            || page["items"] != json!(hits[..hits.len().min(PAGE)])
        {
            differences.push(format!("{search:?} finds {} instead of {}, or another page", page["total"], hits.len()));
        }
    }
    println!(
        "Compared {} deliveries, and the totals, counts and first pages of {} searches",
        expected.len(),
        searches.len()
    );
    Ok(differences)
}
