//! Numbers the products within this process, so that the index finds a score without hashing an id.

use indexmap::IndexSet;
use kupon_domain::Id;
use parking_lot::{RwLock, RwLockReadGuard};

const NUMBERED_AT_ONCE: usize = 512;

pub(crate) type Numbered = IndexSet<Id, foldhash::fast::RandomState>;

#[derive(Default)]
pub(crate) struct ProductNumbers(RwLock<Numbered>);

impl ProductNumbers {
    pub fn of<'a>(&self, ids: impl Iterator<Item = &'a Id>) -> Vec<u32> {
        let (mut ids, mut numbers) = (ids.peekable(), Vec::new());
        while ids.peek().is_some() {
            let mut known = self.0.write();
            let number = |id: &Id| known.get_index_of(id).unwrap_or_else(|| known.insert_full(id.clone()).0) as u32;
            numbers.extend(ids.by_ref().take(NUMBERED_AT_ONCE).map(number));
        }
        numbers
    }

    /// Whoever needs the ranking too locks that first.
    pub fn ids(&self) -> RwLockReadGuard<'_, Numbered> {
        self.0.read()
    }
}
