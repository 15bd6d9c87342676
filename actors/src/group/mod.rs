//! Groups: their records, and the actors that draw on them in batches.

mod batch;
mod cell;
mod change;
mod committer;
mod edit;

pub(crate) use cell::{GroupCell, Standing};
pub(crate) use change::{Change, Take, Verdict};
pub(crate) use committer::Committers;
pub(crate) use edit::GroupEdit;

use crate::node::PATIENCE;
use crate::{Error, Listing, Node, PageRequest, layout};
use kupon_domain::group::{Caps, Headroom, Usage};
use kupon_domain::{Currency, Id};
use kupon_store::{Transaction, Urgency, record::Record};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Group {
    pub id: Id,
    /// Raised when the caps change.
    pub version: u64,
    /// Raised when the caps or the usage change.
    pub(crate) revision: u64,
    pub seller: Option<Id>,
    pub caps: Caps,
    pub usage: Usage,
    /// Of the types that draw on it, against which a later budget is checked.
    pub(crate) type_currencies: Vec<Currency>,
}

impl Record for Group {}

impl Group {
    pub fn headroom(&self) -> Headroom {
        self.caps.headroom(self.usage).expect("a group's usage is within its caps")
    }

    pub fn is_sold_out(&self) -> bool {
        self.headroom().is_none_left()
    }

    pub(crate) fn standing(&self) -> Standing {
        let Headroom { uses, budget } = self.headroom();
        let budget_left = self.caps.budget.map(|_| budget);
        Standing { id: self.id.clone(), revision: self.revision, has_uses: uses > 0, budget_left }
    }
}

impl Node {
    /// Exact: read from the store.
    pub async fn group(&self, id: &Id) -> Result<Group, Error> {
        let read = |transaction: Transaction| async move { transaction.load(&layout::group(id)).await };
        let group = self.store.transact(Urgency::within(PATIENCE), read).await?;
        group.ok_or_else(|| Error::NotFound(format!("there is no group {id:?}")))
    }

    /// By id.
    pub async fn groups(&self, page: &PageRequest, keep: impl Fn(&Group) -> bool) -> Result<Listing<Group>, Error> {
        self.list(layout::groups(), page, keep).await
    }
}
