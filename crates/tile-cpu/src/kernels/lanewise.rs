//! Turns a function of one lane into a [`Kernel`]: a loop over a strip, and a scalar form.
//!
//! The loop copies a chunk of each operand into an array before it writes any result. That lets
//! the result overwrite an operand, and leaves LLVM a fixed-size loop that it vectorises fully.

use bytemuck::{Pod, Zeroable};
use pulp::Arch;
use tile_ir::{Dtype, OpKind};

use super::{FoldFn, LANES, read, vectorised, write};

/// Where the chunks of a strip are. A step of zero repeats one chunk, which is how broadcasts work.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Operand {
    pub address: *mut u8,
    /// Bytes from a chunk to the next in its row.
    pub step: isize,
    /// Further bytes to move at the end of a row.
    pub skip: isize,
}

impl Operand {
    #[inline(always)]
    pub(super) fn next_chunk(&mut self) -> *mut u8 {
        let chunk = self.address;
        self.address = chunk.wrapping_offset(self.step);
        chunk
    }

    #[inline(always)]
    pub(super) fn end_row(&mut self) {
        self.address = self.address.wrapping_offset(self.skip);
    }
}

/// Computes some rows of some lanes, neither count being zero, from three operands into the first.
/// It may compute the rest of a last chunk too.
pub type StripFn = unsafe fn(Arch, usize, usize, &[&Operand; 4]);

/// Computes one lane from the bits of three. Bits above the result's are zero.
pub type ScalarFn = fn(u64, u64, u64) -> u64;

/// What a kernel computes, for whoever would sooner make code of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Meaning {
    /// An elementwise op whose last operand has this type.
    Op(OpKind, Dtype),
    Copy,
    /// Half of the product of a `u32` and a uniform `u64` that would fit one.
    HalfProduct {
        high: bool,
    },
    /// `[mask, offsets, tensor]`, of elements of this size.
    Gather(usize),
    Other,
}

/// One elementwise op on one type. It ignores the operands that it does not need.
#[derive(Clone, Copy, Debug)]
pub struct Kernel {
    pub strip: StripFn,
    pub scalar: ScalarFn,
    /// Present if reductions combine with this op.
    pub fold: Option<FoldFn>,
    pub meaning: Meaning,
    /// Bytes of one result.
    pub size: usize,
    /// For each chunk, roughly.
    pub cycles: usize,
}

/// A function of one lane. An operand that it does not need has the type `()`.
pub(super) trait Lanewise {
    type X: Pod;
    type Y: Pod;
    type Z: Pod;
    type Out: Pod;

    fn lane(x: Self::X, y: Self::Y, z: Self::Z) -> Self::Out;

    /// [`Lanewise::lane`] of each lane of a chunk.
    #[inline(always)]
    fn chunk(x: [Self::X; LANES], y: [Self::Y; LANES], z: [Self::Z; LANES]) -> [Self::Out; LANES] {
        let (mut results, mut lane) = ([Self::Out::zeroed(); LANES], 0);
        while lane < LANES {
            results[lane] = Self::lane(x[lane], y[lane], z[lane]);
            lane += 1;
        }
        results
    }
}

/// `kernel!(form |x: T, ..| -> R { .. })`, where `form` is a constructor of [`Kernel`].
macro_rules! kernel {
    ($form:ident |$x:ident: $X:ty| -> $Out:ty $body:block) => {
        kernel!($form |$x: $X, _y: (), _z: ()| -> $Out $body)
    };
    ($form:ident |$x:ident: $X:ty, $y:ident: $Y:ty| -> $Out:ty $body:block) => {
        kernel!($form |$x: $X, $y: $Y, _z: ()| -> $Out $body)
    };
    ($form:ident |$x:ident: $X:ty, $y:ident: $Y:ty, $z:ident: $Z:ty| -> $Out:ty $body:block) => {{
        struct Lane;
        impl $crate::kernels::lanewise::Lanewise for Lane {
            type X = $X;
            type Y = $Y;
            type Z = $Z;
            type Out = $Out;

            #[inline(always)]
            fn lane($x: $X, $y: $Y, $z: $Z) -> $Out $body
        }
        $crate::kernels::Kernel::$form::<Lane>()
    }};
}
pub(super) use kernel;

impl Kernel {
    pub(super) fn doing(self, kind: OpKind, dtype: Dtype) -> Kernel {
        Kernel { meaning: Meaning::Op(kind, dtype), ..self }
    }

    pub(super) fn simd<K: Lanewise>() -> Kernel {
        Kernel::with::<K>(simd_strip::<K>, 1)
    }

    /// For ops that take several times as long as an addition.
    pub(super) fn long<K: Lanewise>() -> Kernel {
        Kernel::with::<K>(simd_strip::<K>, 8)
    }

    /// For ops that have no vector instruction, and so need compiling only once.
    pub(super) fn serial<K: Lanewise>() -> Kernel {
        Kernel::with::<K>(strip::<K>, 100)
    }

    /// For a conversion between `f16` and `f32`.
    #[cfg(not(target_arch = "x86_64"))]
    pub(super) fn half<K: Lanewise>() -> Kernel {
        Kernel::simd::<K>()
    }

    pub(super) fn with<K: Lanewise>(strip: StripFn, cycles: usize) -> Kernel {
        Kernel {
            strip,
            scalar: scalar::<K>,
            fold: None,
            meaning: Meaning::Other,
            size: size_of::<K::Out>(),
            cycles,
        }
    }
}

/// The value in the low bytes of `bits`.
#[inline(always)]
pub(super) fn from_bits<T: Pod>(bits: u64) -> T {
    bytemuck::pod_read_unaligned(&bits.to_le_bytes()[..size_of::<T>()])
}

fn scalar<K: Lanewise>(x: u64, y: u64, z: u64) -> u64 {
    let result = K::lane(from_bits(x), from_bits(y), from_bits(z));
    let mut bytes = [0; 8];
    bytes[..size_of::<K::Out>()].copy_from_slice(bytemuck::bytes_of(&result));
    u64::from_le_bytes(bytes)
}

unsafe fn simd_strip<K: Lanewise>(arch: Arch, rows: usize, lanes: usize, all: &[&Operand; 4]) {
    vectorised(
        arch,
        // SAFETY: the caller's operands cover the strip.
        #[inline(always)]
        move || unsafe { strip::<K>(arch, rows, lanes, all) },
    );
}

#[inline(always)]
pub(super) unsafe fn strip<K: Lanewise>(
    _: Arch,
    mut rows: usize,
    lanes: usize,
    all: &[&Operand; 4],
) {
    let (mut out, mut x, mut y, mut z) = (*all[0], *all[1], *all[2], *all[3]);
    while rows != 0 {
        let mut left = lanes.div_ceil(LANES);
        while left != 0 {
            // SAFETY: the caller's operands cover the strip, and any bits are a `Pod`.
            unsafe {
                let xs: [K::X; LANES] = read(x.next_chunk());
                let ys: [K::Y; LANES] = read(y.next_chunk());
                let zs: [K::Z; LANES] = read(z.next_chunk());
                write(out.next_chunk(), K::chunk(xs, ys, zs));
            }
            left -= 1;
        }
        out.end_row();
        x.end_row();
        y.end_row();
        z.end_row();
        rows -= 1;
    }
}
