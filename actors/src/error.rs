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
}

impl Error {
    pub(crate) fn moved() -> Self {
        Self::NoOwner("it is moving".into())
    }

    /// Whether the same call may work later.
    pub(crate) fn is_transient(&self) -> bool {
        match self {
            Self::Store(error) => !matches!(error, StoreError::TooLarge(_) | StoreError::Unreadable(_)),
            other => matches!(
                other,
                Self::Overloaded(_) | Self::NoOwner(_) | Self::TimedOut | Self::Rebuilding(_) | Self::WrongArchive(_)
            ),
        }
    }
}
