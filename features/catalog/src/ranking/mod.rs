//! Top sellers. Each node works them out in memory from the record of sales.

mod board;
mod file;
mod follow;
mod leaders;

pub(super) use board::Board;

use crate::score::{HalfLife, Magnitude};
use crate::{keys, numbers::ProductNumbers};
use arc_swap::ArcSwapOption;
use foldhash::HashMap;
use kupon_actors::{Error, Node};
use kupon_domain::Id;
use kupon_search::Readiness;
use kupon_store::{Store, StoreError, Transaction, Urgency, record::Record};
use parking_lot::{RwLock, RwLockReadGuard};
use serde::{Deserialize, Serialize};
use std::{sync::Arc, time::Duration};

/// After this a node serves coupons while it goes on warming its rankings.
const WARMING_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Serialize, Deserialize)]
pub(crate) struct HalfLifeSetting(pub HalfLife);

impl Record for HalfLifeSetting {}

pub struct Rankings {
    store: Store,
    pub(crate) numbers: ProductNumbers,
    board: RwLock<Board>,
    /// Apart from the board, so that reading a list waits for no lock.
    lists: ArcSwapOption<Lists>,
    pub readiness: Readiness,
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

async fn read_half_life(transaction: &Transaction) -> Result<HalfLife, StoreError> {
    Ok(transaction.load(&keys::half_life()).await?.map_or(HalfLife::DEFAULT, |HalfLifeSetting(stored)| stored))
}

impl Rankings {
    pub(crate) async fn start(node: &Node, half_life: Option<HalfLife>) -> Result<Arc<Self>, StoreError> {
        let (readiness, (numbers, board, lists)) =
            (Readiness::new(&node.tasks, "rankings", "rankings"), Default::default());
        let rankings = Arc::new(Self { store: node.store.clone(), numbers, board, lists, readiness });
        if let Some(half_life) = half_life {
            rankings.set_half_life(half_life).await?;
        }
        follow::start(node, &rankings);
        Ok(rankings)
    }

    /// Waits a few seconds at most.
    pub async fn warm_up(&self) {
        self.readiness.progress.wait_for_lag(Duration::MAX, WARMING_TIMEOUT).await;
    }

    pub(crate) fn board(&self) -> RwLockReadGuard<'_, Board> {
        self.board.read()
    }

    pub async fn top_sellers(&self, category: Option<Id>) -> Result<TopSellers, Error> {
        let (stale, lists) = (self.readiness.check().await?, self.lists.load());
        let lists = lists.as_ref().ok_or_else(|| self.readiness.rebuilding())?;
        let products = lists.by_category.get(&category).cloned().unwrap_or_default();
        Ok(TopSellers { products, half_life: lists.half_life, stale })
    }

    /// Every node then reranks, and answers by the earlier half-life until it has.
    pub async fn set_half_life(&self, half_life: HalfLife) -> Result<(), StoreError> {
        let write = |transaction: Transaction| async move {
            if read_half_life(&transaction).await? != half_life {
                transaction.save(keys::half_life(), &HalfLifeSetting(half_life));
            }
            Ok(())
        };
        self.store.transact(Urgency::request(), write).await
    }

    /// The stored half-life, and whether this node has yet to rank by it.
    pub async fn half_life(&self) -> Result<(HalfLife, bool), StoreError> {
        let stored = self
            .store
            .transact(Urgency::request(), |transaction| async move { read_half_life(&transaction).await })
            .await?;
        Ok((stored, self.lists.load().as_ref().is_none_or(|lists| lists.half_life != stored)))
    }
}
