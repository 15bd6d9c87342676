//! Every failure as an RFC 9457 problem. This is the one place that chooses statuses and codes.

use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use kupon_actors::{Conflict, Error};
use kupon_cluster::AdminError;
use kupon_domain::order::OrderRefusal;
use kupon_domain::pricing::Reason;
use kupon_domain::{Id, Invalid, InvalidKind, Money};
use kupon_store::StoreError;
use serde::Serialize;

#[derive(Debug)]
pub struct Problem(Box<ProblemBody>);

#[derive(Debug, Default, Serialize, utoipa::ToSchema)]
#[schema(as = Problem)]
pub struct ProblemBody {
    #[serde(rename = "type")]
    kind: &'static str,
    title: &'static str,
    status: u16,
    /// Stable; programs go by this.
    code: &'static str,
    detail: String,
    /// The path of the field at fault.
    #[serde(skip_serializing_if = "Option::is_none")]
    field: Option<String>,
    /// With `coupon_refused`.
    #[serde(skip_serializing_if = "Option::is_none")]
    coupon: Option<Id>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<Reason>,
    #[serde(skip_serializing_if = "Option::is_none")]
    missing: Option<u64>,
    /// With `price_changed`: the discount now.
    #[serde(skip_serializing_if = "Option::is_none")]
    discount: Option<Money>,
}

impl Problem {
    pub fn new(status: StatusCode, code: &'static str, detail: impl ToString) -> Self {
        let (title, detail) = (status.canonical_reason().unwrap_or_default(), detail.to_string());
        Self(Box::new(ProblemBody {
            kind: "about:blank",
            title,
            status: status.as_u16(),
            code,
            detail,
            ..Default::default()
        }))
    }

    pub fn forbidden(detail: impl ToString) -> Self {
        Self::new(StatusCode::FORBIDDEN, "forbidden", detail)
    }

    pub fn too_large(detail: impl ToString) -> Self {
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", detail)
    }

    pub fn into_parts(self) -> (StatusCode, HeaderMap, Vec<u8>) {
        let status = StatusCode::from_u16(self.0.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let advice = match status {
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => Some((header::RETRY_AFTER, "1")),
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
            _ => None,
        };
        let headers = [(header::CONTENT_TYPE, "application/problem+json")].into_iter().chain(advice);
        let headers = headers.map(|(name, value)| (name, HeaderValue::from_static(value))).collect();
        (status, headers, serde_json::to_vec(&self.0).expect("a problem can be written to memory"))
    }

    fn conflict(code: &'static str, detail: impl ToString) -> Self {
        Self::new(StatusCode::CONFLICT, code, detail)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        self.into_parts().into_response()
    }
}

impl From<Invalid> for Problem {
    fn from(invalid: Invalid) -> Self {
        let mut problem = match invalid.kind {
            InvalidKind::Unreadable => Self::new(StatusCode::BAD_REQUEST, "unreadable", &invalid),
            InvalidKind::Value => Self::new(StatusCode::UNPROCESSABLE_ENTITY, "invalid", &invalid),
            InvalidKind::TooLarge => Self::too_large(&invalid),
        };
        problem.0.field = Some(invalid.field).filter(|field| !field.is_empty());
        problem
    }
}

impl From<OrderRefusal> for Problem {
    fn from(refusal: OrderRefusal) -> Self {
        let code = match &refusal {
            OrderRefusal::Coupon { .. } => "coupon_refused",
            OrderRefusal::PriceChanged { .. } => "price_changed",
            OrderRefusal::Conflict => "order_conflict",
            OrderRefusal::Closed(_) => "order_closed",
            OrderRefusal::NotConfirmed => "order_not_confirmed",
            OrderRefusal::RefundConflict => "refund_conflict",
            OrderRefusal::RefundTooLarge { .. } => "refund_too_large",
            OrderRefusal::Invalid(invalid) => return invalid.clone().into(),
        };
        let Self(mut body) = Self::conflict(code, &refusal);
        match refusal {
            OrderRefusal::Coupon { coupon, rejection } => {
                (body.coupon, body.reason, body.missing) = (Some(coupon), Some(rejection.reason), rejection.missing);
            }
            OrderRefusal::PriceChanged { discount, .. } => body.discount = Some(discount),
            _ => {}
        }
        Self(body)
    }
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::DiskFull => Self::new(StatusCode::SERVICE_UNAVAILABLE, "disk_full", error),
            StoreError::TooLarge(_) => Self::too_large(error),
            StoreError::Unreadable(_) => {
                tracing::error!(%error, "a request met stored data that cannot be read");
                Self::new(StatusCode::INTERNAL_SERVER_ERROR, "internal", error)
            }
            _ => Self::new(StatusCode::SERVICE_UNAVAILABLE, "unavailable", format!("{error}; send this again shortly")),
        }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        match error {
            Error::Invalid(invalid) => invalid.into(),
            Error::Order(refusal) => refusal.into(),
            Error::Store(error) => error.into(),
            Error::Forbidden(detail) => Self::forbidden(detail),
            Error::NotFound(detail) => Self::new(StatusCode::NOT_FOUND, "not_found", detail),
            Error::Conflict(Conflict::Version, detail) => Self::conflict("version_conflict", detail),
            Error::Conflict(Conflict::CapBelowUse, detail) => Self::conflict("cap_below_use", detail),
            Error::Conflict(Conflict::IdempotencyKey, detail) => Self::conflict("idempotency_conflict", detail),
            Error::Conflict(Conflict::WalletFull, detail) => Self::conflict("wallet_full", detail),
            Error::Conflict(Conflict::DemandClosed, detail) => Self::conflict("demand_closed", detail),
            Error::Conflict(Conflict::SoldOut, detail) => Self::conflict("sold_out", detail),
            Error::Conflict(Conflict::NotCollectable, detail) => Self::conflict("not_collectable", detail),
            Error::Conflict(Conflict::FollowRequired, detail) => Self::conflict("follow_required", detail),
            Error::Conflict(Conflict::NoSpinsLeft, detail) => Self::conflict("no_spins_left", detail),
            Error::Conflict(Conflict::Event, detail) => Self::conflict("event_conflict", detail),
            Error::Conflict(Conflict::NotCancellable, detail) => Self::conflict("not_cancellable", detail),
            Error::Conflict(Conflict::NoSnapshot, detail) => Self::conflict("use_fdbbackup", detail),
            Error::Conflict(Conflict::NotSkippable, detail) => Self::conflict("not_skippable", detail),
            Error::WrongArchive(_) => Self::new(StatusCode::SERVICE_UNAVAILABLE, "wrong_archive", error),
            Error::Rebuilding(_) => Self::new(StatusCode::SERVICE_UNAVAILABLE, "rebuilding", error),
            Error::Overloaded(_) => Self::new(StatusCode::TOO_MANY_REQUESTS, "overloaded", error),
            Error::NoOwner(_) | Error::TimedOut | Error::Interrupted => {
                Self::new(StatusCode::SERVICE_UNAVAILABLE, "unavailable", error)
            }
        }
    }
}

impl From<AdminError> for Problem {
    fn from(error: AdminError) -> Self {
        match error {
            AdminError::UnknownNode(_) | AdminError::UnknownShard(..) => {
                Self::new(StatusCode::NOT_FOUND, "not_found", error)
            }
            AdminError::LastNode(_) => Self::conflict("last_node", error),
            AdminError::Ineligible(_) => Self::conflict("node_ineligible", error),
            AdminError::Store(error) => error.into(),
        }
    }
}
