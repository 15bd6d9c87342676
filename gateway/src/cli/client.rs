//! The flags by which a client command reaches a server, and how long it waits for one.

use anyhow::{Context, Result};
use kupon_client::{Client, Policy, RetryOn, Url};
use std::time::Duration;

/// No reply most likely means a wrong URL, which a person wants to hear of at once.
pub const POLICY: Policy = Policy {
    timeout: Duration::from_secs(30),
    retry_on: RetryOn::Busy,
    retry_for: Duration::from_secs(30),
    retry_pause: Duration::from_millis(500),
    poll_interval: Duration::from_millis(100),
};

#[derive(clap::Args)]
pub struct Connection {
    /// The server
    #[arg(long, env = "KUPON_URL", default_value = "http://127.0.0.1:7340", value_parser = http_url, global = true)]
    url: Url,
    /// The API key
    #[arg(long, env = "KUPON_KEY", hide_env_values = true, global = true)]
    key: Option<String>,
}

fn http_url(text: &str) -> Result<Url> {
    let url = Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    url.context("give a URL that starts with http:// or https://")
}

impl Connection {
    pub fn client(self) -> Result<Client> {
        let advice = "no key: set KUPON_KEY, for example to the contents of admin.key in the data folder";
        Client::new(self.url.as_str(), &self.key.context(advice)?, POLICY)
    }
}
