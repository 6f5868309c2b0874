//! Builds lanewise instructions. Each meaning is written for one lane, and becomes its own loop
//! over the warp, which the compiler vectorises.

use super::{Decoded, Decoder};
use crate::number::Type;
use crate::program::{DefinedWhen, LaneFn, Op, Reg};

/// A Rust type that one lane of a row can hold.
pub(super) trait Lane: Copy {
    fn from_lane(bits: u64) -> Self;
    fn to_lane(self) -> u64;
}

macro_rules! lane_types {
    ($($ty:ty: |$bits:ident| $from:expr, |$value:ident| $to:expr;)*) => {$(
        impl Lane for $ty {
            #[inline(always)]
            fn from_lane($bits: u64) -> Self {
                $from
            }

            #[inline(always)]
            fn to_lane(self) -> u64 {
                let $value = self;
                $to
            }
        }
    )*};
}

// As on hardware, f32 arithmetic keeps no NaN's payload or sign.
lane_types! {
    bool: |bits| bits & 1 != 0, |value| value.into();
    u16: |bits| bits as u16, |value| value.into();
    u32: |bits| bits as u32, |value| value.into();
    u64: |bits| bits, |value| value;
    i16: |bits| bits as i16, |value| (value as u16).into();
    i32: |bits| bits as i32, |value| (value as u32).into();
    i64: |bits| bits as i64, |value| value as u64;
    f32: |bits| f32::from_bits(bits as u32),
        |value| if value.is_nan() { 0x7fff_ffff } else { value.to_bits().into() };
    f64: |bits| f64::from_bits(bits), |value| value.to_bits();
}

/// A [`LaneFn`] from a closure whose parameters are [`Lane`] types.
macro_rules! lanes {
    (|$($operand:ident: $ty:ty),*| $body:expr) => {
        (|[$($operand),*, ..]: [&$crate::program::Row; 4]| {
            use $crate::decode::lanewise::Lane;
            let mut result = [0; $crate::program::WARP_SIZE];
            for (lane, slot) in result.iter_mut().enumerate() {
                $(let $operand = <$ty>::from_lane($operand[lane]);)*
                *slot = Lane::to_lane($body);
            }
            result
        }) as $crate::program::LaneFn
    };
}
pub(super) use lanes;

impl Decoder<'_, '_> {
    /// Reads a result and operands of the given types.
    pub(super) fn lanewise(
        &mut self,
        result: Type,
        from: &[Type],
        function: LaneFn,
    ) -> Decoded<Op> {
        self.lanewise_defined(result, from, function, DefinedWhen::OperandsAre)
    }

    pub(super) fn lanewise_defined(
        &mut self,
        result: Type,
        from: &[Type],
        function: LaneFn,
        defined: DefinedWhen,
    ) -> Decoded<Op> {
        let result = self.result(result)?;
        let operands = from.iter().map(|&ty| self.value(ty)).collect::<Decoded<Vec<_>>>()?;
        Ok(Op::Lanewise { result, operands: padded(&operands), function, defined })
    }
}

/// A lanewise instruction on rows that have been found already.
pub(super) fn apply(result: Reg, operands: &[Reg], function: LaneFn) -> Op {
    Op::Lanewise { result, operands: padded(operands), function, defined: DefinedWhen::OperandsAre }
}

/// Repeats the first operand in the places that an instruction does not use.
fn padded(operands: &[Reg]) -> [Reg; 4] {
    std::array::from_fn(|index| *operands.get(index).unwrap_or(&operands[0]))
}
