//! Ctrl-C, SIGTERM and a closed terminal end a run by an error, so that it stops the processes that it started.

use anyhow::{Result, anyhow, ensure};
use std::sync::LazyLock;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

static INTERRUPTED: LazyLock<CancellationToken> = LazyLock::new(CancellationToken::new);

pub async fn unless_interrupted<T>(run: impl Future<Output = Result<T>>) -> Result<T> {
    for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()] {
        let mut signal = signal(kind)?;
        tokio::spawn(async move { signal.recv().await.inspect(|()| INTERRUPTED.cancel()) });
    }
    INTERRUPTED.run_until_cancelled(run).await.ok_or_else(|| anyhow!("interrupted"))?
}

/// For code that blocks.
pub(crate) fn check() -> Result<()> {
    ensure!(!INTERRUPTED.is_cancelled(), "interrupted");
    Ok(())
}
