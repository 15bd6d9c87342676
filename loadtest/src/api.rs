//! The deployment under test, and the client's settings for setting it up and checking it.

use anyhow::{Context, Result, ensure};
use kupon_client::{Client, Method, Policy, RetryOn, Url};
use serde_json::Value;
use std::time::{Duration, Instant};

const POLICY: Policy = Policy {
    // This is longer than any pause of a node, so that what it answers on waking is seen.
    timeout: Duration::from_secs(15),
    retry_on: RetryOn::ServerError,
    retry_for: Duration::from_secs(60),
    retry_pause: Duration::from_millis(50),
    poll_interval: Duration::from_millis(20),
};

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
    pub fn api(&self) -> Result<Client> {
        ensure!(self.key.trim().bytes().all(|byte| byte.is_ascii_graphic()), "a key is printable ASCII without spaces");
        connect(self.urls.first().context("no node is named")?.as_str(), &self.key)
    }

    /// Fails at once, by name, if a node does not answer or does not take the key.
    pub async fn reach(&self) -> Result<Client> {
        let first = self.api()?;
        for url in &self.urls {
            let node = connect(url.as_str(), &self.key)?.once();
            node.get(&["cluster"]).await.with_context(|| format!("cannot use {url}"))?;
        }
        Ok(first)
    }
}

/// A client that outlasts a restart of the node.
pub fn connect(url: &str, key: &str) -> Result<Client> {
    Client::new(url, key, POLICY)
}

/// Posts NDJSON, of which every line must be taken.
pub async fn post_lines(api: &Client, path: &[&str], lines: String) -> Result<Value> {
    let reply = api.call(Method::POST, api.url(path, &[]), lines).await?;
    ensure!(reply["errors"] == Value::Array(Vec::new()), "POST /v1/{}: {:.300}", path.join("/"), reply.to_string());
    Ok(reply)
}

/// Returns once a list has at least `count` items. The pauses grow with the wait, so that it can be timed to 5%.
pub async fn wait_for_items(api: &Client, path: &[&str], filter: &[(&str, &str)], count: usize) -> Result<()> {
    let started = Instant::now();
    while api.list(path, filter).await?.len() < count {
        ensure!(started.elapsed() < POLICY.retry_for, "/v1/{} lacks a write after a minute", path.join("/"));
        tokio::time::sleep(started.elapsed() / 20).await;
    }
    Ok(())
}
