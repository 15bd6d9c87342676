//! Requests to one node, and the one loop that sends them again.
//!
//! The API makes a repeated request take effect once. Callers differ only in how long they can wait, and in whether
//! silence means a wrong URL or a node that is restarting, so that is all that a [`Policy`] says.

use crate::reply::Reply;
use anyhow::{Context, Result};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Body, Method, RequestBuilder, Response, Url};
use serde_json::Value;
use std::time::{Duration, Instant};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// The failures after which a request is sent again. Each variant includes those before it.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub enum RetryOn {
    Nothing,
    /// A 429 or a 503.
    Busy,
    NoReply,
    /// Any other 5xx.
    ServerError,
}

#[derive(Debug, Clone, Copy)]
pub struct Policy {
    /// The time that one attempt may take. Uploads and streams have no limit.
    pub timeout: Duration,
    pub retry_on: RetryOn,
    /// No attempt starts later than this after the first.
    pub retry_for: Duration,
    pub retry_pause: Duration,
    /// The pause between two reads of something that is awaited, such as a job.
    pub poll_interval: Duration,
}

impl Policy {
    fn retries(&self, outcome: &reqwest::Result<Reply>) -> bool {
        let failure = match outcome.as_ref().map(|reply| reply.status.as_u16()) {
            Ok(429 | 503) => RetryOn::Busy,
            Ok(500..) => RetryOn::ServerError,
            Ok(_) => return false,
            Err(_) => RetryOn::NoReply,
        };
        failure <= self.retry_on
    }

    /// Returns the last attempt's outcome. A streamed body is used up, so `rebuild` makes its request anew if it can.
    pub(crate) async fn send(
        &self,
        mut request: RequestBuilder,
        mut rebuild: impl FnMut() -> Option<RequestBuilder>,
    ) -> reqwest::Result<Reply> {
        let (started, mut is_retry) = (Instant::now(), false);
        loop {
            let copy = request.try_clone();
            let outcome = async { Ok(Reply { is_retry, ..Reply::receive(request.send().await?).await? }) }.await;
            let is_due_again = self.retries(&outcome) && started.elapsed() < self.retry_for;
            let Some(next) = is_due_again.then(|| copy.or_else(&mut rebuild)).flatten() else {
                return outcome;
            };
            (request, is_retry) = (next, true);
            tokio::time::sleep(self.retry_pause).await;
        }
    }
}

/// Clones share their connections.
#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    base: Url,
    key: Option<String>,
    headers: HeaderMap,
    pub(crate) policy: Policy,
}

impl Client {
    pub fn new(url: &str, key: &str, policy: Policy) -> Result<Self> {
        #[allow(deprecated, reason = "the provider that the nodes use among themselves")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let base = Url::parse(url).context("the server's URL")?;
        let builder = reqwest::Client::builder().no_proxy().connect_timeout(CONNECT_TIMEOUT);
        // Plain HTTP must work on a host that has no authorities' certificates.
        let builder = if base.scheme() == "http" { builder.tls_certs_only([]) } else { builder };
        Ok(Self { http: builder.build()?, base, key: Some(key.trim().into()), headers: HeaderMap::new(), policy })
    }

    pub fn with_key(&self, key: Option<&str>) -> Self {
        Self { key: key.map(Into::into), ..self.clone() }
    }

    pub fn with_header(&self, name: HeaderName, value: HeaderValue) -> Self {
        let mut client = self.clone();
        client.headers.insert(name, value);
        client
    }

    /// A client that sends each request once.
    pub fn once(&self) -> Self {
        Self { policy: Policy { retry_on: RetryOn::Nothing, ..self.policy }, ..self.clone() }
    }

    /// `path` is under `/v1`. It comes in segments, so that an id stays one whatever it holds.
    pub fn url(&self, path: &[&str], query: &[(&str, &str)]) -> Url {
        let mut url = self.base.clone();
        _ = url.path_segments_mut().map(|mut segments| _ = segments.pop_if_empty().push("v1").extend(path));
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        url
    }

    /// The URL of a path that is already encoded, such as `/metrics` or `/v1/jobs?limit=1`.
    pub fn raw_url(&self, path: &str) -> Result<Url> {
        Ok(format!("{}{path}", self.base.as_str().trim_end_matches('/')).parse()?)
    }

    pub(crate) fn request(&self, method: Method, url: Url) -> RequestBuilder {
        let request = self.http.request(method, url).headers(self.headers.clone());
        self.key.iter().fold(request, RequestBuilder::bearer_auth)
    }

    pub(crate) fn unreachable(&self) -> String {
        let origin = self.base.origin().ascii_serialization();
        let trust = if origin.starts_with("https") { " Is its certificate's authority in SSL_CERT_FILE?" } else { "" };
        format!("no answer from {origin}; is the server running, and KUPON_URL right?{trust}")
    }

    /// Returns the last reply, whatever its status. It fails only if none came.
    pub async fn send(&self, method: Method, url: Url, body: impl Into<Body>) -> Result<Reply> {
        let request = self.request(method, url).body(body).timeout(self.policy.timeout);
        self.policy.send(request, || None).await.with_context(|| self.unreachable())
    }

    /// One attempt without a time limit, for work that takes as long as the store is large. Only a success is returned.
    pub async fn stream(&self, method: Method, path: &[&str]) -> Result<Response> {
        let response = self.request(method, self.url(path, &[])).send().await.with_context(|| self.unreachable())?;
        if response.status().is_success() { Ok(response) } else { Err(Reply::receive(response).await?.problem()) }
    }

    /// Returns the body of a success. A problem becomes an error that names the request.
    pub async fn call(&self, method: Method, url: Url, body: impl Into<Body>) -> Result<Value> {
        let name = format!("{method} {}", url.path());
        self.send(method, url, body).await?.read().context(name)
    }

    pub async fn get(&self, path: &[&str]) -> Result<Value> {
        self.call(Method::GET, self.url(path, &[]), "").await
    }

    pub async fn put(&self, path: &[&str], body: &Value) -> Result<Value> {
        self.call(Method::PUT, self.url(path, &[]), body.to_string()).await
    }

    pub async fn post(&self, path: &[&str], body: &Value) -> Result<Value> {
        self.call(Method::POST, self.url(path, &[]), body.to_string()).await
    }

    /// A `POST` without a body.
    pub async fn act(&self, path: &[&str]) -> Result<Value> {
        self.call(Method::POST, self.url(path, &[]), "").await
    }

    pub async fn delete(&self, path: &[&str]) -> Result<()> {
        self.call(Method::DELETE, self.url(path, &[]), "").await.map(drop)
    }
}
