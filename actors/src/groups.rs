//! Reading groups, creating them and changing their caps. A change runs where the group's actor does, between two
//! of its batches, so that a rush of checkouts cannot starve it.

use crate::call::{Calls, Method};
use crate::document::{Document, Edit, Written, is_campaign};
use crate::error::{Conflict, Error};
use crate::terms::{Group, Notice, Terms, announce};
use crate::{audit::Audited, clock::Clock, commit::Committers, layout};
use kupon_domain::group::{Caps, Usage};
use kupon_domain::{Id, Invalid, Timestamp};
use kupon_store::{Listing, PageRequest, Store, TIMEOUT, Transaction, Urgency};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

#[derive(Clone)]
pub struct Groups {
    store: Store,
    edits: Method<GroupEdit, (Group, Written)>,
}

#[derive(Clone, Serialize, Deserialize)]
struct GroupEdit {
    id: Id,
    caps: Caps,
    seller: Option<Id>,
    edit: Edit,
}

impl Document for Group {
    const NAME: &str = "group";
    const KIND: Audited = Audited::Group;

    fn content(&self) -> Value {
        let Self { caps, seller, .. } = self;
        json!({"limit": caps.limit, "budget": caps.budget, "currency": caps.currency, "seller_id": seller})
    }

    fn owner(&self) -> Option<&Id> {
        self.seller.as_ref()
    }

    fn check_change(&self, stored: &Self) -> Result<(), Error> {
        if self.seller != stored.seller {
            return Err(Invalid::value("seller_id", "cannot change; create another group").into());
        }
        if let Some(other) = stored.type_currencies.iter().find(|&&currency| !self.caps.takes(currency)) {
            return Err(Invalid::value("currency", format!("a coupon type in {other} draws on this group")).into());
        }
        let Usage { used, held, spent } = stored.usage;
        let problem = match self.caps.limit.is_some_and(|limit| limit < used + held) {
            _ if self.caps.headroom(stored.usage).is_some() => return Ok(()),
            true => format!("limit: {used} uses are taken and {held} held; it cannot be below their sum"),
            false => format!("budget: {spent} is spent or held; it cannot be below that"),
        };
        Err(Error::Conflict(Conflict::CapBelowUse, problem))
    }
}

impl Groups {
    pub(crate) fn new(store: &Store, clock: &Clock, terms: &Terms, calls: &Calls, committers: &Committers) -> Self {
        let handles = (store.clone(), clock.clone(), terms.clone(), committers.clone());
        let edits = calls.register("edit-group", move |edit: GroupEdit, deadline| edit.run(handles.clone(), deadline));
        Self { store: store.clone(), edits }
    }

    /// Exact: read from the store.
    pub async fn get(&self, id: &Id) -> Result<Group, Error> {
        self.store.load(Urgency::request(), &layout::group(id)).await?.ok_or_else(|| Group::not_found(id))
    }

    /// By id.
    pub async fn list(&self, page: &PageRequest, keep: impl Fn(&Group) -> bool) -> Result<Listing<Group>, Error> {
        Ok(self.store.list(layout::groups(), page, keep).await?)
    }

    /// `seller` owns the group, and is the editing seller unless given. It is fixed at creation.
    pub async fn put(&self, id: Id, caps: Caps, seller: Option<Id>, edit: Edit) -> Result<(Group, Written), Error> {
        caps.check()?;
        if edit.by_seller.is_some() && is_campaign(&id) {
            return Err(Error::Forbidden(format!("group {id:?} belongs to a demand; only CRM changes its budget")));
        }
        self.edits.route(self.edits.cluster.shard_of(&id), GroupEdit { id, caps, seller, edit }, TIMEOUT).await
    }
}

impl GroupEdit {
    async fn run(
        self,
        (store, clock, terms, committers): (Store, Clock, Terms, Committers),
        deadline: Instant,
    ) -> Result<(Group, Written), Error> {
        let (cell, edit, clock) = (terms.group(&self.id), &self, &clock);
        let _lock = timeout_at(deadline, committers.lock(&cell)).await.map_err(|_| Error::TimedOut)?;
        let write = |transaction: Transaction| async move {
            let stored = transaction.load::<Group>(&layout::group(&edit.id)).await?;
            Ok(edit.write(&transaction, stored, clock.now()))
        };
        store.transact(Urgency::until(deadline), write).await?.inspect(|(group, _)| cell.update(&group.standing()))
    }

    fn write(
        &self,
        transaction: &Transaction,
        stored: Option<Group>,
        now: Timestamp,
    ) -> Result<(Group, Written), Error> {
        let Self { id, caps, seller, edit } = self.clone();
        let next = match stored.clone() {
            Some(it) => {
                Group { version: it.version + 1, revision: it.revision + 1, seller: seller.or(it.seller), caps, ..it }
            }
            None => {
                let (seller, (usage, type_currencies)) = (seller.or(edit.by_seller.clone()), Default::default());
                Group { id, version: 1, revision: 1, seller, caps, usage, type_currencies }
            }
        };
        let written =
            edit.apply(transaction, now, &self.id, stored.as_ref().map(|it| (it.version, it)), Some(&next))?;
        if let Some(stored) = stored.filter(|_| written == Written::Unchanged) {
            return Ok((stored, written));
        }
        transaction.save(layout::group(&self.id), &next);
        announce(transaction, now, &[Notice::Group(next.standing())]);
        Ok((next, written))
    }
}
