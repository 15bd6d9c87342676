use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum StoreError {
    /// Nothing was written: what the transaction read has changed, or it ran too long.
    #[error("the transaction kept conflicting with others")]
    Conflict,
    /// Nothing was written.
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
    /// The commit may have happened, and may yet happen unless what it read is changed.
    #[error("the store did not confirm the write: {0}")]
    Unknown(String),
    #[error("the store's disk is full; free some space, and writes resume")]
    DiskFull,
    #[error("past a limit of the store: {0}")]
    TooLarge(String),
    #[error("the stored data cannot be read: {0}")]
    Unreadable(String),
}

impl StoreError {
    pub fn unreadable(cause: impl std::fmt::Display) -> Self {
        Self::Unreadable(cause.to_string())
    }
}
