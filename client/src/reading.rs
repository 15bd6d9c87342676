//! Reads that take many requests: a list page by page, and a document until it changes.

use crate::client::Client;
use anyhow::{Context, Result};
use reqwest::{Method, Url};
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::time::{Duration, Instant};

#[derive(serde::Deserialize)]
struct Page<T> {
    items: Vec<T>,
    next: Option<String>,
}

impl Client {
    /// Visits every item of the list at `url`, and keeps only one page in memory.
    pub async fn for_each<T: DeserializeOwned>(&self, url: Url, mut visit: impl FnMut(T)) -> Result<()> {
        let mut cursor = Some(String::new());
        while let Some(at) = cursor {
            let mut page_url = url.clone();
            page_url.query_pairs_mut().append_pair("cursor", &at);
            let reply = self.send(Method::GET, page_url, "").await?;
            let Page { items, next } = reply.read().with_context(|| format!("cannot list {}", url.path()))?;
            items.into_iter().for_each(&mut visit);
            cursor = next;
        }
        Ok(())
    }

    /// Every item of a list, read in the largest pages that the API gives.
    pub async fn list(&self, path: &[&str], filter: &[(&str, &str)]) -> Result<Vec<Value>> {
        let (url, mut items) = (self.url(path, &[filter, &[("limit", "1000")]].concat()), Vec::new());
        self.for_each(url, |item| items.push(item)).await.map(|()| items)
    }

    /// Reads `url` until `is_ready` or the timeout. Returns the last document, so that the caller can say what it lacks.
    pub async fn poll<T: DeserializeOwned>(
        &self,
        url: Url,
        timeout: Duration,
        is_ready: impl Fn(&T) -> bool,
    ) -> Result<T> {
        let started = Instant::now();
        loop {
            let document = self.send(Method::GET, url.clone(), "").await?.read()?;
            if is_ready(&document) || started.elapsed() > timeout {
                return Ok(document);
            }
            tokio::time::sleep(self.policy.poll_interval).await;
        }
    }
}
