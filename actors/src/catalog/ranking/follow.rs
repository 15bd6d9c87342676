//! Keeps the rankings up to date, and works them out again beside that when the half-life changes.

use super::leaders::{Judge, Leaders, Movers};
use super::{Board, Lists, file, read_half_life};
use crate::catalog::{POLL_INTERVAL, SALES, Sale};
use crate::node::BULK_PATIENCE;
use crate::{Node, layout};
use kupon_domain::catalog::HalfLife;
use kupon_store::log::{Bookmark, Reading};
use kupon_store::{StoreError, Transaction, Urgency, background};
use std::{path::PathBuf, sync::Arc, time::Duration};
use tokio::time::{Instant, sleep};

const ENTRIES_A_READ: usize = 2_000;
/// Between these the board is free for searches.
const SALES_A_LOCK: usize = 512;
/// How long a rerank may run before the rankings in use get their turn.
const RERANK_TURN: Duration = Duration::from_millis(200);
/// Replaying fewer than this, or than there are products, is about as quick as reading the file.
const UNSAVED_SALES_MIN: usize = 50_000;

struct Follower {
    node: Node,
    /// Of the board in use, once there is one.
    leaders: Option<Leaders>,
    /// Replaces the board in use when it has caught up.
    next: Option<Board>,
    unsaved_sales: usize,
}

struct Sales {
    /// Each with its product's number.
    numbered: Vec<(u32, Sale)>,
    bookmark: Bookmark,
    has_more: bool,
    half_life: HalfLife,
}

pub(crate) async fn follow(node: Node) {
    let mut follower = Follower { node, leaders: None, next: None, unsaved_sales: 0 };
    loop {
        match follower.step().await {
            Ok(true) => tokio::task::yield_now().await,
            Ok(false) => sleep(POLL_INTERVAL).await,
            Err(error) => {
                tracing::warn!(%error, "cannot read new sales");
                sleep(10 * POLL_INTERVAL).await;
            }
        }
    }
}

impl Follower {
    fn file(&self) -> PathBuf {
        self.node.derived_folder.join("rankings")
    }

    /// Says whether there is more to do at once.
    async fn step(&mut self) -> Result<bool, StoreError> {
        if self.leaders.is_none() && self.next.is_none() {
            self.next = Some(self.starting_board().await?);
        }
        let has_more = self.leaders.is_some() && self.advance().await?;
        let turn = Instant::now();
        while self.next.is_some() && !has_more && turn.elapsed() < RERANK_TURN {
            self.advance_next().await?;
        }
        if !has_more && self.next.is_none() {
            self.save().await;
        }
        Ok(has_more || self.next.is_some())
    }

    /// The one on disk, if that is of this store.
    async fn starting_board(&self) -> Result<Board, StoreError> {
        let (node, path) = (self.node.clone(), self.file());
        let board = self.node.block_in_bulk(move || file::read(&path, &node.catalog.numbers)).await.flatten();
        let bookmark = board.as_ref().map(|board| board.bookmark).unwrap_or_default();
        let check = |transaction: Transaction| async move { SALES.holds(&transaction, bookmark).await };
        let fits = self.node.store.transact(Urgency::within(BULK_PATIENCE), check).await?;
        Ok(board.filter(|_| fits).unwrap_or_default())
    }

    async fn read(&self, mut bookmark: Bookmark) -> Result<Sales, StoreError> {
        let read = |transaction: Transaction| async move {
            futures::try_join!(SALES.read(&transaction, bookmark.cursor, ENTRIES_A_READ), read_half_life(&transaction))
        };
        let (reading, half_life) = self.node.store.transact(Urgency::within(BULK_PATIENCE), read).await?;
        let Reading::Entries { entries, more, .. } = reading else {
            return Err(layout::unreadable("the start of the record of sales is missing"));
        };
        bookmark.advance(&entries);
        let sales: Vec<_> = entries.into_iter().flat_map(|entry| entry.event).collect();
        let numbers = self.node.catalog.numbers.of(sales.iter().map(Sale::product));
        Ok(Sales { numbered: numbers.into_iter().zip(sales).collect(), bookmark, has_more: more, half_life })
    }

    async fn advance(&mut self) -> Result<bool, StoreError> {
        let (node, started) = (self.node.clone(), Instant::now());
        let rankings = &node.catalog.ranking;
        let (bookmark, half_life) = {
            let board = rankings.board();
            (board.bookmark, board.half_life)
        };
        let (sales, mut movers) = (self.read(bookmark).await?, Movers::default());
        for some in sales.numbered.chunks(SALES_A_LOCK) {
            background::step();
            let mut board = rankings.board.write();
            for (number, sale) in some {
                movers.note(&board, *number);
                board.apply(*number, sale);
            }
        }
        if sales.bookmark != bookmark {
            rankings.board.write().bookmark = sales.bookmark;
            self.unsaved_sales += sales.numbered.len();
            self.publish(movers, rankings.lists.load().as_deref().cloned());
        }
        if !sales.has_more {
            rankings.readiness.set(Some(started));
        }
        self.next =
            (sales.half_life != half_life).then(|| self.next.take().unwrap_or_else(|| Board::new(sales.half_life)));
        Ok(sales.has_more)
    }

    async fn advance_next(&mut self) -> Result<(), StoreError> {
        let started = Instant::now();
        let sales = self.read(self.next.as_ref().map(|board| board.bookmark).unwrap_or_default()).await?;
        let Some(mut board) = self.next.take().filter(|board| board.half_life == sales.half_life) else {
            self.next = Some(Board::new(sales.half_life));
            return Ok(());
        };
        for (number, sale) in &sales.numbered {
            background::step();
            board.apply(*number, sale);
        }
        board.bookmark = sales.bookmark;
        self.unsaved_sales += sales.numbered.len();
        if sales.has_more {
            self.next = Some(board);
            return Ok(());
        }
        let (movers, node) = (Movers::everyone(&board), self.node.clone());
        let replaced = std::mem::replace(&mut *node.catalog.ranking.board.write(), board);
        drop(replaced);
        self.leaders = Some(Leaders::default());
        self.publish(movers, None);
        node.catalog.ranking.readiness.set(Some(started));
        Ok(())
    }

    fn publish(&mut self, movers: Movers, earlier: Option<Lists>) {
        let catalog = &self.node.catalog;
        let judge = Judge { board: &catalog.ranking.board(), ids: &catalog.numbers.ids() };
        let mut by_category = earlier.map(|lists| lists.by_category).unwrap_or_default();
        by_category.extend(self.leaders.get_or_insert_default().update(movers, &judge));
        catalog.ranking.lists.store(Some(Arc::new(Lists { half_life: judge.board.half_life, by_category })));
    }

    async fn save(&mut self) {
        let (node, path) = (self.node.clone(), self.file());
        if self.unsaved_sales < UNSAVED_SALES_MIN.max(node.catalog.ranking.board().standings.len()) {
            return;
        }
        self.unsaved_sales = 0;
        let save = move || {
            let contents = file::encode(&node.catalog.ranking.board(), &node.catalog.numbers.ids());
            file::write(&path, &contents)
        };
        if let Some(Err(error)) = self.node.block_in_bulk(save).await {
            tracing::warn!(%error, "cannot save the rankings, so the next start takes longer");
        }
    }
}
