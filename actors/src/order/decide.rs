//! The wallet command behind every step of an order: what it reads, and what `domain` makes of that.

use super::{OrderCommand, OrderOutcome, not_found, step::Step};
use crate::error::Error;
use crate::layout::{self, Stored};
use crate::shard::{Class, Command, Context, Decide, Decision};
use crate::terms::{Terms, TypeEntry, Types, read_headrooms};
use kupon_domain::order::{Effects, Order, Refund, RequestId, place};
use kupon_domain::{Id, group::Headroom, pricing::Holding, wallet::Wallet};
use kupon_store::{StoreError, Transaction};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

#[derive(Serialize, Deserialize)]
pub(crate) struct OrderStep {
    pub user: Id,
    pub order: Id,
    pub command: OrderCommand,
    pub request: RequestId,
}

#[derive(Default)]
pub(crate) struct OrderReadSet {
    order: Option<Arc<Order>>,
    refund: Option<Arc<Refund>>,
    /// The types that a new order names, as far as they exist, and what is left of their groups.
    types: Vec<Arc<TypeEntry>>,
    /// `None` if this node's terms are behind.
    headrooms: Option<Vec<Headroom>>,
    /// All the types that were known when those were looked up.
    known: Option<Arc<Types>>,
    /// Taken from memory, and from the hope that the order is new.
    is_assumed: bool,
}

impl Command for OrderStep {
    const NAME: &str = "order";
    type Reply = OrderOutcome;
    type Handles = ();

    fn users(&self) -> Vec<Id> {
        vec![self.user.clone()]
    }

    fn class(&self) -> Class {
        Class::Order
    }

    async fn run(&self, (): &(), context: &mut Context) -> Result<OrderOutcome, Error> {
        let outcome = context.decide(self).await?;
        context.expect_hold(outcome.order.deadline());
        if outcome.is_new {
            metrics::counter!("kupon_order_steps_total", "status" => outcome.order.status.name()).increment(1);
        }
        Ok(outcome)
    }
}

impl Decide for OrderStep {
    type ReadSet = OrderReadSet;
    type Reply = OrderOutcome;

    fn user(&self) -> &Id {
        &self.user
    }

    /// A new order on a hot wallet goes to its committer without a read.
    fn assume(&self, context: &Context) -> Option<OrderReadSet> {
        let OrderCommand::Place(_) = self.command else { return None };
        let types = self.named_types(context.terms(), &context.terms().types());
        let headrooms = Some(types.iter().map(|entry| entry.headroom()).collect());
        Some(OrderReadSet { types, headrooms, is_assumed: true, ..OrderReadSet::default() })
    }

    async fn read(&self, context: &Context, transaction: &Transaction) -> Result<OrderReadSet, StoreError> {
        let (known, order_key) = (context.terms().types(), layout::order(&self.user, &self.order));
        let types = self.named_types(context.terms(), &known);
        let refund_key = match &self.command {
            OrderCommand::Refund(refund, _) => vec![layout::refund(&self.user, &self.order, refund)],
            _ => Vec::new(),
        };
        let (order, mut refund, headrooms) = futures::try_join!(
            transaction.load::<Stored<Order>>(&order_key),
            transaction.load_many::<Stored<Refund>>(&refund_key),
            read_headrooms(transaction, &types),
        )?;
        let (order, refund) = (order.map(|it| it.0), refund.pop().flatten().map(|it| it.0));
        Ok(OrderReadSet { order, refund, types, headrooms, known: Some(known), is_assumed: false })
    }

    async fn decide(
        &self,
        context: &Context,
        wallet: &Arc<Wallet>,
        read: OrderReadSet,
        _: bool,
    ) -> Result<Decision<OrderOutcome>, Error> {
        let Some(stored) = read.order else {
            return self.create(context, wallet, read);
        };
        let (mut order, mut after, mut refund) = (Order::clone(&stored), Wallet::clone(wallet), None);
        let step = |order, after, effects, refund| {
            Step { user: &self.user, id: &self.order, before: Some(&stored), order, refund }
                .change(context, wallet, after, effects)
        };
        if let Some(effects) = order.expire(&mut after, context.now()) {
            // A hold that has run out is expired first, and then the command is decided on that.
            let (change, wallet, outcome) = step(order, after, effects, None);
            return Ok(Decision::Commit(
                change,
                wallet,
                matches!(self.command, OrderCommand::Expire).then_some(outcome),
            ));
        }
        let effects = match (&self.command, &read.refund) {
            (OrderCommand::Place(request), _) => request.check_repeats(&order).map(|()| None)?,
            (OrderCommand::Confirm, _) => order.confirm(&mut after)?,
            (OrderCommand::Cancel, _) => order.cancel(&mut after),
            (OrderCommand::Expire, _) => None,
            (OrderCommand::Refund(_, request), Some(earlier)) => request.check_repeats(earlier).map(|()| None)?,
            (OrderCommand::Refund(id, request), None) => {
                let (mut made, effects) = order.refund(request, &mut after)?;
                made.made_by = self.request;
                refund = Some((id, made));
                Some(effects)
            }
        };
        let Some(effects) = effects else {
            // This very request may have committed without hearing of it, here or on the shard's earlier owner.
            let made_by = read.refund.as_ref().map_or(stored.placed_by, |refund| refund.made_by);
            return Ok(Decision::Reply(OrderOutcome {
                order: stored,
                refund: read.refund,
                is_new: made_by == self.request,
            }));
        };
        let (change, wallet, outcome) = step(order, after, effects, refund);
        Ok(Decision::Commit(change, wallet, Some(outcome)))
    }
}

impl OrderStep {
    pub fn new(user: Id, order: Id, command: OrderCommand) -> Self {
        Self { user, order, command, request: RequestId(rand::random_range(1..=u32::MAX)) }
    }

    fn named_types(&self, terms: &Terms, known: &Types) -> Vec<Arc<TypeEntry>> {
        let OrderCommand::Place(request) = &self.command else { return Vec::new() };
        request.coupons().iter().filter_map(|id| terms.find(known, id).cloned()).collect()
    }

    fn create(&self, context: &Context, wallet: &Wallet, read: OrderReadSet) -> Result<Decision<OrderOutcome>, Error> {
        let (mut order, after, effects) = match (&self.command, &read.headrooms) {
            (OrderCommand::Place(request), Some(headrooms)) if read.known.is_none_or(|known| known.covers(wallet)) => {
                let holding = |id: &Id| {
                    let (entry, headroom) =
                        read.types.iter().zip(headrooms).find(|(entry, _)| entry.terms.id() == id)?;
                    Some(Holding { terms: &entry.terms, coupons: wallet.of_type(entry.number), headroom: *headroom })
                };
                place(request, wallet, holding, context.now())?
            }
            (OrderCommand::Place(_), _) => return Ok(Decision::CatchUp),
            (OrderCommand::Cancel, _) => (Order::cancelled_unseen(context.now()), wallet.clone(), Effects::default()),
            _ => return Err(not_found(&self.user, &self.order)),
        };
        order.placed_by = self.request;
        let step = Step { user: &self.user, id: &self.order, before: None, order, refund: None };
        let (mut change, wallet, outcome) = step.change(context, wallet, after, effects);
        change.type_versions = read.types.iter().map(|entry| (entry.number, entry.version)).collect();
        change.must_be_absent = read.is_assumed.then(|| layout::order(&self.user, &self.order));
        Ok(Decision::Commit(change, wallet, Some(outcome)))
    }
}
