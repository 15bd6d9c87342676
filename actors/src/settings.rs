//! What an operator can choose about a node, and the defaults.

use crate::Clock;
use std::time::Duration;
use tokio::runtime::Handle;

/// A key as a client sends it. It never prints.
#[derive(Clone)]
pub struct Secret(pub String);

impl Secret {
    pub fn generate() -> Self {
        Self(format!("kupon_{}", hex::encode(rand::random::<[u8; 24]>())))
    }
}

impl std::fmt::Debug for Secret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Secret(..)")
    }
}

#[derive(Debug, Clone)]
pub struct Settings {
    pub clock: Clock,
    /// An admin key that is accepted without being stored.
    pub admin_key: Option<Secret>,
    /// Requests a second, for each key that has no limit of its own and is no admin's.
    pub rate_limit: Option<std::num::NonZeroU32>,
    pub cache_bytes_max: usize,
    pub cache_idle_max: Duration,
    /// For orders, and separately for loads of cold wallets.
    pub requests_waiting_max: usize,
    /// Few, so that bulk work cannot fill the store's queue ahead of checkouts.
    pub grants_at_once_max: usize,
    /// They bound what every follower has read. What one has yet to read stays.
    pub log_caps: kupon_store::log::Caps,
    /// How long after its end a coupon moves to the archive, and how long it stays there.
    pub archive_after: Duration,
    pub keep_archive: Duration,
    /// The most coupons that move in a second while this node serves shoppers.
    pub archive_rate: u32,
    /// Takes the archive as it is, even if it lacks what the live store has put there.
    pub adopts_archive: bool,
    /// Where imports and grants run. Without it, they run beside the actors.
    pub bulk_runtime: Option<Handle>,
    /// Takes out the checks of epoch and wallet version. Set by `KUPON_SABOTAGE=unfenced`.
    #[cfg(feature = "sabotage")]
    pub unfenced: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            clock: Clock::default(),
            admin_key: None,
            rate_limit: None,
            cache_bytes_max: 1 << 30,
            cache_idle_max: Duration::from_secs(30 * 60),
            requests_waiting_max: 4_096,
            grants_at_once_max: 8,
            log_caps: kupon_store::log::Caps { age: Duration::from_secs(3 * 24 * 3_600), bytes: 1 << 30 },
            archive_after: Duration::from_secs(30 * 24 * 3_600),
            keep_archive: Duration::from_secs(3_653 * 24 * 3_600),
            archive_rate: 60_000,
            adopts_archive: false,
            bulk_runtime: None,
            #[cfg(feature = "sabotage")]
            unfenced: std::env::var("KUPON_SABOTAGE").is_ok_and(|sabotage| sabotage == "unfenced"),
        }
    }
}

impl Settings {
    pub(crate) fn is_fenced(&self) -> bool {
        #[cfg(feature = "sabotage")]
        return !self.unfenced;
        #[cfg(not(feature = "sabotage"))]
        true
    }
}
