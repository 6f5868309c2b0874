//! Runs several `f32` ops in a row without leaving the vector registers.
//!
//! This is an accumulator machine whose accumulator is a *batch* of eight registers, which is enough
//! work to hide the choice of the next op. A batch goes through the whole chain before the next
//! one starts, so memory is read and written as steadily as in a loop fused by hand.

use pulp::{Arch, Simd, WithSimd};
use tile_ir::math::MathFn;

use super::arithmetic::Registers;
use super::{LANES, Operand, Prefetcher, read, write};

const BATCH: usize = 8;

type Batch<S> = [<S as Simd>::f32s; BATCH];

/// What a link does to the accumulator `a`, given its operand `x`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Action {
    Load,
    Store,
    Add,
    /// `a - x`.
    Sub,
    /// `x - a`.
    SubFrom,
    Mul,
    /// `a / x`.
    Div,
    /// `x / a`.
    DivInto,
    Square,
    Neg,
    Exp,
    Exp2,
    Ln,
    Tanh,
}

impl Action {
    /// The same op with the accumulator as its second operand.
    pub fn reversed(self) -> Action {
        match self {
            Action::Sub => Action::SubFrom,
            Action::Div => Action::DivInto,
            other => other,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Link {
    pub action: Action,
    /// Where its [`Operand`] is, in words from the start of the table.
    pub operand: u32,
}

/// A chain, and the strip to run it on.
pub struct ChainCall<'a> {
    pub links: &'a [Link],
    pub table: *const u64,
    pub rows: usize,
    pub chunks: usize,
    pub prefetcher: &'a Prefetcher,
    /// Of the whole chain for each chunk, roughly.
    pub cycles: usize,
}

/// Runs the chain and returns true, if the strip's rows are whole batches.
///
/// # Safety
/// Each link's operand is in the table, and covers the strip with `f32`s.
#[inline(always)]
pub unsafe fn run_chain(arch: Arch, call: &ChainCall) -> bool {
    struct Job<'a>(&'a ChainCall<'a>);

    impl WithSimd for Job<'_> {
        type Output = bool;

        #[inline(always)]
        fn with_simd<S: Simd>(self, simd: S) -> bool {
            // SAFETY: only `run_chain` makes a job, on its caller's promise.
            (const { size_of::<Batch<S>>() >= 4 * LANES }) && unsafe { by_batches(simd, self.0) }
        }
    }
    arch.dispatch(Job(call))
}

#[inline(always)]
unsafe fn by_batches<S: Simd>(simd: S, call: &ChainCall) -> bool {
    let ChainCall { links, table, rows, chunks, prefetcher, cycles } = *call;
    let batch_chunks = size_of::<Batch<S>>() / (4 * LANES);
    if !chunks.is_multiple_of(batch_chunks) {
        return false;
    }

    let (mut row, mut chunk, mut row_end) = (0, 0, chunks as isize);
    while row < rows as isize {
        prefetcher.during(cycles.wrapping_mul(batch_chunks));
        let mut batch = [simd.splat_f32s(0.0); BATCH];
        for link in links {
            // SAFETY: the operand is in the table, and has a batch at this place.
            unsafe {
                let operand = &*table.wrapping_add(link.operand as usize).cast::<Operand>();
                let offset = operand.step.wrapping_mul(chunk);
                let offset = offset.wrapping_add(operand.skip.wrapping_mul(row));
                let (address, repeats) =
                    (operand.address.wrapping_offset(offset), operand.step == 0);
                act(simd, link.action, &mut batch, address, repeats);
            }
        }
        chunk += batch_chunks as isize;
        if chunk == row_end {
            (row, row_end) = (row + 1, row_end + chunks as isize);
        }
    }
    true
}

#[inline(always)]
unsafe fn act<S: Simd>(simd: S, action: Action, batch: &mut Batch<S>, at: *mut u8, repeats: bool) {
    let place = |index: usize| at.wrapping_add(index * size_of::<S::f32s>());
    // SAFETY: the caller's operand has a batch there, or else a chunk to repeat.
    let vector = |index| unsafe { read::<S::f32s>(place(index)) };
    // Written out, because a loop that LLVM left rolled would put the batch in memory.
    macro_rules! each {
        (|$a:ident, $index:ident| $new:expr) => { each!(|$a, $index| $new, 0 1 2 3 4 5 6 7) };
        (|$a:ident, $index:ident| $new:expr, $($at:literal)*) => {{
            $(batch[$at] = {
                let ($a, $index) = (batch[$at], $at);
                $new
            };)*
        }};
    }
    macro_rules! with_operand {
        (|$a:ident, $x:ident| $new:expr) => {
            if repeats {
                let $x = vector(0);
                each!(|$a, _index| $new)
            } else {
                each!(|$a, index| {
                    let $x = vector(index);
                    $new
                })
            }
        };
    }
    let registers = Registers(simd);
    match action {
        Action::Load => with_operand!(|_a, x| x),
        Action::Store => each!(|a, index| {
            // SAFETY: a result never repeats, so it has room for a batch.
            unsafe { write(place(index), a) };
            a
        }),
        Action::Add => with_operand!(|a, x| simd.add_f32s(a, x)),
        Action::Sub => with_operand!(|a, x| simd.sub_f32s(a, x)),
        Action::SubFrom => with_operand!(|a, x| simd.sub_f32s(x, a)),
        Action::Mul => with_operand!(|a, x| simd.mul_f32s(a, x)),
        Action::Div => with_operand!(|a, x| simd.div_f32s(a, x)),
        Action::DivInto => with_operand!(|a, x| simd.div_f32s(x, a)),
        Action::Square => each!(|a, _index| simd.mul_f32s(a, a)),
        Action::Neg => each!(|a, _index| simd.neg_f32s(a)),
        Action::Exp => each!(|a, _index| MathFn::Exp.apply(registers, a, a)),
        Action::Exp2 => each!(|a, _index| MathFn::Exp2.apply(registers, a, a)),
        Action::Ln => each!(|a, _index| MathFn::Ln.apply(registers, a, a)),
        Action::Tanh => each!(|a, _index| MathFn::Tanh.apply(registers, a, a)),
    }
}
