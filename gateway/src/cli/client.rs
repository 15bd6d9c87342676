//! How the client commands reach a server.

use super::printable;
use anyhow::{Context, Result, anyhow};
use reqwest::{Method, RequestBuilder, Response, StatusCode, Url};
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::time::{Duration, Instant};

const RETRY_PATIENCE: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Connection {
    /// The server
    #[arg(long, env = "KUPON_URL", default_value = "http://127.0.0.1:7340", value_parser = http_url, global = true)]
    pub url: Url,
    /// The API key
    #[arg(long, env = "KUPON_KEY", hide_env_values = true, global = true)]
    pub key: Option<String>,
}

fn http_url(text: &str) -> Result<Url> {
    let url = Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    url.context("give a URL that starts with http:// or https://")
}

pub struct Client {
    http: reqwest::Client,
    url: Url,
    key: String,
}

impl Client {
    pub fn new(Connection { url, key }: Connection) -> Result<Self> {
        let key = key.context("no key: set KUPON_KEY, for example to the contents of admin.key in the data folder")?;
        #[allow(deprecated, reason = "the provider that the nodes use among themselves")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let builder = reqwest::Client::builder().no_proxy().connect_timeout(Duration::from_secs(5));
        let builder = if url.scheme() == "http" { builder.tls_certs_only([]) } else { builder };
        Ok(Self { http: builder.build()?, url, key: key.trim().into() })
    }

    /// `path` comes in segments, so that an id stays one whatever it holds.
    pub fn request(&self, method: Method, path: &[&str], query: Option<&str>) -> RequestBuilder {
        let mut url = self.url.clone();
        _ = url.path_segments_mut().map(|mut segments| _ = segments.pop_if_empty().push("v1").extend(path));
        url.set_query(query);
        self.http.request(method, url).bearer_auth(&self.key)
    }

    /// Sends it again for a while after a 429 or a 503, which is always safe.
    pub async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let started = Instant::now();
        loop {
            let attempt = request.try_clone().context("a streamed request cannot be sent again")?;
            let response = attempt.timeout(RETRY_PATIENCE).send().await.with_context(|| self.unreachable())?;
            if !is_busy(&response) || started.elapsed() > RETRY_PATIENCE {
                return Ok(response);
            }
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }

    /// For work that takes as long as the store is large.
    pub async fn send_patiently(&self, method: Method, path: &str) -> Result<Response> {
        self.request(method, &[path], None).send().await.with_context(|| self.unreachable())
    }

    pub async fn call<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        read(self.send(request).await?).await
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T> {
        self.call(self.request(Method::GET, path, None)).await
    }

    pub fn unreachable(&self) -> String {
        let trust = if self.url.scheme() == "https" { " Is its certificate's authority in SSL_CERT_FILE?" } else { "" };
        format!(
            "no answer from {}; is the server running, and KUPON_URL right?{trust}",
            self.url.origin().ascii_serialization()
        )
    }
}

pub fn is_busy(response: &Response) -> bool {
    matches!(response.status(), StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE)
}

pub async fn read<T: DeserializeOwned>(response: Response) -> Result<T> {
    let status = response.status();
    if status.is_success() {
        return response.json().await.context("the reply is not Kupon's; is KUPON_URL right?");
    }
    let problem: Value = response.json().await.unwrap_or_default();
    Err(anyhow!("{} ({status})", printable(problem["detail"].as_str().unwrap_or("the server refused"))))
}
