//! Compares tiles of indices by their difference.
//!
//! The lanes of a mask such as `first + arange(n) <= rows` differ by constants. So a thread subtracts
//! the rest once, and each lane is then a 32-bit comparison with an immediate, whatever the indices' type.

use rustc_hash::FxHashSet;
use smallvec::SmallVec;
use tile_ir::facts::IntFacts;
use tile_ir::{BinaryOp, CompareOp, Dtype};

use crate::thread::{Builder, Kind, Reg};

/// How many comparisons each difference must serve, to pay for itself.
const LEAST_USES: usize = 4;

/// The most additions that are looked through.
const DEPTH: usize = 6;

/// An integer, exactly: a constant, and registers that are each added or subtracted.
#[derive(Default)]
struct Sum {
    terms: SmallVec<[(BinaryOp, Reg); 4]>,
    constant: i128,
}

impl Sum {
    fn include(&mut self, b: &Builder, sign: BinaryOp, reg: Reg, depth: usize) {
        let dtype = b.dtype(reg);
        let never_wraps = |x, y| {
            b.facts(x)
                .unwrapped(BinaryOp::Add, dtype, b.facts(y))
                .is_some_and(|sum| sum.fits(dtype))
        };
        match (b.facts(reg).value(), b.definition(reg).filter(|_| depth > 0)) {
            (Some(value), _) => self.constant += if sign == BinaryOp::Add { value } else { -value },
            (_, Some((Kind::Convert(_), &[x])))
                if b.dtype(x).is_int() && b.facts(x).fits(dtype) =>
            {
                self.include(b, sign, x, depth)
            }
            (_, Some((Kind::Binary(BinaryOp::Add), &[x, y]))) if never_wraps(x, y) => {
                [x, y].into_iter().for_each(|term| self.include(b, sign, term, depth - 1))
            }
            _ => self.terms.push((sign, reg)),
        }
    }

    /// What holds for it without its constant.
    fn facts(&self, b: &Builder) -> IntFacts {
        self.terms.iter().fold(IntFacts::exactly(0), |sum, &(sign, term)| {
            sum.unwrapped(sign, Dtype::I64, b.facts(term)).expect("a sum has facts")
        })
    }

    /// Whether it `op` zero.
    fn compare(mut self, b: &mut Builder, op: CompareOp) -> Reg {
        let dtype = if self.facts(b).fits(Dtype::I32) { Dtype::I32 } else { Dtype::I64 };
        // What a loop does not change comes first, and so leaves the loop.
        self.terms.sort_by_key(|&(_, term)| b.depth(term));
        let total = self.terms.iter().fold(b.int(dtype, 0), |sum, &(sign, term)| {
            let term = b.convert(term, dtype);
            b.binary(sign, sum, term)
        });
        let raised = b.with(BinaryOp::Max, total, i32::MIN);
        let clamped = b.with(BinaryOp::Min, raised, i32::MAX);
        let narrow = b.convert(clamped, Dtype::I32);
        b.is(narrow, op, -self.constant)
    }
}

/// `x op y` for each pair of integer registers, if their differences make that cheaper.
pub(super) fn by_differences(
    b: &mut Builder,
    op: CompareOp,
    x: &[Reg],
    y: &[Reg],
) -> Option<Vec<Reg>> {
    let pairs: FxHashSet<_> = x.iter().zip(y).collect();
    if pairs.len() < LEAST_USES || !b.dtype(x[0]).is_int() {
        return None;
    }
    let difference = |(&x, &y): (&Reg, &Reg)| {
        let mut sum = Sum::default();
        sum.include(b, BinaryOp::Add, x, DEPTH);
        sum.include(b, BinaryOp::Sub, y, DEPTH);
        (sum.facts(b).fits(Dtype::I64) && sum.constant.abs() < i32::MAX.into()).then_some(sum)
    };
    let sums: Vec<_> = x.iter().zip(y).map(difference).collect::<Option<_>>()?;
    let distinct = sums.iter().map(|sum| &sum.terms).collect::<FxHashSet<_>>().len();
    (distinct * LEAST_USES <= pairs.len())
        .then(|| sums.into_iter().map(|sum| sum.compare(b, op)).collect())
}
