use kupon_cluster::JoinError;
use kupon_domain::{Invalid, order::OrderRefusal};
use kupon_store::StoreError;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    NotFound(String),
    #[error(transparent)]
    Order(#[from] OrderRefusal),
    #[error("{1}")]
    Conflict(Conflict, String),
    #[error("too many {0} are waiting; send this again shortly")]
    Overloaded(String),
    #[error(transparent)]
    Store(#[from] StoreError),
    /// Routing tries again until its deadline; a caller sees this only after that.
    #[error("the shard has no owner that answers ({0}); send this again shortly")]
    NoOwner(String),
    #[error("the request ran out of time, and may have taken effect; send it again")]
    TimedOut,
    #[error("this node is building its {0}; ask another, or send this again shortly")]
    Rebuilding(String),
    #[error("this node cannot use its archive: {0}")]
    WrongArchive(String),
    /// The task that did the work has panicked, or its node is stopping.
    #[error("the work was interrupted, and may have taken effect; send this again shortly")]
    Interrupted,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("the store has format {stored}, and this release reads up to {supported}; run a newer release")]
    NewerFormat { stored: u32, supported: u32 },
    #[error("the store has format {0}, and has to be migrated first")]
    EarlierFormat(u32),
    #[error("the store has to be brought to format {0}; first stop the nodes of the earlier release: {1}")]
    EarlierReleaseRuns(u32, String),
    #[error("a restore into this store has not finished; wait for it, or run it again")]
    HalfRestored,
    #[error(transparent)]
    Join(#[from] JoinError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Spawn(#[from] ractor::SpawnErr),
}

/// A refusal that follows from what is stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Conflict {
    Version,
    CapBelowUse,
    IdempotencyKey,
    WalletFull,
    DemandClosed,
    SoldOut,
    NotCollectable,
    FollowRequired,
    NoSpinsLeft,
    Event,
    NotCancellable,
    NoSnapshot,
    NotSkippable,
}

impl Error {
    pub fn moved() -> Self {
        Self::NoOwner("it is moving".into())
    }

    /// Whether the same call may work later.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Store(error) => !matches!(error, StoreError::TooLarge(_) | StoreError::Unreadable(_)),
            other => matches!(
                other,
                Self::Overloaded(_)
                    | Self::NoOwner(_)
                    | Self::TimedOut
                    | Self::Interrupted
                    | Self::Rebuilding(_)
                    | Self::WrongArchive(_)
            ),
        }
    }
}
