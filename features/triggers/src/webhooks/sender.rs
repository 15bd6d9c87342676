//! Signs one message, and sends it once.

use super::{Letter, addresses::Guard, key_of};
use crate::rules::Endpoint;
use base64::{Engine, engine::general_purpose::STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use kupon_domain::Timestamp;
use reqwest::{Client, StatusCode, Url, redirect::Policy};
use sha2::Sha256;
use std::time::{Duration, SystemTime};

const TIMEOUT: Duration = Duration::from_secs(15);
/// A reply is read to its end only so that its connection can be used again.
const REPLY_BYTES_READ_MAX: u64 = 16 << 10;

pub(super) struct Sender {
    pub url: String,
    route: Result<(Client, Url), String>,
}

pub(super) struct SendFailure {
    pub reason: String,
    /// The endpoint has said that it is gone for good.
    pub is_final: bool,
    pub retry_after: Option<Duration>,
}

impl From<String> for SendFailure {
    fn from(reason: String) -> Self {
        Self { reason, is_final: false, retry_after: None }
    }
}

/// Without the URL, which may hold a token.
fn explain(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

fn sign(key: &[u8], letter: &Letter, second: u64) -> String {
    let mut mac = Hmac::<Sha256>::new_from_slice(key).expect("any length will do");
    mac.update(format!("{}.{second}.", letter.id).as_bytes());
    mac.update(&letter.body);
    format!("v1,{}", STANDARD.encode(mac.finalize().into_bytes()))
}

impl Sender {
    pub fn new(url: &str, guard: Guard) -> Self {
        #[allow(deprecated, reason = "the provider that the nodes use among themselves")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let route = guard.check_url(url).and_then(|url| {
            // A proxy would resolve the name itself, past the guard.
            let client = Client::builder().no_proxy().redirect(Policy::none()).dns_resolver(guard).timeout(TIMEOUT);
            let client = if url.scheme() == "http" { client.tls_certs_only([]) } else { client };
            Ok((client.user_agent(concat!("Kupon/", env!("CARGO_PKG_VERSION"))).build().map_err(explain)?, url))
        });
        Self { url: url.into(), route }
    }

    pub async fn send(&self, endpoint: &Endpoint, letter: &Letter, now: Timestamp) -> Result<(), SendFailure> {
        let (client, url) = self.route.clone()?;
        let second = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let retired = endpoint.retired_secret.iter().filter(|(_, until)| now < *until).map(|(secret, _)| secret);
        let keys = endpoint.spec.secret.iter().chain(retired).filter_map(|secret| key_of(secret));
        let request = (client.post(url).header("content-type", "application/json"))
            .header("webhook-id", letter.id.as_str())
            .header("webhook-timestamp", second)
            .header("webhook-signature", keys.map(|key| sign(&key, letter, second)).collect::<Vec<_>>().join(" "));
        let reply = request.body(letter.body.clone()).send().await.map_err(explain)?;
        let status = reply.status();
        let retry_after = reply.headers().get("retry-after").and_then(|value| value.to_str().ok()?.parse().ok());
        if reply.content_length().is_some_and(|bytes| bytes <= REPLY_BYTES_READ_MAX) {
            _ = reply.bytes().await;
        }
        let note = if status.is_redirection() { ", and redirects are not followed" } else { "" };
        status.is_success().then_some(()).ok_or_else(|| SendFailure {
            reason: format!("the endpoint answered {status}{note}"),
            is_final: status == StatusCode::GONE,
            retry_after: retry_after.map(Duration::from_secs),
        })
    }
}
