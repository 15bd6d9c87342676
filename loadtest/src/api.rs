//! A client of one node.

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use reqwest::{Method, Url};
use serde_json::Value;
use std::path::Path;
use std::time::{Duration, Instant};

/// Longer than any pause of a node, so that what it answers on waking is seen.
const REQUEST_PATIENCE: Duration = Duration::from_secs(15);
const RETRY_PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Api {
    http: reqwest::Client,
    url: Url,
    key: String,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub body: Bytes,
}

impl Reply {
    pub fn succeeded(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// Whether the request surely did, or surely did not, take effect.
    pub fn is_definite(&self) -> bool {
        self.status < 500 && self.status != 429
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }
}

impl Api {
    pub fn new(url: &str, key: &str) -> Result<Self> {
        #[allow(deprecated, reason = "the provider that Kupon itself is built with")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let (url, builder): (Url, _) =
            (url.parse().context("the server's URL")?, reqwest::Client::builder().no_proxy());
        let builder = if url.scheme() == "http" { builder.tls_certs_only([]) } else { builder };
        Ok(Self { http: builder.build()?, url, key: key.trim().into() })
    }

    /// `path` is under `/v1`, in segments.
    pub fn url(&self, path: &[&str], query: &[(&str, &str)]) -> Url {
        let mut url = self.url.clone();
        _ = url.path_segments_mut().map(|mut segments| _ = segments.pop_if_empty().push("v1").extend(path));
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        url
    }

    /// One attempt.
    pub async fn send(&self, method: Method, url: Url, body: Bytes) -> reqwest::Result<Reply> {
        let response =
            self.http.request(method, url).bearer_auth(&self.key).timeout(REQUEST_PATIENCE).body(body).send().await?;
        Ok(Reply { status: response.status().as_u16(), body: response.bytes().await? })
    }

    /// Sends the request until it gets a definite answer.
    pub async fn insist(&self, method: Method, url: Url, body: Option<&Value>) -> Result<Reply> {
        let (body, started) = (Bytes::from(body.map(Value::to_string).unwrap_or_default()), Instant::now());
        loop {
            match self.send(method.clone(), url.clone(), body.clone()).await {
                Ok(reply) if reply.is_definite() => return Ok(reply),
                last if started.elapsed() > RETRY_PATIENCE => bail!("{method} {url} got no definite answer: {last:?}"),
                _ => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
    }

    /// As `insist`, where only success will do.
    pub async fn call(&self, method: Method, path: &[&str], body: Option<&Value>) -> Result<Value> {
        let reply = self.insist(method.clone(), self.url(path, &[]), body).await?;
        ensure!(reply.succeeded(), "{method} /v1/{}: {}", path.join("/"), reply.json()["detail"]);
        Ok(reply.json())
    }

    pub async fn get(&self, path: &[&str]) -> Result<Value> {
        self.call(Method::GET, path, None).await
    }

    pub async fn list(&self, path: &[&str]) -> Result<Vec<Value>> {
        let (mut items, mut cursor) = (Vec::new(), String::new());
        loop {
            let mut page =
                self.insist(Method::GET, self.url(path, &[("limit", "1000"), ("cursor", &cursor)]), None).await?.json();
            items.append(page["items"].as_array_mut().with_context(|| format!("cannot list /v1/{}", path.join("/")))?);
            match page["next"].as_str() {
                Some(next) => cursor = next.into(),
                None => return Ok(items),
            }
        }
    }

    /// Returns the number of rows, all of which loaded.
    pub async fn import(&self, kind: &str, file: &Path) -> Result<u64> {
        let request = self.http.post(self.url(&["imports", kind], &[])).bearer_auth(&self.key);
        let response = request.body(tokio::fs::File::open(file).await?).send().await;
        let mut job: Value =
            response.with_context(|| format!("no answer from {}; is `kupon serve` running?", self.url))?.json().await?;
        let id = job["id"].as_str().with_context(|| format!("the import was refused: {}", job["detail"]))?.to_owned();
        while job["status"] == "running" {
            tokio::time::sleep(Duration::from_millis(20)).await;
            job = self.get(&["jobs", &id]).await?;
        }
        ensure!(job["status"] == "done" && job["rejected"] == 0, "{}: {}", file.display(), job["errors"][0]);
        Ok(job["accepted"].as_u64().unwrap_or(0))
    }
}
