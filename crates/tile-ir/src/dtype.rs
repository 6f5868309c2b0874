//! The primitive element types.

use std::fmt;

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Bool,
    Signed,
    Unsigned,
    Float,
}

macro_rules! dtypes {
    ($($variant:ident $name:literal $bytes:literal $class:ident,)*) => {
        /// The type of one element. `usize` and `isize` are [`Dtype::U64`] and [`Dtype::I64`].
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum Dtype {
            $(#[doc = concat!("`", $name, "`")] $variant,)*
        }

        impl Dtype {
            /// Every element type.
            pub const ALL: &[Dtype] = &[$(Dtype::$variant),*];

            /// The name that Rust gives the type.
            pub const fn name(self) -> &'static str {
                match self { $(Dtype::$variant => $name),* }
            }

            /// Bytes of one element in memory.
            pub const fn size(self) -> usize {
                match self { $(Dtype::$variant => $bytes),* }
            }

            const fn class(self) -> Class {
                match self { $(Dtype::$variant => Class::$class),* }
            }
        }
    };
}

dtypes! {
    Bool "bool" 1 Bool,
    I8 "i8" 1 Signed,
    I16 "i16" 2 Signed,
    I32 "i32" 4 Signed,
    I64 "i64" 8 Signed,
    U8 "u8" 1 Unsigned,
    U16 "u16" 2 Unsigned,
    U32 "u32" 4 Unsigned,
    U64 "u64" 8 Unsigned,
    E4M3 "e4m3" 1 Float,
    E5M2 "e5m2" 1 Float,
    F16 "f16" 2 Float,
    BF16 "bf16" 2 Float,
    F32 "f32" 4 Float,
    F64 "f64" 8 Float,
}

impl Dtype {
    /// Bits of one element in memory.
    pub const fn bits(self) -> u32 {
        8 * self.size() as u32
    }

    /// Whether this is a floating-point type.
    pub const fn is_float(self) -> bool {
        matches!(self.class(), Class::Float)
    }

    /// Whether this is a float that is stored and converted, but computed with as `f32`.
    pub const fn is_narrow_float(self) -> bool {
        self.is_float() && self.size() < 4
    }

    /// Whether this is a signed or unsigned integer. `bool` is not.
    pub const fn is_int(self) -> bool {
        matches!(self.class(), Class::Signed | Class::Unsigned)
    }

    /// Whether this is a signed integer.
    pub const fn is_signed_int(self) -> bool {
        matches!(self.class(), Class::Signed)
    }

    /// The least and greatest value of an integer type or `bool`; of its bits, for a float.
    pub const fn int_range(self) -> (i128, i128) {
        match self.class() {
            Class::Bool => (0, 1),
            Class::Signed => (-(1 << (self.bits() - 1)), (1 << (self.bits() - 1)) - 1),
            Class::Unsigned | Class::Float => (0, (1 << self.bits()) - 1),
        }
    }

    /// The unsigned integer of the same size.
    pub const fn unsigned(self) -> Dtype {
        [Dtype::U8, Dtype::U16, Dtype::U32, Dtype::U64][self.size().ilog2() as usize]
    }

    /// The type in which `mma` sums products of this type, if it multiplies this type.
    pub const fn accumulator(self) -> Option<Dtype> {
        match self {
            Dtype::F64 => Some(Dtype::F64),
            Dtype::I8 | Dtype::U8 | Dtype::I16 | Dtype::U16 | Dtype::I32 => Some(Dtype::I32),
            Dtype::U32 | Dtype::I64 | Dtype::U64 => Some(self),
            Dtype::Bool => None,
            _ => Some(Dtype::F32),
        }
    }
}

impl fmt::Display for Dtype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
