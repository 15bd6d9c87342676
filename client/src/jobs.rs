//! Uploads, and waiting for the jobs that they start.

use crate::client::{Client, Policy, RetryOn};
use anyhow::{Context, Result, ensure};
use reqwest::{Body, Method, Url};
use serde_json::Value;
use std::time::{Duration, Instant};

/// A job outlives a restart of the server, so waiting for it does too.
const OUTAGE_TIMEOUT: Duration = Duration::from_secs(60);
const UPLOAD_PAUSE: Duration = Duration::from_secs(1);

impl Client {
    /// Posts a file to an import's `url`, and returns the id of its job. If the server is busy and `file` is a stream,
    /// `reopen` is asked for it again.
    pub async fn upload(&self, url: Url, file: Body, mut reopen: impl FnMut() -> Option<Body>) -> Result<String> {
        // An upload that got no reply may have started a job, so only a refused one is repeated.
        let policy =
            Policy { retry_on: RetryOn::Busy, retry_for: OUTAGE_TIMEOUT, retry_pause: UPLOAD_PAUSE, ..self.policy };
        let request = |file| self.request(Method::POST, url.clone()).body(file);
        let job: Value = match policy.send(request(file), || reopen().map(request)).await {
            Err(error) if error.is_connect() => return Err(error).context(self.unreachable()),
            outcome => outcome.context("the upload broke off; importing the file again is safe")?.read()?,
        };
        Ok(job["id"].as_str().context("the reply names no job; is KUPON_URL right?")?.into())
    }

    /// Returns the job once it has ended. Until then `watch` sees it, or `None` while the server does not answer.
    pub async fn wait_for_job(&self, id: &str, mut watch: impl FnMut(Option<&Value>)) -> Result<Value> {
        let mut answered = Instant::now();
        loop {
            match self.get(&["jobs", id]).await {
                Ok(job) if job["status"] != "running" => return Ok(job),
                Ok(job) => {
                    answered = Instant::now();
                    watch(Some(&job));
                }
                Err(error) if answered.elapsed() > OUTAGE_TIMEOUT => return Err(error),
                Err(_) => watch(None),
            }
            tokio::time::sleep(self.policy.poll_interval).await;
        }
    }

    /// Uploads a file and waits for its job. Returns the number of rows, and fails unless all of them loaded.
    pub async fn import(&self, kind: &str, file: impl Into<Body>) -> Result<u64> {
        let id = self.upload(self.url(&["imports", kind], &[]), file.into(), || None).await?;
        let job = self.wait_for_job(&id, |_| {}).await?;
        ensure!(job["status"] == "done" && job["rejected"] == 0, "an import of {kind}: {}", job["errors"][0]);
        Ok(job["accepted"].as_u64().unwrap_or(0))
    }
}
