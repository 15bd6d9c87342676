//! Keeps webhooks off private networks, unless the operator has allowed them.
//!
//! The check sits in the resolver, so the addresses that pass are the very ones that are connected to.

use ipnet::IpNet;
use reqwest::Url;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(1);
/// From IANA's registries of special purposes. Of IPv6, all is here but 2000::/3, and the tunnels within that.
const NOT_PUBLIC: &str = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 \
    192.0.2.0/24 192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/3 \
    ::/3 4000::/2 8000::/1 2001::/23 2001:db8::/32 2002::/16 3fff::/20";

#[derive(Clone)]
pub(super) struct Guard {
    allowed: Arc<[IpNet]>,
}

impl Guard {
    pub fn new(allowed: &[IpNet]) -> Self {
        Self { allowed: allowed.into() }
    }

    fn check(&self, address: IpAddr) -> Result<(), String> {
        static NETWORKS: LazyLock<Vec<IpNet>> =
            LazyLock::new(|| NOT_PUBLIC.split(' ').map(|it| it.parse().expect("this is a network")).collect());
        let is_in = |networks: &[IpNet]| networks.iter().any(|network| network.contains(&address.to_canonical()));
        match is_in(&NETWORKS) && !is_in(&self.allowed) {
            true => Err(format!("{address} is a private address; the operator can allow it by --webhook-allow")),
            false => Ok(()),
        }
    }

    /// An address in a URL never meets the resolver.
    pub fn check_url(&self, url: &str) -> Result<Url, String> {
        let url = Url::parse(url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let url = url.ok_or("give a URL that starts with https:// or http://")?;
        let literal = url.host_str().and_then(|host| host.trim_matches(['[', ']']).parse().ok());
        literal.map_or(Ok(()), |address| self.check(address)).map(|()| url)
    }

    /// Tells the admin early. A name that does not resolve yet passes.
    pub async fn check_ahead(&self, url: &str) -> Result<(), String> {
        let Some(name) = self.check_url(url)?.domain().map(str::to_owned) else { return Ok(()) };
        match tokio::time::timeout(LOOKUP_TIMEOUT, tokio::net::lookup_host((name, 0))).await {
            Ok(Ok(found)) => self.keep_allowed(found.collect()).map(drop),
            _ => Ok(()),
        }
    }

    fn keep_allowed(&self, mut found: Vec<SocketAddr>) -> Result<Vec<SocketAddr>, String> {
        let refusal = found.iter().find_map(|address| self.check(address.ip()).err());
        found.retain(|address| self.check(address.ip()).is_ok());
        refusal.filter(|_| found.is_empty()).map_or(Ok(found), Err)
    }
}

impl Resolve for Guard {
    fn resolve(&self, name: Name) -> Resolving {
        let guard = self.clone();
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            Ok(Box::new(guard.keep_allowed(found)?.into_iter()) as Addrs)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_public_or_allowed_addresses_pass_however_they_are_spelt() {
        let guard = Guard { allowed: ["10.1.0.0/16".parse().unwrap()].into() };
        let passes = |host: &str| guard.check_url(&format!("http://{host}/hook")).is_ok();
        let private = "127.0.0.1 127.1 0x7f000001 2130706433 0 10.2.0.1 172.31.0.1 192.168.1.1 169.254.0.9 100.64.0.1 \
            255.255.255.255 [::1] [::] [::ffff:127.0.0.1] [fd00::1] [fe80::1] [64:ff9b::a00:1] [2002:a00:1::] a@127.0.0.1";
        private.split(' ').for_each(|host| assert!(!passes(host), "{host}"));
        "10.1.2.3 172.32.0.1 [2a00::1] [::ffff:10.1.0.1] shop.example"
            .split(' ')
            .for_each(|it| assert!(passes(it), "{it}"));
        assert!(guard.check_url("file:///etc/hosts").is_err());
    }
}
