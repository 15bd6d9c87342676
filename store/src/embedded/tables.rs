//! How fjall is set up.

use fjall::config::PinningPolicy;
use fjall::{Database, Keyspace, KeyspaceCreateOptions};
use std::path::Path;

/// fjall's first worker passes compactions on, and spins while no other is free to take one.
const WORKERS: usize = 4;
/// Half of fjall's default, since every read searches it and a restart replays it.
const MEMTABLE_BYTES: u64 = 32 << 20;

pub(super) fn open(folder: &Path, cache_bytes: u64) -> fjall::Result<(Database, Keyspace)> {
    let builder = Database::builder(folder).cache_size(cache_bytes).worker_threads(WORKERS);
    // Its workers take their priority from the thread that starts them.
    let opening = std::thread::Builder::new().spawn(move || {
        crate::background::enter();
        builder.open()
    })?;
    let database = opening.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
    let options = || {
        KeyspaceCreateOptions::default()
            .max_memtable_size(MEMTABLE_BYTES)
            // Every read needs these, and wallets that are read once would push them out of the cache.
            .filter_block_pinning_policy(PinningPolicy::all(true))
            .index_block_pinning_policy(PinningPolicy::all(true))
    };
    let keyspace = database.keyspace("main", options)?;
    Ok((database, keyspace))
}
