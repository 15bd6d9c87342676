//! The shared client with assertions on its replies. It behaves as the docs ask: it sends a request again after a 429,
//! a 503 or no reply.

use super::{ADMIN_KEY, TIMEOUT, column, contains, eventually, terms};
use kupon_client::{Client, Method, Policy, RetryOn, header::HeaderMap};
use serde_json::{Value, json};
use std::time::{Duration, Instant};

const POLICY: Policy = Policy {
    timeout: TIMEOUT,
    retry_on: RetryOn::NoReply,
    retry_for: TIMEOUT,
    retry_pause: Duration::from_millis(50),
    poll_interval: Duration::from_millis(25),
};

#[derive(Clone)]
pub struct Api {
    client: Client,
    pub url: String,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Value,
    /// An earlier attempt may have taken effect, so that a 201 became a 200.
    may_be_repeat: bool,
}

impl Reply {
    #[track_caller]
    pub fn is(self, status: u16) -> Self {
        assert!(
            self.status == status || (self.may_be_repeat && (self.status, status) == (200, 201)),
            "wanted {status}: {self:?}"
        );
        self
    }

    #[track_caller]
    pub fn has(self, expected: Value) -> Self {
        assert!(contains(&self.body, &expected), "wanted {expected}, got {}", self.body);
        self
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(self.body["detail"].as_str().unwrap().contains(words), "wanted {words:?} in {}", self.body);
        self
    }

    #[track_caller]
    pub fn refuses(self, reason: &str) -> Self {
        self.is(409).has(json!({"code": "coupon_refused", "reason": reason}))
    }

    pub fn succeeded(&self) -> bool {
        (200..300).contains(&self.status)
    }
}

impl Api {
    pub fn new(url: String) -> Self {
        Self { client: Client::new(&url, ADMIN_KEY, POLICY).unwrap(), url }
    }

    pub fn with_key(&self, key: Option<&str>) -> Self {
        Self { client: self.client.with_key(key), ..self.clone() }
    }

    pub fn with_header(&self, name: &'static str, value: &str) -> Self {
        Self { client: self.client.with_header(name.parse().unwrap(), value.parse().unwrap()), ..self.clone() }
    }

    /// Sends each request once. No reply is status 0.
    pub fn once(&self) -> Self {
        Self { client: self.client.once(), ..self.clone() }
    }

    pub async fn send(&self, method: Method, path: &str, body: Vec<u8>) -> Reply {
        match self.client.send(method, self.client.raw_url(path).unwrap(), body).await {
            Ok(kupon_client::Reply { status, headers, body, is_retry }) => {
                let body = serde_json::from_slice(&body).unwrap_or_else(|_| String::from_utf8_lossy(&body).into());
                let may_be_repeat = is_retry || std::env::var_os(kupon_store::testing::BUGGIFY_VARIABLE).is_some();
                Reply { status: status.as_u16(), headers, body, may_be_repeat }
            }
            Err(error) => {
                Reply { status: 0, headers: HeaderMap::new(), body: json!(format!("{error:#}")), may_be_repeat: true }
            }
        }
    }

    pub async fn get(&self, path: &str) -> Reply {
        self.send(Method::GET, path, Vec::new()).await
    }

    /// A `POST` without a body.
    pub async fn act(&self, path: &str) -> Reply {
        self.send(Method::POST, path, Vec::new()).await
    }

    pub async fn put(&self, path: &str, body: Value) -> Reply {
        self.send(Method::PUT, path, body.to_string().into()).await
    }

    pub async fn post(&self, path: &str, body: Value) -> Reply {
        self.send(Method::POST, path, body.to_string().into()).await
    }

    pub async fn post_lines(&self, path: &str, lines: impl Into<Vec<u8>>) -> Reply {
        self.send(Method::POST, path, lines.into()).await
    }

    pub async fn patch(&self, path: &str, body: Value) -> Reply {
        self.send(Method::PATCH, path, body.to_string().into()).await
    }

    pub async fn delete(&self, path: &str) -> Reply {
        self.send(Method::DELETE, path, Vec::new()).await
    }

    pub async fn verifies(&self) -> Reply {
        self.act("/v1/verify").await.is(200).has(json!({"mismatches": []}))
    }

    pub async fn as_role(&self, request: Value) -> Self {
        self.with_key(self.post("/v1/keys", request).await.is(201).body["key"].as_str())
    }

    /// Creates a type from `terms(changes)`, and gives one to each user.
    pub async fn campaign(&self, id: &str, changes: Value, users: &[impl serde::Serialize]) {
        assert!(self.put(&format!("/v1/coupon-types/{id}"), terms(changes)).await.succeeded());
        let issuer = self.with_header("idempotency-key", "campaign");
        issuer
            .post(&format!("/v1/coupon-types/{id}/coupons"), json!({"user_ids": users}))
            .await
            .has(json!({"issued": users.len()}));
    }

    pub async fn price(&self, user: &str, basket: Value) -> Reply {
        self.post(&format!("/v1/users/{user}/basket"), basket).await
    }

    pub async fn place(&self, user: &str, id: &str, order: Value) -> Reply {
        self.put(&format!("/v1/users/{user}/orders/{id}"), order).await
    }

    pub async fn collect(&self, user: &str, type_id: &str) -> Reply {
        self.post(&format!("/v1/users/{user}/coupons"), json!({"type": type_id})).await
    }

    pub async fn spin(&self, user: &str, wheel: &str, id: &str) -> Reply {
        self.send(Method::PUT, &format!("/v1/users/{user}/wheels/{wheel}/spins/{id}"), Vec::new()).await
    }

    /// Waits until the reply has all of `expected`.
    pub async fn shows(&self, path: &str, expected: Value) {
        let (started, mut reply) = (Instant::now(), self.get(path).await);
        while !contains(&reply.body, &expected) && started.elapsed() < TIMEOUT {
            tokio::time::sleep(Duration::from_millis(25)).await;
            reply = self.get(path).await;
        }
        reply.has(expected);
    }

    pub async fn statuses(&self, user: &str) -> Vec<Value> {
        column(&self.get(&format!("/v1/users/{user}/coupons")).await.is(200).body["items"], "status")
    }

    /// Every item of a list whose path has a query.
    pub async fn all(&self, path: &str) -> Value {
        let mut items = Vec::<Value>::new();
        self.client.for_each(self.client.raw_url(path).unwrap(), |item| items.push(item)).await.unwrap();
        items.into()
    }

    pub async fn upload(&self, kind: &str, file: impl Into<Vec<u8>>) -> String {
        let job = self.send(Method::POST, &format!("/v1/imports/{kind}"), file.into()).await.is(202);
        format!("/v1/jobs/{}", job.body["id"].as_str().unwrap())
    }

    pub async fn finished(&self, job: &str) -> Reply {
        let ends =
            self.client.wait_for_job(job.trim_start_matches("/v1/jobs/"), |it| assert!(it.is_some(), "no {job}"));
        tokio::time::timeout(TIMEOUT, ends).await.expect("the job never ended").unwrap();
        self.get(job).await
    }

    pub async fn import(&self, kind: &str, file: impl Into<Vec<u8>>) -> Reply {
        self.finished(&self.upload(kind, file).await).await
    }

    /// Waits until the cluster has these nodes with these numbers of shards, in any order, and none is moving.
    pub async fn settles_at(&self, expected: &[u64]) -> Value {
        let mut status = Value::Null;
        eventually(&format!("shards settle at {expected:?}"), async || {
            status = self.get("/v1/cluster").await.body;
            let mut counts: Vec<_> = column(&status["nodes"], "shards").iter().filter_map(Value::as_u64).collect();
            counts.sort_unstable();
            status["moving"] == 0 && counts == expected
        })
        .await;
        status
    }
}
