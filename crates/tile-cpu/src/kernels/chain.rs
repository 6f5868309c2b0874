//! Runs several `f32` ops in a row without leaving the vector registers.
//!
//! This is an accumulator machine whose accumulator is a *batch* of half the registers, which is
//! enough work to hide the choice of the next op. A batch goes through the whole chain before the
//! next one starts, so memory is read and written as steadily as in a loop fused by hand. A row ends
//! with shorter batches, the last of them masked.

use pulp::{Arch, MemMask, Simd, WithSimd};
use tile_ir::ReduceOp;
use tile_ir::math::MathFn;

use super::arithmetic::Registers;
use super::{LANES, LINE, Operand, Plane, Prefetcher, StripFn, read, stream, write};

/// The vectors of the longest batch, and of the shortest.
const LONG: usize = 16;
const SHORT: usize = 4;

type Batch<S> = [<S as Simd>::f32s; LONG];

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
    Min,
    Max,
    Square,
    Neg,
    Abs,
    Exp,
    Sigmoid,
    /// Passes `a` through the link's kernel.
    Call,
    /// Adds `a` to the row's total.
    Sum,
    /// Raises the row's total to `a`.
    Greatest,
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
    /// -1, or 0 if every batch uses the start of the operand.
    pub advances: i8,
    /// Where its [`Operand`] is, in words from the start of the table.
    pub operand: u32,
    pub kernel: Option<StripFn>,
}

/// A chain, and the rows to run it on.
pub struct ChainCall<'a> {
    pub links: &'a [Link],
    pub table: *const u64,
    pub rows: usize,
    pub cols: usize,
    pub prefetcher: &'a Prefetcher,
    /// Of the whole chain for each chunk, roughly.
    pub cycles: usize,
    /// The operand whose stores should pass the caches by.
    pub streamed: Option<u32>,
    /// What the last link reduces rows by, and where to write each. A least is a negated greatest.
    pub totals: Option<(ReduceOp, Plane)>,
}

/// Whether there are vectors to run chains in.
pub fn runs_chains(arch: Arch) -> bool {
    !matches!(arch, Arch::Scalar)
}

/// # Safety
/// Each link's operand is in the table, and covers the rows with `f32`s. `arch` [`runs_chains`].
#[inline(always)]
pub unsafe fn run_chain(arch: Arch, call: &ChainCall) {
    struct Job<'a>(Arch, &'a ChainCall<'a>);

    impl WithSimd for Job<'_> {
        type Output = ();

        #[inline(always)]
        fn with_simd<S: Simd>(self, simd: S) {
            if const { SHORT * S::F32_LANES >= LANES } {
                for row in 0..self.1.rows {
                    // SAFETY: only `run_chain` makes a job, on its caller's promise.
                    unsafe { Row::new(simd, self.0, self.1, row).run() };
                }
            }
        }
    }
    arch.dispatch(Job(arch, call));
}

struct Row<'a, S: Simd> {
    simd: S,
    arch: Arch,
    call: &'a ChainCall<'a>,
    index: usize,
    /// The next lane, counting on through all the rows.
    lane: usize,
    total: S::f32s,
    /// The least bits that have gone into a greatest. They are zero if a +0 has.
    least_bits: S::u32s,
}

impl<'a, S: Simd> Row<'a, S> {
    #[inline(always)]
    fn new(simd: S, arch: Arch, call: &'a ChainCall<'a>, index: usize) -> Self {
        let sums = matches!(call.totals, Some((ReduceOp::Sum, _)));
        let total = simd.splat_f32s(if sums { 0.0 } else { f32::NEG_INFINITY });
        let (lane, least_bits) = (index.wrapping_mul(call.cols), simd.splat_u32s(u32::MAX));
        Row { simd, arch, call, index, lane, total, least_bits }
    }

    #[inline(always)]
    unsafe fn run(mut self) {
        let (short, end) = (SHORT * S::F32_LANES, self.lane.wrapping_add(self.call.cols));
        // SAFETY: the caller's operands cover these lanes, and the totals have this row.
        unsafe {
            // Streamed stores must be aligned, so a first masked batch takes the lanes before that.
            let mut part = self.call.streamed.map_or(0, |operand| {
                let (address, _) = self.locate(operand, -1);
                ((address as usize).wrapping_neg() % LINE / 4).min(self.call.cols)
            });
            loop {
                if part != 0 {
                    self.batch::<SHORT, true>(part);
                }
                if const { S::REGISTER_COUNT >= 2 * LONG } {
                    self.batches::<LONG>(end);
                } else {
                    self.batches::<{ LONG / 2 }>(end);
                }
                self.batches::<SHORT>(end);
                part = end.wrapping_sub(self.lane) % short;
                if part == 0 {
                    break;
                }
            }
            if let Some((op, totals)) = self.call.totals {
                write(totals.at(self.index, 0), self.finish(op));
            }
        }
    }

    #[inline(always)]
    unsafe fn batches<const N: usize>(&mut self, end: usize) {
        while end.wrapping_sub(self.lane) >= N * S::F32_LANES {
            self.call.prefetcher.during(self.call.cycles.wrapping_mul(N * S::F32_LANES / LANES));
            // SAFETY: the caller's promise.
            unsafe { self.batch::<N, false>(N * S::F32_LANES) };
        }
    }

    #[inline(always)]
    fn finish(&self, op: ReduceOp) -> f32 {
        if op == ReduceOp::Sum {
            return self.simd.reduce_sum_f32s(self.total);
        }
        let mut greatest = self.simd.reduce_max_f32s(self.total);
        if greatest == 0.0 {
            let bits = [self.least_bits];
            greatest = if bytemuck::cast_slice::<_, u32>(&bits).contains(&0) { 0.0 } else { -0.0 };
        }
        if op == ReduceOp::Min { -greatest } else { greatest }
    }

    /// The address of an operand's next lane, and whether that is repeated along the row.
    #[inline(always)]
    unsafe fn locate(&self, operand: u32, advances: i8) -> (*mut u8, bool) {
        // SAFETY: the caller's operand is in the table.
        let operand = unsafe { &*self.call.table.wrapping_add(operand as usize).cast::<Operand>() };
        let row = operand.address.wrapping_offset(operand.skip.wrapping_mul(self.index as isize));
        if operand.step == 0 {
            return (row, true);
        }
        (row.wrapping_add(self.lane.wrapping_mul(4) & advances as usize), false)
    }

    /// Takes `lanes` through the chain in `N` vectors, which they fill unless they are `MASKED`.
    #[inline(always)]
    unsafe fn batch<const N: usize, const MASKED: bool>(&mut self, lanes: usize) {
        let simd = self.simd;
        let mut masks = [simd.mask_between_m32s(0, 0).mask(); SHORT];
        for (index, mask) in masks.iter_mut().enumerate() {
            *mask =
                simd.mask_between_m32s(0, lanes.saturating_sub(index * S::F32_LANES) as u32).mask();
        }
        let mut batch = [simd.splat_f32s(0.0); LONG];
        for link in self.call.links {
            // SAFETY: the caller's promise.
            unsafe { self.act::<N, MASKED>(link, &mut batch, masks) };
        }
        self.lane = self.lane.wrapping_add(lanes);
    }

    #[inline(always)]
    unsafe fn act<const N: usize, const MASKED: bool>(
        &mut self,
        link: &Link,
        batch: &mut Batch<S>,
        masks: [S::m32s; SHORT],
    ) {
        let simd = self.simd;
        // Written out, because a loop that LLVM left rolled would put the batch in memory.
        macro_rules! each {
            (|$a:ident, $index:ident| $new:expr) => {
                each!(|$a, $index| $new, 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)
            };
            (|$a:ident, $index:ident| $new:expr, $($at:literal)*) => {{
                $(if const { $at < N } {
                    let ($a, $index): (_, usize) = (batch[$at], $at);
                    batch[$at] = $new;
                })*
            }};
        }
        macro_rules! fours {
            ($function:ident, $($at:literal)*) => {{
                $(if const { $at < N } {
                    let x = [batch[$at], batch[$at + 1], batch[$at + 2], batch[$at + 3]];
                    [batch[$at], batch[$at + 1], batch[$at + 2], batch[$at + 3]] = MathFn::$function.apply(Registers(simd), x, x);
                })*
            }};
        }
        macro_rules! with_operand {
            (|$a:ident, $x:ident| $new:expr) => {
                match self.locate(link.operand, link.advances) {
                    (at, true) => {
                        let $x = simd.splat_f32s(read(at));
                        each!(|$a, _index| $new)
                    }
                    (at, false) => each!(|$a, index| {
                        let $x = load::<S, MASKED>(simd, at, index, masks);
                        $new
                    }),
                }
            };
        }
        // SAFETY: the link's operand has these lanes, or else one to repeat. A result never repeats.
        unsafe {
            match link.action {
                Action::Load => with_operand!(|_a, x| x),
                Action::Store => match self.locate(link.operand, link.advances).0.cast::<S::f32s>()
                {
                    at if !MASKED && self.call.streamed == Some(link.operand) => {
                        each!(|a, index| (stream(at.wrapping_add(index), a), a).1);
                    }
                    at => each!(|a, index| (store::<S, MASKED>(simd, at, index, masks, a), a).1),
                },
                Action::Add => with_operand!(|a, x| simd.add_f32s(a, x)),
                Action::Sub => with_operand!(|a, x| simd.sub_f32s(a, x)),
                Action::SubFrom => with_operand!(|a, x| simd.sub_f32s(x, a)),
                Action::Mul => with_operand!(|a, x| simd.mul_f32s(a, x)),
                Action::Div => with_operand!(|a, x| simd.div_f32s(a, x)),
                Action::DivInto => with_operand!(|a, x| simd.div_f32s(x, a)),
                Action::Min => with_operand!(|a, x| extreme::<S, false>(simd, a, x)),
                Action::Max => with_operand!(|a, x| extreme::<S, true>(simd, a, x)),
                Action::Square => each!(|a, _index| simd.mul_f32s(a, a)),
                Action::Neg => each!(|a, _index| simd.neg_f32s(a)),
                Action::Abs => each!(|a, _index| simd.abs_f32s(a)),
                Action::Exp => fours!(Exp, 0 4 8 12),
                Action::Sigmoid => fours!(Sigmoid, 0 4 8 12),
                Action::Call => {
                    let mut lanes = std::mem::MaybeUninit::<Batch<S>>::uninit();
                    let at = lanes.as_mut_ptr().cast::<S::f32s>();
                    each!(|a, index| (at.add(index).write(a), a).1);
                    let operand = Operand { address: at.cast(), step: 4 * LANES as isize, skip: 0 };
                    let kernel = link.kernel.unwrap_unchecked();
                    kernel(self.arch, 1, N * S::F32_LANES / LANES, &[&operand; 4]);
                    each!(|_a, index| at.add(index).read());
                }
                Action::Sum => {
                    let mut sums = [simd.splat_f32s(0.0); SHORT];
                    each!(|a, index| {
                        let (x, sum) = (
                            kept::<S, MASKED>(simd, masks, index, a, 0.0),
                            &mut sums[index % SHORT],
                        );
                        *sum = if index < SHORT { x } else { simd.add_f32s(*sum, x) };
                        a
                    });
                    let halves = [simd.add_f32s(sums[0], sums[1]), simd.add_f32s(sums[2], sums[3])];
                    self.total = simd.add_f32s(self.total, simd.add_f32s(halves[0], halves[1]));
                }
                Action::Greatest => {
                    let (mut totals, mut bits) = ([self.total; 2], [self.least_bits; 2]);
                    each!(|a, index| {
                        let x = kept::<S, MASKED>(simd, masks, index, a, f32::NEG_INFINITY);
                        totals[index % 2] = raised(simd, totals[index % 2], x);
                        bits[index % 2] =
                            simd.min_u32s(bits[index % 2], simd.transmute_u32s_f32s(x));
                        a
                    });
                    self.total = raised(simd, totals[0], totals[1]);
                    self.least_bits = simd.min_u32s(bits[0], bits[1]);
                }
            }
        }
    }
}

#[inline(always)]
unsafe fn load<S: Simd, const MASKED: bool>(
    simd: S,
    at: *mut u8,
    index: usize,
    masks: [S::m32s; SHORT],
) -> S::f32s {
    let at = at.wrapping_add(index * size_of::<S::f32s>());
    // SAFETY: the caller has these lanes there.
    unsafe {
        if MASKED {
            simd.mask_load_ptr_f32s(MemMask::new(masks[index % SHORT]), at.cast())
        } else {
            read(at)
        }
    }
}

#[inline(always)]
unsafe fn store<S: Simd, const MASKED: bool>(
    simd: S,
    at: *mut S::f32s,
    index: usize,
    masks: [S::m32s; SHORT],
    x: S::f32s,
) {
    let at = at.wrapping_add(index);
    // SAFETY: the caller has room for these lanes there.
    unsafe {
        if MASKED {
            simd.mask_store_ptr_f32s(MemMask::new(masks[index % SHORT]), at.cast(), x)
        } else {
            write(at.cast(), x)
        }
    }
}

/// `x`, with `other` in the lanes past the end of the row.
#[inline(always)]
fn kept<S: Simd, const MASKED: bool>(
    simd: S,
    masks: [S::m32s; SHORT],
    index: usize,
    x: S::f32s,
    other: f32,
) -> S::f32s {
    if MASKED { simd.select_f32s(masks[index % SHORT], x, simd.splat_f32s(other)) } else { x }
}

/// A total is never NaN, so one comparison also skips the NaNs.
#[inline(always)]
fn raised<S: Simd>(simd: S, total: S::f32s, x: S::f32s) -> S::f32s {
    simd.select_f32s(simd.less_than_f32s(total, x), x, total)
}

/// The lesser or the greater, skipping NaN. Equal operands differ at most in the sign of zero.
#[inline(always)]
fn extreme<S: Simd, const GREATER: bool>(simd: S, x: S::f32s, y: S::f32s) -> S::f32s {
    let beats = if GREATER { simd.less_than_f32s(x, y) } else { simd.less_than_f32s(y, x) };
    let tie = if GREATER { simd.and_f32s(x, y) } else { simd.or_f32s(x, y) };
    let best = simd.select_f32s(simd.equal_f32s(x, y), tie, simd.select_f32s(beats, y, x));
    simd.select_f32s(simd.equal_f32s(x, x), best, y)
}
