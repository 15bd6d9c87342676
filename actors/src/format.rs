//! The store's format number. A node serves only its own; the binary's migrations bring an earlier one up to it.

use crate::{error::StartError, layout};
use kupon_store::{Priority, Store, Transaction, Urgency};
use std::time::Duration;

/// Raised by any change to a key or a record, a feature's too, that an earlier release could not read.
pub const FORMAT_VERSION: u32 = 5;

/// Returns the store's format, after stamping an empty store. Refuses a store that no migration can help.
pub async fn read(store: &Store) -> Result<u32, StartError> {
    let stamp = |transaction: Transaction| async move {
        if transaction.get(&layout::restoring()).await?.is_some() {
            return Ok(None);
        }
        let stored = transaction.load::<u32>(&layout::format()).await?;
        if stored.is_none() {
            transaction.save(layout::format(), &FORMAT_VERSION);
        }
        Ok(stored.or(Some(FORMAT_VERSION)))
    };
    match store.transact(urgency(), stamp).await?.ok_or(StartError::HalfRestored)? {
        stored if stored > FORMAT_VERSION => Err(StartError::NewerFormat { stored, supported: FORMAT_VERSION }),
        stored => Ok(stored),
    }
}

pub(crate) async fn check(store: &Store) -> Result<(), StartError> {
    match read(store).await? {
        FORMAT_VERSION => Ok(()),
        earlier => Err(StartError::EarlierFormat(earlier)),
    }
}

/// A start may have to wait for a store that is starting too.
pub fn urgency() -> Urgency {
    Urgency::within(Duration::from_secs(30)).at(Priority::Control)
}
