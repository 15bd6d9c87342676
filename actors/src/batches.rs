//! Cuts many rows into transactions, and keeps a few of those in flight.

use futures::{StreamExt, TryStreamExt, stream};

const ROWS_MAX: usize = 2_048;
const BYTES_AIM: usize = 300_000;
/// One is prepared while another is written.
const AT_ONCE: usize = 2;

/// Neighbours that `belong_together` are never parted.
pub(crate) fn cut<T>(
    rows: &[T],
    bytes_of: impl Fn(&T) -> usize,
    belong_together: impl Fn(&T, &T) -> bool,
) -> Vec<&[T]> {
    let (mut count, mut bytes) = (0, 0);
    let stays = |last: &T, next: &T| {
        (count, bytes) = (count + 1, bytes + bytes_of(last));
        let stays = count < ROWS_MAX && bytes < BYTES_AIM || belong_together(last, next);
        if !stays {
            (count, bytes) = (0, 0);
        }
        stays
    };
    rows.chunk_by(stays).collect()
}

/// The outcomes, in order.
pub(crate) async fn run<T, E>(batches: Vec<impl Future<Output = Result<T, E>>>) -> Result<Vec<T>, E> {
    stream::iter(batches).buffered(AT_ONCE).try_collect().await
}
