use super::Result;
use crate::http::body::{JsonBody, compute};
use crate::http::input::{Ids, Query, QueryInstant};
use crate::wiring::App;
use axum::response::{IntoResponse, Response};
use axum::{extract::State, http::header};
use kupon_domain::basket::{Basket, BasketSpec};
use kupon_domain::pricing::{self, Explain, Holding, LineIndex, Reason, Share};
use kupon_domain::{Id, Money, Timestamp};
use serde::{Deserialize, Serialize, Serializer};
use utoipa::{IntoParams, ToSchema};

/// Past either of these, pricing could take long enough to hold up other requests.
const LIGHT_LINES_MAX: usize = 200;
const LIGHT_MATCHES_MAX: usize = 100_000;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct BasketQuery {
    /// Previews today's wallet at another time.
    at: Option<QueryInstant>,
    /// Lists every coupon that does not apply, not only the near misses.
    explain: Option<bool>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = PricedBasket)]
struct BasketReply<'a> {
    subtotal: Money,
    /// Each coupon's discount on its own, largest first.
    applicable: Vec<Applicable<'a>>,
    inapplicable: Vec<Inapplicable<'a>>,
    best: Best<'a>,
    /// Present when the answer may lack a recent change, as when the store is down.
    #[serde(skip_serializing_if = "Option::is_none")]
    stale: Option<bool>,
}

#[derive(Serialize, ToSchema)]
struct Applicable<'a> {
    r#type: &'a Id,
    name: &'a str,
    discount: Money,
    ends_at: Timestamp,
}

#[derive(Serialize, ToSchema)]
struct Inapplicable<'a> {
    r#type: &'a Id,
    name: &'a str,
    reason: Reason,
    #[serde(skip_serializing_if = "Option::is_none")]
    missing: Option<u64>,
}

#[derive(Serialize, ToSchema)]
struct Best<'a> {
    discount: Money,
    total: Money,
    /// False when the search was cut short.
    optimal: bool,
    coupons: Vec<AppliedCoupon<'a>>,
}

#[derive(Serialize, ToSchema)]
pub struct AppliedCoupon<'a> {
    r#type: &'a Id,
    /// `seller:<id>` or `platform`.
    #[schema(value_type = String)]
    funded_by: Funder<'a>,
    discount: Money,
    /// In basket order, without zero shares.
    lines: Vec<LineShare<'a>>,
}

#[derive(Serialize, ToSchema)]
struct LineShare<'a> {
    id: &'a Id,
    discount: Money,
}

pub struct Funder<'a>(pub Option<&'a Id>);

impl std::fmt::Display for Funder<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.0 {
            Some(seller) => write!(f, "seller:{seller}"),
            None => f.write_str("platform"),
        }
    }
}

impl Serialize for Funder<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> std::result::Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

impl<'a> AppliedCoupon<'a> {
    pub fn new(
        type_id: &'a Id,
        seller: Option<&'a Id>,
        shares: &[Share],
        line_id: impl Fn(LineIndex) -> &'a Id,
    ) -> Self {
        let given = shares.iter().filter(|share| share.discount > Money::ZERO);
        Self {
            r#type: type_id,
            funded_by: Funder(seller),
            discount: shares.iter().map(|share| share.discount).sum(),
            lines: given.map(|share| LineShare { id: line_id(share.line), discount: share.discount }).collect(),
        }
    }
}

/// Which of the user's coupons apply to a basket, and which set saves most. Changes nothing.
#[utoipa::path(
    post, path = "/v1/users/{user}/basket", tag = "checkout",
    params(("user" = String, Path), BasketQuery), request_body = BasketSpec,
    responses((status = 200, description = "The priced basket", body = BasketReply)),
)]
pub async fn price_basket(
    State(app): State<App>,
    Ids([user]): Ids<1>,
    Query(query): Query<BasketQuery>,
    body: JsonBody<4>,
) -> Result<Response> {
    let basket = body.parse_into(BasketSpec::check).await?;
    // Under load, the waiting requests are then all parsed before any is priced and answered. Each
    // stage's code stays in the processor's caches for longer, which is worth a quarter of the rate.
    tokio::task::yield_now().await;
    let wallet = app.wallets.view(&user).await?;
    let at = query.at.map_or_else(|| app.clock.now(), |at| at.0);
    let explain = if query.explain == Some(true) { Explain::Everything } else { Explain::NearMisses };
    let is_heavy =
        basket.lines.len() > LIGHT_LINES_MAX || basket.lines.len() * wallet.coupon_count() > LIGHT_MATCHES_MAX;
    let json = compute(is_heavy, move || price_as_json(wallet.holdings(), &basket, at, explain, wallet.stale)).await?;
    Ok(([(header::CONTENT_TYPE, header::HeaderValue::from_static("application/json"))], json).into_response())
}

/// The reply to a basket.
pub fn price_as_json<'a>(
    holdings: impl Iterator<Item = Holding<'a>>,
    basket: &Basket,
    at: Timestamp,
    explain: Explain,
    stale: bool,
) -> Vec<u8> {
    let quote = pricing::quote(holdings, basket, at, explain);
    let line_id = |line| &basket.lines[usize::from(line)].id;
    let applicable = quote.applicable.iter().map(|candidate| Applicable {
        r#type: candidate.terms.id(),
        name: &candidate.terms.spec().name,
        discount: candidate.discount,
        ends_at: candidate.ends_at,
    });
    let inapplicable = quote.inapplicable.iter().map(|(terms, rejection)| Inapplicable {
        r#type: terms.id(),
        name: &terms.spec().name,
        reason: rejection.reason,
        missing: rejection.missing,
    });
    let coupons =
        quote.best.iter().map(|used| AppliedCoupon::new(used.terms.id(), used.terms.seller(), &used.shares, line_id));
    let discount = quote.discount();
    let reply = BasketReply {
        subtotal: basket.subtotal,
        applicable: applicable.collect(),
        inapplicable: inapplicable.collect(),
        best: Best { discount, total: basket.subtotal - discount, optimal: quote.optimal, coupons: coupons.collect() },
        stale: stale.then_some(true),
    };
    let mut json = Vec::with_capacity(1_024);
    serde_json::to_writer(&mut json, &reply).expect("a reply can be written to memory");
    json
}
