//! The batch formula, in logarithms so that old purchases do not underflow.

use super::split;
use anyhow::Result;
use kupon_client::Client;
use kupon_domain::Timestamp;
use serde::Deserialize;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

const LIST_LENGTH: usize = 100;
/// Floats cannot say which of two products this close is ahead, unless they were bought at the same times.
const ROUNDING: f64 = 1e-9;

#[derive(Deserialize)]
pub struct Purchase {
    id: String,
    product_id: String,
    categories: Option<String>,
    at: Timestamp,
}

/// `times` ascend.
fn log_score(times: &[i64], half_life_millis: f64) -> f64 {
    let latest = times.last().copied().unwrap_or_default();
    let sum: f64 = times.iter().map(|at| ((at - latest) as f64 / half_life_millis).exp2()).sum();
    latest as f64 / half_life_millis + sum.log2()
}

pub async fn check(api: &Client, purchases: &[Purchase]) -> Result<Vec<String>> {
    let settings = api.get(&["top-sellers", "settings"]).await?;
    let half_life = humantime::parse_duration(settings["half_life"].as_str().unwrap_or_default())?.as_millis() as f64;
    let (mut ids, mut times, mut members) =
        (HashSet::new(), HashMap::<_, Vec<_>>::new(), BTreeMap::<_, BTreeSet<_>>::new());
    for purchase in purchases.iter().filter(|purchase| ids.insert(&purchase.id)) {
        times.entry(&*purchase.product_id).or_default().push(purchase.at.millis());
        for category in split(&purchase.categories).into_iter().map(Some).chain([None]) {
            members.entry(category).or_default().insert(&*purchase.product_id);
        }
    }
    times.values_mut().for_each(|times| times.sort_unstable());
    let scores: HashMap<_, _> = times.iter().map(|(id, times)| (*id, log_score(times, half_life))).collect();
    let (mut differences, mut places) = (Vec::new(), 0);
    for (category, products) in &members {
        let mut expected = Vec::from_iter(products.iter().copied());
        expected.sort_by(|a, b| scores[b].total_cmp(&scores[a]));
        expected.truncate(LIST_LENGTH);
        let (before, filter) = (crate::now(), Vec::from_iter(category.map(|category| ("category", category))));
        let found = api.list(&["top-sellers"], &filter).await?;
        let ages = [crate::now(), before].map(|now| now.millis() as f64 / half_life);
        let is_right = |(item, expected): (&serde_json::Value, &&str)| {
            let id = item["product_id"].as_str().unwrap_or_default();
            let is_near = |score: &f64| (score - scores[expected]).abs() < ROUNDING && times[id] != times[expected];
            let [least, most] = ages.map(|now| (scores[expected] - now).exp2());
            let allowed = least * (1.0 - ROUNDING) - f64::MIN_POSITIVE..=most * (1.0 + ROUNDING) + f64::MIN_POSITIVE;
            (id == *expected || scores.get(id).is_some_and(is_near))
                && item["score"].as_f64().is_some_and(|score| allowed.contains(&score))
        };
        places += expected.len();
        if found.len() != expected.len() || !found.iter().zip(&expected).all(is_right) {
            differences.push(format!("the top sellers of {} differ", category.unwrap_or("the whole site")));
        }
    }
    println!("Compared {} lists of top sellers, {places} places and their scores", members.len());
    Ok(differences)
}
