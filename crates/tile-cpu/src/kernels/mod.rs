//! The loops that touch elements. Each is written once and compiled for every SIMD level.
//!
//! They reach memory only through raw pointers, because another block may be writing it, and they
//! are total: any bits in give some bits out. So a lane that holds rubbish does no harm.

mod atomic;
mod cast;
mod copy;
#[cfg(target_arch = "x86_64")]
mod dot;
mod elementwise;
#[cfg(target_arch = "x86_64")]
mod f16c;
mod fold;
mod indexed;
mod lanewise;
mod maths;
mod mma;
#[cfg(target_arch = "x86_64")]
mod network;
mod prefetch;
mod prefix;
mod routine;
mod sort;
mod thin;
mod transpose;

pub use atomic::{TALLY_BYTES, atomic, settle, start_tally, tally};
pub use cast::{cast, to_tf32};
pub use copy::{copy, fill, splat_rows};
#[cfg(target_arch = "x86_64")]
pub use dot::dot_product;
pub use elementwise::{binary, half_product, identity, recipe};
pub use fold::{FoldFn, Folding, fold};
pub use indexed::{gather, gather_rows, gathering, histogram, scatter, take};
pub use lanewise::{Kernel, Meaning, Operand, ScalarFn, StripFn};
pub use mma::{Product, ProductFn, packed_bytes, product, scratch_bytes};
pub use prefetch::{MOST_BYTES_AHEAD, Prefetcher, Rows};
pub use prefix::{can_run, running};
pub use routine::{Context, Routine};
pub use sort::{network_lanes, sort_keys, sort_words};

/// No other processor's dot products are used.
#[cfg(not(target_arch = "x86_64"))]
pub fn dot_product(_: pulp::Arch, _: tile_ir::Dtype) -> Option<ProductFn> {
    None
}

/// Elementwise work is done on this many lanes at once: a *chunk*.
pub const LANES: usize = 16;

/// The size of a cache line, and of the widest vector.
pub const LINE: usize = 64;

/// The least size of a page. The processor follows a row of this many bytes as well as it does any.
pub const PAGE: usize = 4096;

/// A matrix of elements in memory. Strides are in bytes.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Plane {
    pub address: *mut u8,
    pub row: isize,
    pub col: isize,
}

impl Plane {
    /// Rows of `cols` adjacent elements of `size` bytes, with no gaps between them.
    #[inline(always)]
    pub fn dense(address: *mut u8, cols: usize, size: usize) -> Plane {
        Plane { address, row: (cols * size) as isize, col: size as isize }
    }

    /// The address of an element.
    #[inline(always)]
    pub fn at(self, row: usize, col: usize) -> *mut u8 {
        let (down, along) = (self.row.wrapping_mul(row as _), self.col.wrapping_mul(col as _));
        self.address.wrapping_offset(down.wrapping_add(along))
    }

    /// The part that starts at an element.
    #[inline(always)]
    pub fn from(self, row: usize, col: usize) -> Plane {
        Plane { address: self.at(row, col), ..self }
    }

    #[inline(always)]
    pub fn transposed(self) -> Plane {
        Plane { row: self.col, col: self.row, ..self }
    }
}

#[repr(C, packed)]
struct Unaligned<T>(T);

/// `read_unaligned`, without the checks that keep it from vectorising under debug assertions.
#[inline(always)]
unsafe fn read<T: Copy>(address: *const u8) -> T {
    // SAFETY: the caller has a `T` there.
    unsafe { (*address.cast::<Unaligned<T>>()).0 }
}

/// The element of `size` bytes at `address`.
#[inline(always)]
pub unsafe fn read_bits(address: *const u8, size: usize) -> u64 {
    // SAFETY: the caller has such an element there.
    unsafe {
        match size {
            1 => read::<u8>(address).into(),
            2 => read::<u16>(address).into(),
            4 => read::<u32>(address).into(),
            _ => read(address),
        }
    }
}

/// The counterpart of [`read`].
#[inline(always)]
unsafe fn write<T: Copy>(address: *mut u8, value: T) {
    // SAFETY: the caller has room for a `T` there.
    unsafe { (*address.cast::<Unaligned<T>>()).0 = value }
}

/// Orders what this thread has written past the caches before whatever it does next.
pub fn finish_streams() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of x86-64.
    unsafe {
        std::arch::x86_64::_mm_sfence();
    }
}

/// Runs `body` compiled for `arch`. Only code that is inlined into it gets that benefit.
#[inline(always)]
fn vectorised(arch: pulp::Arch, body: impl FnOnce()) {
    arch.dispatch(body);
}
