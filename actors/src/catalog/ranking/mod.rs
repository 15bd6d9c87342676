//! Top sellers. Each node works them out in memory from the record of sales.

mod board;
mod file;
mod follow;
mod leaders;

pub(super) use board::Board;
pub(super) use follow::follow;

use crate::node::PATIENCE;
use crate::search::Readiness;
use crate::{Error, Node, layout};
use arc_swap::ArcSwapOption;
use foldhash::HashMap;
use kupon_domain::Id;
use kupon_domain::catalog::{HalfLife, Magnitude};
use kupon_store::{Store, StoreError, Transaction, Urgency, record::Record};
use parking_lot::{RwLock, RwLockReadGuard};
use serde::{Deserialize, Serialize};
use std::{sync::Arc, time::Duration};

const WHAT: &str = "rankings";

#[derive(Serialize, Deserialize)]
pub(crate) struct HalfLifeSetting(pub HalfLife);

impl Record for HalfLifeSetting {}

#[derive(Default)]
pub(super) struct Rankings {
    board: RwLock<Board>,
    /// Apart from the board, so that reading a list waits for no lock.
    lists: ArcSwapOption<Lists>,
    readiness: Readiness,
}

type List = Arc<[(Id, Magnitude)]>;

#[derive(Clone)]
struct Lists {
    half_life: HalfLife,
    /// `None` is the whole site.
    by_category: HashMap<Option<Id>, List>,
}

pub struct TopSellers {
    /// Best first.
    pub products: List,
    /// What these were ranked by.
    pub half_life: HalfLife,
    pub stale: bool,
}

impl Rankings {
    pub fn board(&self) -> RwLockReadGuard<'_, Board> {
        self.board.read()
    }

    /// Says whether they are stale, or refuses while they are not warm.
    pub async fn check(&self) -> Result<bool, Error> {
        self.readiness.check(WHAT).await
    }
}

async fn read_half_life(transaction: &Transaction) -> Result<HalfLife, StoreError> {
    Ok(transaction.load(&layout::half_life()).await?.map_or(HalfLife::DEFAULT, |HalfLifeSetting(stored)| stored))
}

pub(crate) async fn store_half_life(store: &Store, half_life: HalfLife) -> Result<(), StoreError> {
    let write = |transaction: Transaction| async move {
        if read_half_life(&transaction).await? != half_life {
            transaction.save(layout::half_life(), &HalfLifeSetting(half_life));
        }
        Ok(())
    };
    store.transact(Urgency::within(PATIENCE), write).await
}

impl Node {
    pub async fn top_sellers(&self, category: Option<Id>) -> Result<TopSellers, Error> {
        let (stale, lists) = (self.catalog.ranking.check().await?, self.catalog.ranking.lists.load());
        let lists = lists.as_ref().ok_or_else(|| Error::Rebuilding(WHAT.into()))?;
        let products = lists.by_category.get(&category).cloned().unwrap_or_default();
        Ok(TopSellers { products, half_life: lists.half_life, stale })
    }

    /// Every node then reranks, and answers by the earlier half-life until it has.
    pub async fn set_half_life(&self, half_life: HalfLife) -> Result<(), Error> {
        Ok(store_half_life(&self.store, half_life).await?)
    }

    /// The stored half-life, and whether this node has yet to rank by it.
    pub async fn half_life(&self) -> Result<(HalfLife, bool), Error> {
        let read = |transaction: Transaction| async move { read_half_life(&transaction).await };
        let stored = self.store.transact(Urgency::within(PATIENCE), read).await?;
        Ok((stored, self.catalog.ranking.lists.load().as_ref().is_none_or(|lists| lists.half_life != stored)))
    }

    /// `None` until the rankings are warm.
    pub fn ranking_lag(&self) -> Option<Duration> {
        self.catalog.ranking.readiness.lag()
    }

    pub(crate) async fn wait_for_rankings(&self, patience: Duration) {
        self.catalog.ranking.readiness.wait(patience, Duration::MAX).await;
    }
}
