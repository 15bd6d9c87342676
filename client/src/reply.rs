//! A whole reply, and how a problem in it becomes an error.

use anyhow::{Context, Result, anyhow};
use bytes::Bytes;
use reqwest::{Response, StatusCode, header::HeaderMap};
use serde::de::DeserializeOwned;
use serde_json::Value;

#[derive(Debug)]
pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// Whether an earlier attempt was made, which may have taken effect.
    pub is_retry: bool,
}

impl Reply {
    pub async fn receive(mut response: Response) -> reqwest::Result<Self> {
        let (status, headers) = (response.status(), std::mem::take(response.headers_mut()));
        Ok(Self { status, headers, body: response.bytes().await?, is_retry: false })
    }

    /// The body of a success, or else the problem. A 204 reads as null.
    pub fn read<T: DeserializeOwned>(&self) -> Result<T> {
        if !self.status.is_success() {
            return Err(self.problem());
        }
        let body: &[u8] = if self.status == StatusCode::NO_CONTENT { b"null" } else { &self.body };
        serde_json::from_slice(body).context("the reply is not Kupon's; is KUPON_URL right?")
    }

    /// The server's words are stripped of anything that a terminal would act on.
    pub(crate) fn problem(&self) -> anyhow::Error {
        let problem: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        let detail = problem["detail"].as_str().unwrap_or("the server refused");
        anyhow!("{} ({})", detail.replace(char::is_control, "\u{FFFD}"), self.status)
    }
}
