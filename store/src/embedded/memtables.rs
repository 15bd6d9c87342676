//! Frees fjall's flushed memtables on a thread of their own.
//!
//! fjall drops one while it holds the lock that every read takes, for up to a third of a second.
//! Holding a reference of our own makes that drop cheap.

use crate::background;
use fjall::{AbstractTree, Keyspace};
use std::sync::Arc;

#[derive(Default)]
pub(super) struct Memtables(Vec<Arc<dyn Send + Sync>>);

impl Memtables {
    /// Call before each write.
    pub fn track(&mut self, keyspace: &Keyspace) {
        let active: Arc<dyn Send + Sync> = keyspace.tree.active_memtable();
        if !self.0.last().is_some_and(|last| Arc::ptr_eq(last, &active)) {
            self.0.push(active);
        }
        for flushed in self.0.extract_if(.., |memtable| Arc::strong_count(memtable) == 1) {
            _ = std::thread::Builder::new().name("store-free".into()).spawn(move || {
                background::enter();
                drop(flushed);
            });
        }
    }
}
