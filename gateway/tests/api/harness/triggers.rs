//! Recipes and events, and what comes of them.

use super::{Api, Reply};
use serde_json::{Value, json};

pub fn push(title: &str) -> Value {
    json!({"push": {"title": title, "body": "Have a look"}})
}

/// One for the followers on `news`, with `changes` merged in.
pub fn recipe(actions: Value, changes: Value) -> Value {
    let variants = json!([{"name": "a", "weight": 1, "actions": actions}]);
    let mut recipe = json!({"on": "news", "audience": {"relation": "follow"}, "variants": variants});
    json_patch::merge(&mut recipe, &changes);
    recipe
}

pub async fn follow(api: &Api, users: &[impl std::fmt::Display], seller: &str) {
    let rows: String = users.iter().map(|user| format!("{user},follow,{seller}\n")).collect();
    api.import("relations", format!("user_id,kind,target\n{rows}")).await.has(json!({"rejected": 0}));
}

/// Sends `news` for `s1`, with `changes` merged in, and waits until it is done.
pub async fn announce(api: &Api, id: &str, changes: Value) {
    let (path, mut event) = (format!("/v1/events/{id}"), json!({"kind": "news", "target": "s1"}));
    json_patch::merge(&mut event, &changes);
    api.put(&path, event).await.is(202);
    api.shows(&path, json!({"status": "done"})).await;
}

pub async fn inbox(api: &Api, user: &str) -> Value {
    api.all(&format!("/v1/users/{user}/messages?limit=7")).await
}

pub async fn why(api: &Api, event: &str, user: &str) -> Reply {
    let mut reply = api.get(&format!("/v1/events/{event}/users/{user}")).await.is(200);
    reply.body = reply.body["recipes"][0].take();
    reply
}
