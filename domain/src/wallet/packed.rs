//! A wallet's coupons as they are stored: each says only how it differs from the one before.

use super::{Coupon, CouponState, GrantId};
use crate::coupon_type::TypeNumber;
use serde::{Deserializer, Serializer, de};

const STATES: [CouponState; 3] = [CouponState::Unused, CouponState::Held, CouponState::Used];
const STATE_BITS: u32 = 2;
/// So that a damaged length cannot reserve all memory.
const RESERVED_MAX: usize = 1 << 16;

/// The step from the last type number with the state below it; and the issue time and the grant, if they differ.
type Packed = (u64, Option<(u32, GrantId)>);

fn origin(coupon: &Coupon) -> (u32, GrantId) {
    (coupon.issued_at_second, coupon.grant)
}

pub(super) fn serialize<S: Serializer>(coupons: &[Coupon], to: S) -> Result<S::Ok, S::Error> {
    let mut before = None::<&Coupon>;
    to.collect_seq(coupons.iter().map(|coupon| -> Packed {
        let before = before.replace(coupon);
        let step = coupon.type_number.0 - before.map_or(0, |before| before.type_number.0);
        (
            u64::from(step) << STATE_BITS | coupon.state as u64,
            Some(origin(coupon)).filter(|own| before.map(origin) != Some(*own)),
        )
    }))
}

pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Coupon>, D::Error> {
    from.deserialize_seq(Unpack)
}

struct Unpack;

impl<'de> de::Visitor<'de> for Unpack {
    type Value = Vec<Coupon>;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("packed coupons")
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut packed: A) -> Result<Vec<Coupon>, A::Error> {
        let mut coupons = Vec::with_capacity(packed.size_hint().unwrap_or(0).min(RESERVED_MAX));
        while let Some(next) = packed.next_element()? {
            coupons.push(unpack(next, coupons.last()).ok_or_else(|| de::Error::custom("a damaged coupon"))?);
        }
        Ok(coupons)
    }
}

fn unpack((head, own): Packed, before: Option<&Coupon>) -> Option<Coupon> {
    let (issued_at_second, grant) = own.or(before.map(origin))?;
    let number = before.map_or(0, |before| before.type_number.0).checked_add((head >> STATE_BITS).try_into().ok()?)?;
    let state = *STATES.get((head % (1 << STATE_BITS)) as usize)?;
    Some(Coupon { type_number: TypeNumber(number), issued_at_second, grant, state })
}
