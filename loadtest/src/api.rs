//! A client of one node.

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use reqwest::{Method, Url};
use serde_json::Value;
use std::time::{Duration, Instant};

/// Longer than any pause of a node, so that what it answers on waking is seen.
const REQUEST_PATIENCE: Duration = Duration::from_secs(15);
const RETRY_PATIENCE: Duration = Duration::from_secs(60);

/// The deployment under test.
#[derive(Clone, clap::Args)]
pub struct Target {
    /// A node, or several with commas
    #[arg(
        long = "url",
        value_name = "URL",
        env = "KUPON_URL",
        value_delimiter = ',',
        value_parser = node_url,
        default_value = "http://127.0.0.1:7340"
    )]
    pub urls: Vec<Url>,
    /// An admin key
    #[arg(long, env = "KUPON_KEY", hide_env_values = true)]
    pub key: String,
}

fn node_url(text: &str) -> Result<Url> {
    let url = text.parse().ok().filter(|url: &Url| url.scheme() == "http" && url.path() == "/");
    url.context("give each node as http://HOST:PORT")
}

impl Target {
    /// For setting up and checking, through the first node.
    pub fn api(&self) -> Result<Api> {
        ensure!(self.key.trim().bytes().all(|byte| byte.is_ascii_graphic()), "a key is printable ASCII without spaces");
        Api::new(self.urls.first().context("no node is named")?.as_str(), &self.key)
    }

    /// Fails at once, by name, if a node does not answer or does not take the key.
    pub async fn reach(&self) -> Result<Api> {
        let first = self.api()?;
        for url in &self.urls {
            let api = Api::new(url.as_str(), &self.key)?;
            let reply = api.send(Method::GET, api.url(&["cluster"], &[]), Bytes::new()).await;
            let reply = reply.with_context(|| format!("no answer from {url}; is `kupon serve` running?"))?;
            ensure!(reply.succeeded(), "{url} answers {}: {}", reply.status, reply.json()["detail"]);
        }
        Ok(first)
    }
}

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
        self.insist_on(method, url, body.map(Value::to_string).unwrap_or_default().into()).await
    }

    /// Posts NDJSON, of which every line must be taken.
    pub async fn post_lines(&self, path: &[&str], lines: String) -> Result<Value> {
        let reply = self.insist_on(Method::POST, self.url(path, &[]), lines.into()).await?.json();
        ensure!(reply["errors"] == Value::Array(Vec::new()), "POST /v1/{}: {:.300}", path.join("/"), reply.to_string());
        Ok(reply)
    }

    async fn insist_on(&self, method: Method, url: Url, body: Bytes) -> Result<Reply> {
        let started = Instant::now();
        loop {
            match self.send(method.clone(), url.clone(), body.clone()).await {
                Ok(reply) if reply.is_definite() => return Ok(reply),
                _ if started.elapsed() < RETRY_PATIENCE => tokio::time::sleep(Duration::from_millis(50)).await,
                Ok(reply) => bail!("{method} {url} still gets {}: {}", reply.status, reply.json()["detail"]),
                Err(error) => return Err(error).context("no answer for a minute"),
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
        self.list_where(path, &[]).await
    }

    pub async fn list_where(&self, path: &[&str], filter: &[(&str, &str)]) -> Result<Vec<Value>> {
        let mut items = Vec::new();
        self.for_each(path, filter, |item| items.push(item)).await.map(|()| items)
    }

    pub async fn for_each(&self, path: &[&str], filter: &[(&str, &str)], mut visit: impl FnMut(Value)) -> Result<()> {
        let mut cursor = String::new();
        loop {
            let url = self.url(path, &[filter, &[("limit", "1000"), ("cursor", &cursor)]].concat());
            let mut page = self.insist(Method::GET, url, None).await?.json();
            let items = page["items"].as_array_mut().with_context(|| format!("cannot list /v1/{}", path.join("/")))?;
            items.drain(..).for_each(&mut visit);
            match page["next"].as_str() {
                Some(next) => cursor = next.into(),
                None => return Ok(()),
            }
        }
    }

    /// A metric without labels, or 0 before its first use.
    pub async fn counter(&self, name: &str) -> Result<u64> {
        let metrics = self.insist(Method::GET, self.url.join("metrics")?, None).await?.body;
        let mut values =
            str::from_utf8(&metrics)?.lines().filter_map(|line| line.strip_prefix(name)?.trim().parse().ok());
        Ok(values.next().unwrap_or(0))
    }

    /// Returns once a list has at least `count` items.
    pub async fn wait_for_items(&self, path: &[&str], filter: &[(&str, &str)], count: usize) -> Result<()> {
        let started = Instant::now();
        while self.list_where(path, filter).await?.len() < count {
            ensure!(started.elapsed() < RETRY_PATIENCE, "/v1/{} lacks a write after a minute", path.join("/"));
            tokio::time::sleep(started.elapsed() / 20).await;
        }
        Ok(())
    }

    /// Returns the number of rows, all of which loaded.
    pub async fn import(&self, kind: &str, file: impl Into<reqwest::Body>) -> Result<u64> {
        let request = self.http.post(self.url(&["imports", kind], &[])).bearer_auth(&self.key);
        let response = request.body(file).send().await;
        let mut job: Value =
            response.with_context(|| format!("no answer from {}; is `kupon serve` running?", self.url))?.json().await?;
        let id = job["id"].as_str().with_context(|| format!("the import was refused: {}", job["detail"]))?.to_owned();
        while job["status"] == "running" {
            tokio::time::sleep(Duration::from_millis(20)).await;
            job = self.get(&["jobs", &id]).await?;
        }
        ensure!(job["status"] == "done" && job["rejected"] == 0, "an import of {kind}: {}", job["errors"][0]);
        Ok(job["accepted"].as_u64().unwrap_or(0))
    }
}
