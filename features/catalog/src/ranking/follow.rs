//! Keeps the rankings up to date, and works them out again beside that when the half-life changes.

use super::leaders::{Judge, Leaders, Movers};
use super::{Board, Lists, Rankings, file};
use kupon_actors::Node;
use kupon_actors::event::{SALES, Sale};
use kupon_cluster::follower::{Batch, Follower};
use kupon_cluster::{Failure, Tasks};
use kupon_store::log::{Bookmark, Cursor, Log};
use kupon_store::{StoreError, Transaction, Urgency, background};
use std::{path::PathBuf, sync::Arc, time::Duration};
use tokio::time::Instant;

/// Between these the board is free for searches.
const SALES_PER_LOCK: usize = 512;
/// How long a rerank may run before the rankings in use get their turn.
const RERANK_TURN: Duration = Duration::from_millis(200);
/// Replaying fewer than this, or than there are products, is about as quick as reading the file.
const UNSAVED_SALES_MIN: usize = 50_000;

struct RankingsFollower {
    rankings: Arc<Rankings>,
    tasks: Tasks,
    file: PathBuf,
    /// Of the board in use, once there is one.
    leaders: Option<Leaders>,
    /// Replaces the board in use when it has caught up.
    next: Option<Board>,
    unsaved_sales: usize,
}

pub(super) fn start(node: &Node, rankings: &Arc<Rankings>) {
    let (followed, tasks, file) = (rankings.clone(), node.tasks.bulk(), node.derived_folder.join("rankings"));
    node.followers.follow_locally(&node.tasks.bulk(), "rankings", &rankings.readiness.progress, move || {
        let (rankings, tasks, file) = (followed.clone(), tasks.clone(), file.clone());
        RankingsFollower { rankings, tasks, file, leaders: None, next: None, unsaved_sales: 0 }
    });
}

impl Follower for RankingsFollower {
    type Event = Vec<Sale>;

    const LOG: Log<Vec<Sale>> = SALES;
    const INTERVAL: Duration = Duration::from_millis(200);

    /// A new board is worked out in short turns while one is in use, and at one go before that.
    async fn start_after(&mut self) -> Result<Option<Cursor>, Failure> {
        if self.leaders.is_none() && self.next.is_none() {
            self.next = Some(self.starting_board().await?);
        }
        let (half_life, is_outdated) = self.rankings.half_life().await?;
        let next = self.next.take().filter(|board| board.half_life == half_life);
        self.next = (is_outdated || self.leaders.is_none()).then(|| next.unwrap_or_else(|| Board::new(half_life)));
        let turn = Instant::now();
        while self.next.is_some() && (self.leaders.is_none() || turn.elapsed() < RERANK_TURN) {
            self.advance_next().await?;
        }
        Ok(Some(self.rankings.board().bookmark.cursor))
    }

    async fn apply(&mut self, batch: &mut Batch<Vec<Sale>>) -> Result<(), Failure> {
        let (rankings, mut movers, before) = (self.rankings.clone(), Movers::default(), self.rankings.board().bookmark);
        let (sales, bookmark) = self.take(batch, before);
        for some in sales.chunks(SALES_PER_LOCK) {
            background::step();
            let mut board = rankings.board.write();
            for (number, sale) in some {
                movers.note(&board, *number);
                board.apply(*number, sale);
            }
        }
        if bookmark != before {
            rankings.board.write().bookmark = bookmark;
            self.publish(movers, rankings.lists.load().as_deref().cloned());
        }
        if self.next.is_some() {
            batch.hurry();
        } else if !batch.has_more() {
            self.save().await;
        }
        Ok(())
    }
}

impl RankingsFollower {
    /// The one on disk, if that is of this store.
    async fn starting_board(&self) -> Result<Board, StoreError> {
        let (rankings, path) = (self.rankings.clone(), self.file.clone());
        let board = self.tasks.block(move || file::read(&path, &rankings.numbers)).await.flatten();
        let bookmark = board.as_ref().map(|board| board.bookmark).unwrap_or_default();
        let check = |transaction: Transaction| async move { SALES.holds(&transaction, bookmark).await };
        let fits = self.rankings.store.transact(Urgency::background(), check).await?;
        Ok(board.filter(|_| fits).unwrap_or_default())
    }

    /// Returns each sale with its product's number, and where `bookmark` stands after them.
    fn take(&mut self, batch: &mut Batch<Vec<Sale>>, mut bookmark: Bookmark) -> (Vec<(u32, Sale)>, Bookmark) {
        let sales = Vec::from_iter(batch.inspect(|entry| bookmark.advance(entry)).flat_map(|entry| entry.event));
        self.unsaved_sales += sales.len();
        (self.rankings.numbers.of(sales.iter().map(Sale::product)).into_iter().zip(sales).collect(), bookmark)
    }

    async fn advance_next(&mut self) -> Result<(), StoreError> {
        let before = self.next.as_ref().map(|board| board.bookmark).unwrap_or_default();
        let mut batch = Batch::local(&self.rankings.store, SALES, before.cursor, Self::ENTRIES_PER_READ);
        batch.read_on().await?;
        let ((sales, bookmark), mut board) = (self.take(&mut batch, before), self.next.take().unwrap_or_default());
        for (number, sale) in &sales {
            background::step();
            board.apply(*number, sale);
        }
        board.bookmark = bookmark;
        if batch.has_more() {
            self.next = Some(board);
            return Ok(());
        }
        let movers = Movers::everyone(&board);
        let replaced = std::mem::replace(&mut *self.rankings.board.write(), board);
        drop(replaced);
        self.leaders = Some(Leaders::default());
        self.publish(movers, None);
        Ok(())
    }

    fn publish(&mut self, movers: Movers, earlier: Option<Lists>) {
        let judge = Judge { board: &self.rankings.board(), ids: &self.rankings.numbers.ids() };
        let mut by_category = earlier.map(|lists| lists.by_category).unwrap_or_default();
        by_category.extend(self.leaders.get_or_insert_default().update(movers, &judge));
        self.rankings.lists.store(Some(Arc::new(Lists { half_life: judge.board.half_life, by_category })));
    }

    async fn save(&mut self) {
        let (rankings, path) = (self.rankings.clone(), self.file.clone());
        if self.unsaved_sales < UNSAVED_SALES_MIN.max(rankings.board().standings.len()) {
            return;
        }
        self.unsaved_sales = 0;
        let save = move || {
            let contents = file::encode(&rankings.board(), &rankings.numbers.ids());
            file::write(&path, &contents)
        };
        if let Some(Err(error)) = self.tasks.block(save).await {
            tracing::warn!(%error, "cannot save the rankings, so the next start takes longer");
        }
    }
}
