//! The kernel of each elementwise op and type. `bool` is a byte, and ops that do not care about
//! sign share the unsigned type's kernel.

use smallvec::{SmallVec, smallvec};
use tile_ir::{BinaryOp, CompareOp, Dtype, OpKind, UnaryOp};

use super::lanewise::{Lanewise, kernel};
use super::{Kernel, LANES, Meaning, cast, maths};

/// Evaluates `$body` with `$T` as the Rust type that the list gives for `$key`.
macro_rules! with_type {
    ($key:expr, $T:ident in { $($case:pat => $type:ty),* } $body:expr) => {
        match $key {
            $($case => {
                type $T = $type;
                $body
            })*
            _ => unreachable!("verified IR has no such op on this type"),
        }
    };
}

macro_rules! by_size {
    ($size:expr, $T:ident => $body:expr) => {
        with_type!($size, $T in { 1 => u8, 2 => u16, 4 => u32, 8 => u64 } $body)
    };
}

macro_rules! by_integer {
    ($dtype:expr, $T:ident => $body:expr) => {
        with_type!($dtype, $T in {
            Dtype::Bool | Dtype::U8 => u8, Dtype::U16 => u16, Dtype::U32 => u32, Dtype::U64 => u64,
            Dtype::I8 => i8, Dtype::I16 => i16, Dtype::I32 => i32, Dtype::I64 => i64
        } $body)
    };
}

macro_rules! by_float {
    ($dtype:expr, $T:ident => $body:expr) => {
        with_type!($dtype, $T in { Dtype::F32 => f32, Dtype::F64 => f64 } $body)
    };
}
pub(super) use {by_float, by_integer, by_size, with_type};

/// How to compute an elementwise op.
pub struct Recipe {
    /// The first takes the op's operands, and each other the result of the one before. If there
    /// are none, the result is the first operand.
    pub kernels: SmallVec<[Kernel; 3]>,
    /// Whether to exchange the first two operands.
    swapped: bool,
}

impl Recipe {
    /// The first kernel's three operands, given the op's.
    pub fn arrange<T: Copy>(&self, operands: &[T]) -> [T; 3] {
        let [x, y, z] = [0, 1, 2].map(|index| operands[index % operands.len()]);
        if self.swapped { [y, x, z] } else { [x, y, z] }
    }
}

/// How to compute the elementwise op `kind` whose last operand has the type `dtype`.
pub fn recipe(kind: OpKind, dtype: Dtype) -> Recipe {
    let (kind, swapped) = match kind {
        OpKind::Compare(CompareOp::Gt) => (OpKind::Compare(CompareOp::Lt), true),
        OpKind::Compare(CompareOp::Ge) => (OpKind::Compare(CompareOp::Le), true),
        _ => (kind, false),
    };
    let kernel = match kind {
        OpKind::Unary(op) if dtype.is_float() => float_unary(op, dtype),
        OpKind::Unary(op) => integer_unary(op, dtype),
        OpKind::Math(function) => maths::kernel(function, dtype),
        OpKind::Binary(op) => binary(op, dtype),
        OpKind::Compare(op) => compare(op, dtype),
        OpKind::MulAdd => mul_add(dtype),
        OpKind::Select => select(dtype.size()),
        OpKind::Cast(to) => return Recipe { kernels: cast(dtype, to), swapped },
        OpKind::Bitcast(_) => return Recipe { kernels: smallvec![], swapped },
        _ => unreachable!("`{}` is not elementwise", kind.name()),
    };
    Recipe { kernels: smallvec![kernel.doing(kind, dtype)], swapped }
}

/// Copies elements of `size` bytes.
pub fn identity(size: usize) -> Kernel {
    Kernel { meaning: Meaning::Copy, ..by_size!(size, T => kernel!(simd |x: T| -> T { x })) }
}

/// The high or low half of the product of a `u32` and a uniform `u64` that would fit one.
pub fn half_product(high: bool) -> Kernel {
    struct Half<const HIGH: bool>;

    impl<const HIGH: bool> Lanewise for Half<HIGH> {
        type X = u32;
        type Y = u64;
        type Z = ();
        type Out = u32;

        #[inline(always)]
        fn lane(x: u32, y: u64, (): ()) -> u32 {
            (u64::from(x).wrapping_mul(y & LOW) >> if HIGH { 32 } else { 0 }) as u32
        }

        /// Processors make the high halves of every other lane.
        #[inline(always)]
        fn chunk(mut x: [u32; LANES], y: [u64; LANES], _: [(); LANES]) -> [u32; LANES] {
            if !HIGH {
                x.iter_mut().for_each(|x| *x = x.wrapping_mul(y[0] as u32));
                return x;
            }
            let (mut pairs, factor): ([u64; LANES / 2], _) = (bytemuck::cast(x), y[0] & LOW);
            for pair in &mut pairs {
                *pair = (*pair & LOW).wrapping_mul(factor) >> 32
                    | (*pair >> 32).wrapping_mul(factor) & !LOW;
            }
            bytemuck::cast(pairs)
        }
    }
    const LOW: u64 = u32::MAX as u64;
    let kernel = if high { Kernel::simd::<Half<true>>() } else { Kernel::simd::<Half<false>>() };
    Kernel { meaning: Meaning::HalfProduct { high }, ..kernel }
}

fn select(size: usize) -> Kernel {
    by_size!(size, T => kernel!(simd |mask: u8, x: T, y: T| -> T { if mask != 0 { x } else { y } }))
}

fn mul_add(dtype: Dtype) -> Kernel {
    by_float!(dtype, T => kernel!(simd |x: T, y: T, z: T| -> T { x.mul_add(y, z) }))
}

fn float_unary(op: UnaryOp, dtype: Dtype) -> Kernel {
    by_float!(dtype, T => match op {
        UnaryOp::Neg => kernel!(simd |x: T| -> T { -x }),
        UnaryOp::Abs => kernel!(simd |x: T| -> T { x.abs() }),
        UnaryOp::Sqrt => kernel!(long |x: T| -> T { x.sqrt() }),
        UnaryOp::Floor => kernel!(simd |x: T| -> T { x.floor() }),
        UnaryOp::Ceil => kernel!(simd |x: T| -> T { x.ceil() }),
        UnaryOp::Trunc => kernel!(simd |x: T| -> T { x.trunc() }),
        UnaryOp::RoundTiesEven => kernel!(simd |x: T| -> T { x.round_ties_even() }),
        _ => unreachable!("`not` is not defined for floats"),
    })
}

fn integer_unary(op: UnaryOp, dtype: Dtype) -> Kernel {
    if dtype == Dtype::Bool {
        return kernel!(simd |x: u8| -> u8 { x ^ 1 });
    }
    by_size!(dtype.size(), T => match op {
        UnaryOp::Not => kernel!(simd |x: T| -> T { !x }),
        UnaryOp::Neg => kernel!(simd |x: T| -> T { x.wrapping_neg() }),
        UnaryOp::CountOnes => kernel!(simd |x: T| -> T { x.count_ones() as _ }),
        UnaryOp::LeadingZeros => kernel!(simd |x: T| -> T { x.leading_zeros() as _ }),
        UnaryOp::ReverseBits => kernel!(simd |x: T| -> T { x.reverse_bits() }),
        UnaryOp::Abs => kernel!(simd |x: T| -> T { x.cast_signed().unsigned_abs() }),
        _ => unreachable!("`{}` is not defined for integers", op.name()),
    })
}

/// The kernel of `op` on `dtype`.
pub fn binary(op: BinaryOp, dtype: Dtype) -> Kernel {
    use BinaryOp::{Div, Max, Min, Rem, Shr};
    let kernel = match op {
        _ if dtype.is_float() => float_binary(op, dtype),
        Div | Rem | Min | Max | Shr => signed_binary(op, dtype),
        _ => signless_binary(op, dtype.size()),
    };
    kernel.doing(OpKind::Binary(op), dtype)
}

fn float_binary(op: BinaryOp, dtype: Dtype) -> Kernel {
    by_float!(dtype, T => match op {
        BinaryOp::Add => kernel!(folding |x: T, y: T| -> T { x + y }),
        BinaryOp::Sub => kernel!(simd |x: T, y: T| -> T { x - y }),
        BinaryOp::Mul => kernel!(folding |x: T, y: T| -> T { x * y }),
        BinaryOp::Div => kernel!(simd |x: T, y: T| -> T { x / y }),
        BinaryOp::Rem => Kernel::long::<Remainder<T>>(),
        // Equal operands differ at most in the sign of zero, which `|` and `&` settle.
        BinaryOp::Min => kernel!(folding |x: T, y: T| -> T {
            let least = if x.is_nan() | (y < x) { y } else { x };
            T::from_bits(least.to_bits() | if x == y { y.to_bits() } else { 0 })
        }),
        BinaryOp::Max => kernel!(folding |x: T, y: T| -> T {
            let greatest = if x.is_nan() | (y > x) { y } else { x };
            T::from_bits(greatest.to_bits() & if x == y { y.to_bits() } else { !0 })
        }),
        _ => unreachable!("`{}` is not defined for floats", op.name()),
    })
}

/// `%` on floats, which is exact.
struct Remainder<T>(T);

macro_rules! remainders {
    ($($T:ty),*) => {$(
        impl Lanewise for Remainder<$T> {
            type X = $T;
            type Y = $T;
            type Z = ();
            type Out = $T;

            fn lane(x: $T, y: $T, (): ()) -> $T {
                x % y
            }

            /// A small quotient is right or one too great, and either leaves a rest that is a float.
            #[inline(always)]
            fn chunk(x: [$T; LANES], y: [$T; LANES], _: [(); LANES]) -> [$T; LANES] {
                let (mut rests, mut all_small) = (x, true);
                for lane in 0..LANES {
                    let (top, bottom) = (x[lane].abs(), y[lane].abs());
                    let quotient = (top / bottom).trunc();
                    let rest = (-quotient).mul_add(bottom, top);
                    rests[lane] = (if rest < 0.0 { rest + bottom } else { rest }).copysign(x[lane]);
                    all_small &= (quotient < 1.0 / <$T>::EPSILON) & (bottom < <$T>::INFINITY);
                }
                if all_small { rests } else { std::array::from_fn(|lane| x[lane] % y[lane]) }
            }
        }
    )*};
}

remainders!(f32, f64);

/// The ops in which the sign of an integer type matters.
fn signed_binary(op: BinaryOp, dtype: Dtype) -> Kernel {
    by_integer!(dtype, T => match op {
        BinaryOp::Div => kernel!(serial |x: T, y: T| -> T { if y == 0 { 0 } else { x.wrapping_div(y) } }),
        BinaryOp::Rem => kernel!(serial |x: T, y: T| -> T { if y == 0 { x } else { x.wrapping_rem(y) } }),
        BinaryOp::Min => kernel!(folding |x: T, y: T| -> T { x.min(y) }),
        BinaryOp::Max => kernel!(folding |x: T, y: T| -> T { x.max(y) }),
        BinaryOp::Shr => kernel!(simd |x: T, y: T| -> T { x.wrapping_shr(y as _) }),
        _ => unreachable!("`{}` ignores signs", op.name()),
    })
}

fn signless_binary(op: BinaryOp, size: usize) -> Kernel {
    by_size!(size, T => match op {
        BinaryOp::Add => kernel!(folding |x: T, y: T| -> T { x.wrapping_add(y) }),
        BinaryOp::Sub => kernel!(simd |x: T, y: T| -> T { x.wrapping_sub(y) }),
        BinaryOp::Mul => kernel!(folding |x: T, y: T| -> T { x.wrapping_mul(y) }),
        BinaryOp::And => kernel!(simd |x: T, y: T| -> T { x & y }),
        BinaryOp::Or => kernel!(simd |x: T, y: T| -> T { x | y }),
        BinaryOp::Xor => kernel!(simd |x: T, y: T| -> T { x ^ y }),
        BinaryOp::Shl => kernel!(simd |x: T, y: T| -> T { x.wrapping_shl(y as _) }),
        BinaryOp::SaturatingSub => kernel!(simd |x: T, y: T| -> T { x.saturating_sub(y) }),
        _ => unreachable!("`{}` depends on signs", op.name()),
    })
}

/// `>` and `>=` get the kernels of `<` and `<=`.
fn compare(op: CompareOp, dtype: Dtype) -> Kernel {
    use CompareOp::{Eq, Ge, Gt, Le, Lt, Ne};
    macro_rules! test {
        ($integer:ident $key:expr, $operator:tt) => {
            if dtype.is_float() {
                by_float!(dtype, T => kernel!(simd |x: T, y: T| -> u8 { u8::from(x $operator y) }))
            } else {
                $integer!($key, T => kernel!(simd |x: T, y: T| -> u8 { u8::from(x $operator y) }))
            }
        };
    }
    match op {
        Eq => test!(by_size dtype.size(), ==),
        Ne => test!(by_size dtype.size(), !=),
        Lt | Gt => test!(by_integer dtype, <),
        Le | Ge => test!(by_integer dtype, <=),
    }
}
