//! What a command on an order is decided on.

use crate::layout::{self, Stored};
use crate::shard::Turn;
use crate::terms::Types;
use crate::{Error, Group, OrderCommand, TypeEntry};
use kupon_domain::group::Headroom;
use kupon_domain::order::{Order, Refund};
use kupon_domain::{Id, wallet::Wallet};
use kupon_store::{StoreError, Transaction};
use std::sync::Arc;

pub(super) struct Facts<'a> {
    pub user: &'a Id,
    pub id: &'a Id,
    pub wallet: Arc<Wallet>,
    pub order: Option<Arc<Order>>,
    pub refund: Option<Arc<Refund>>,
    /// The types that a new order names, as far as they exist.
    pub types: Vec<(Arc<TypeEntry>, Headroom)>,
    /// Taken from memory, and from the hope that the order is new.
    pub is_assumed: bool,
}

impl Turn {
    pub(super) fn assume_facts<'a>(&mut self, user: &'a Id, id: &'a Id, command: &OrderCommand) -> Option<Facts<'a>> {
        let wallet = self.cached.take().filter(|_| matches!(command, OrderCommand::Place(_)))?;
        let named = self.named_types(&self.node.terms.types(), command);
        let types = named.into_iter().map(|entry| (entry.clone(), entry.headroom())).collect();
        Some(Facts { user, id, wallet, order: None, refund: None, types, is_assumed: true })
    }

    fn named_types(&self, known: &Types, command: &OrderCommand) -> Vec<Arc<TypeEntry>> {
        let OrderCommand::Place(request) = command else {
            return Vec::new();
        };
        request.coupons().iter().filter_map(|id| self.node.terms.find(known, id).cloned()).collect()
    }

    /// All from one snapshot, in which this is still the shard's activation.
    pub(super) async fn read_facts<'a>(
        &mut self,
        user: &'a Id,
        id: &'a Id,
        command: &OrderCommand,
    ) -> Result<Facts<'a>, Error> {
        loop {
            let known = self.node.terms.types();
            let (turn, named) = (&*self, &self.named_types(&known, command));
            let read = |transaction: Transaction| async move {
                futures::try_join!(
                    turn.read_own_wallet(&transaction, user),
                    read_order(&transaction, user, id, command),
                    read_headrooms(&transaction, named),
                )
            };
            let (wallet, (order, refund), headrooms) = self.node.store.transact(self.urgency(), read).await?;
            let wallet = wallet.ok_or_else(Error::moved)?;
            let needs_terms = order.is_none() && matches!(command, OrderCommand::Place(_));
            if needs_terms && !(headrooms.is_some() && known.covers(&wallet)) {
                self.catch_up().await?;
                continue;
            }
            let types = named.iter().cloned().zip(headrooms.unwrap_or_default()).collect();
            self.learned.push((user.clone(), wallet.clone()));
            return Ok(Facts { user, id, wallet, order, refund, types, is_assumed: false });
        }
    }
}

async fn read_order(
    transaction: &Transaction,
    user: &Id,
    id: &Id,
    command: &OrderCommand,
) -> Result<(Option<Arc<Order>>, Option<Arc<Refund>>), StoreError> {
    let order = transaction.load::<Stored<Order>>(&layout::order(user, id)).await?;
    let refund = match command {
        OrderCommand::Refund(refund, _) => {
            transaction.load::<Stored<Refund>>(&layout::refund(user, id, refund)).await?
        }
        _ => None,
    };
    Ok((order.map(|stored| stored.0), refund.map(|stored| stored.0)))
}

/// `None` if one of the types has changed since this node heard of it.
pub(crate) async fn read_headrooms(
    transaction: &Transaction,
    types: &[Arc<TypeEntry>],
) -> Result<Option<Vec<Headroom>>, StoreError> {
    let version_keys: Vec<_> = types.iter().map(|entry| layout::type_version(entry.number)).collect();
    let group_keys: Vec<_> = types.iter().filter_map(|entry| entry.terms.group()).map(|id| layout::group(id)).collect();
    let (versions, groups) =
        futures::try_join!(transaction.load_many::<u64>(&version_keys), transaction.load_many::<Group>(&group_keys))?;
    let headroom = |entry: &Arc<TypeEntry>| {
        let group = groups.iter().flatten().find(|group| Some(&group.id) == entry.terms.group());
        entry.group.iter().zip(group).for_each(|(cell, group)| cell.update(&group.standing()));
        group.map_or(Headroom::UNLIMITED, Group::headroom)
    };
    let are_current = types.iter().zip(versions).all(|(entry, stored)| stored == Some(entry.version));
    Ok(are_current.then(|| types.iter().map(headroom).collect()))
}
