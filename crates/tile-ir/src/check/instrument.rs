//! Rewrites a traced kernel so that it records its first mistake in the ledger.
//!
//! The new ops work lane by lane, so they serve inside a `map` too. Whatever is written has been
//! through `fill`, so the padding pass has nothing more to skip, or to refuse.

use rustc_hash::FxHashMap;

use super::report::Finding;
use super::{Check, Expectation, Shadow, Site, Touch};
use crate::facts::{self, IntFacts};
use crate::passes::rewrite::{Pass, Rewriter, Values};
use crate::{
    AtomicOp, BinaryOp, CompareOp, Dtype, Kernel, Op, OpId, OpKind, Ordering, Param, ParamId,
    ParamKind, ReduceOp, RegionId, Scalar, Shape, UnaryOp, Value, ValueMap,
};

/// The new kernel, and the sites that its findings are numbered by.
pub(super) fn instrument(
    kernel: &Kernel,
    shadows: &[Shadow],
    counts_releases: bool,
) -> (Kernel, Vec<Site>) {
    let mut rewriter = Rewriter::new(kernel);
    let kind = ParamKind::Tensor { rank: 1, writable: true };
    let ledger = rewriter.new.param(Param { name: "check.ledger".into(), dtype: Dtype::U64, kind });
    let mut argument = |name: String| {
        let param = rewriter.new.param(Param { name, dtype: Dtype::U64, kind: ParamKind::Scalar });
        rewriter.new.value(OpKind::Argument(param), &[])
    };
    let [ids, grid] =
        ["id", "grid"].map(|name| [0, 1, 2].map(|axis| argument(format!("check.{name}{axis}"))));
    let turn = argument("check.turn".into());
    let based = |(at, shadow)| (shadow, argument(format!("check.shadow{at}")));
    let shadows = shadows.iter().enumerate().map(based).collect();
    let mut pass = Instrument {
        rewriter,
        ledger,
        turn,
        shadows,
        counts_releases,
        ids,
        grid,
        facts: facts::analyse(kernel),
        expectations: kernel.expectations.iter().map(|(op, it)| (*op, it)).collect(),
        sites: Vec::new(),
        numbers: FxHashMap::default(),
        in_combiner: false,
    };
    pass.run();
    (pass.rewriter.new.finish(), pass.sites)
}

pub(super) struct Instrument<'k> {
    pub rewriter: Rewriter<'k>,
    pub ledger: ParamId,
    pub turn: Value,
    /// Each with its place in the ledger.
    pub shadows: Vec<(&'k Shadow, Value)>,
    pub counts_releases: bool,
    ids: [Value; 3],
    grid: [Value; 3],
    facts: ValueMap<IntFacts>,
    expectations: FxHashMap<OpId, &'k Expectation>,
    sites: Vec<Site>,
    numbers: FxHashMap<Site, u64>,
    /// Whether this is in the region of a scan or a fold, which cannot touch memory.
    in_combiner: bool,
}

impl<'k> Pass<'k> for Instrument<'k> {
    fn rewriter(&mut self) -> &mut Rewriter<'k> {
        &mut self.rewriter
    }

    fn inline(&mut self, region: RegionId) -> Values {
        let old = self.rewriter.old;
        for id in &old[region].ops {
            if let Some(expectation) = self.expectations.get(id).filter(|_| !self.in_combiner) {
                self.expect(&old[*id], expectation);
            }
            self.visit(&old[*id]);
        }
        self.rewriter.images(&old[region].yields)
    }

    fn rewrite(&mut self, op: &'k Op) {
        match op.kind {
            OpKind::BlockId(axis) => self.rewriter.bind(&op.results, &[self.ids[axis]]),
            OpKind::NumBlocks(axis) => self.rewriter.bind(&op.results, &[self.grid[axis]]),
            OpKind::Scan(..) | OpKind::Fold(_) => {
                let outer = std::mem::replace(&mut self.in_combiner, true);
                self.keep(op);
                self.in_combiner = outer;
            }
            kind if Touch::of(kind).is_some() && !self.in_combiner => self.access(op),
            _ => self.keep(op),
        }
    }
}

impl Instrument<'_> {
    fn expect(&mut self, op: &Op, expectation: &Expectation) {
        match expectation {
            Expectation::Divisor => self.expect_divisor(op),
            Expectation::Inside { axes, chosen } => self.expect_inside(op, axes, *chosen),
            Expectation::Reshape { lengths } => self.expect_reshape(op, lengths),
        }
    }

    fn expect_reshape(&mut self, op: &Op, lengths: &[Value]) {
        let fails = self.rewriter.new.value(op.kind, &self.rewriter.images(&op.operands));
        let site = self.site(op, Check::Reshape);
        self.record(site, fails, &self.rewriter.images(lengths));
    }

    fn expect_divisor(&mut self, op: &Op) {
        let known = self.facts[op.operands[1]];
        if known.min() > 0 || known.max() < 0 {
            return;
        }
        let divisor = self.rewriter.image(op.operands[1]);
        let dtype = self.rewriter.old.dtype(op.result());
        let zero = self.rewriter.new.constant(Scalar::from_bits(dtype, 0));
        let is_zero = self.compare(CompareOp::Eq, divisor, zero);
        let wrong = self.where_data(is_zero, op);
        let site = self.site(op, Check::Divisor);
        self.record(site, wrong, &[]);
    }

    fn expect_inside(&mut self, op: &Op, axes: &[[Value; 2]], chosen: Option<Value>) {
        let (tensor, touch) = Touch::of(op.kind).expect("only an access has indices");
        for (axis, operands) in axes.iter().enumerate() {
            let [index, extent] = operands.map(|value| self.rewriter.image(value));
            let mut outside = self.compare(CompareOp::Ge, index, extent);
            if let Some(chosen) = chosen {
                outside = self.binary(BinaryOp::And, outside, self.rewriter.image(chosen));
            }
            let wrong = self.where_data(outside, op);
            let site = self.site(op, Check::Index { tensor, touch, axis });
            self.record(site, wrong, &[index, extent]);
        }
    }

    /// The number of a site, from 1.
    pub fn site(&mut self, op: &Op, check: Check) -> u64 {
        let site = Site { span: op.span, check };
        *self.numbers.entry(site).or_insert_with(|| {
            self.sites.push(site);
            self.sites.len() as u64
        })
    }

    /// Where `mask` is true and no operand of `op` is padding.
    pub fn where_data(&mut self, mask: Value, op: &Op) -> Value {
        let mask = self.filled(mask);
        op.operands.iter().fold(mask, |mask, &operand| {
            let valid = self.rewriter.new.value(OpKind::Valid, &[self.rewriter.image(operand)]);
            self.binary(BinaryOp::And, mask, valid)
        })
    }

    /// Makes the first lane in which `wrong` holds the finding, unless there is one already.
    pub fn record(&mut self, site: u64, wrong: Value, details: &[Value]) {
        self.if_any(wrong, |pass, wrong| {
            // Of all the lanes, in this op or in a `map` around it, just one finds zero here.
            let site = pass.rewriter.new.index(site);
            let [place, zero] = [Dtype::I64, Dtype::U64]
                .map(|dtype| pass.rewriter.new.constant(Scalar::from_bits(dtype, 0)));
            let claim = OpKind::Atomic(pass.ledger, AtomicOp::CompareExchange, Ordering::Relaxed);
            let earlier = pass.rewriter.new.value(claim, &[wrong, place, zero, site]);
            let is_first = pass.compare(CompareOp::Eq, earlier, zero);
            let chosen = pass.binary(BinaryOp::And, wrong, is_first);
            for (word, &detail) in (Finding::DETAILS..).zip(details) {
                let place = pass.rewriter.new.index(word as u64);
                pass.write(place, chosen, detail);
            }
        });
    }

    /// A branch that is taken if any lane of `mask` holds. `body` is given that, with no padding.
    pub fn if_any(&mut self, mask: Value, body: impl FnOnce(&mut Self, Value)) {
        let mask = self.filled(mask);
        let any = (0..self.rewriter.shape(mask).rank()).fold(mask, |any, axis| {
            self.rewriter.new.value(OpKind::Reduce(ReduceOp::Max, axis), &[any])
        });
        let any = self.rewriter.reshape(any, Shape::SCALAR);
        self.rewriter.open(&[]);
        body(self, mask);
        let then = self.rewriter.new.close_region(&[]);
        self.rewriter.open(&[]);
        let otherwise = self.rewriter.new.close_region(&[]);
        self.rewriter.results(OpKind::If, &[any], &[then, otherwise]);
    }

    /// Words of the ledger, or zero where `mask` is false.
    pub fn read(&mut self, places: Value, mask: Value) -> Value {
        let places = self.cast(places, Dtype::I64);
        self.rewriter.new.value(OpKind::Gather(self.ledger), &[mask, places])
    }

    pub fn write(&mut self, places: Value, mask: Value, words: Value) {
        let places = self.cast(places, Dtype::I64);
        let operands = [mask, places, words].map(|operand| self.filled(operand));
        self.rewriter.results(OpKind::Scatter(self.ledger), &operands, &[]);
    }

    /// `value`, with zero for its padding.
    pub fn filled(&mut self, value: Value) -> Value {
        let zero = Scalar::from_bits(self.rewriter.new.kernel().dtype(value), 0);
        let zero = self.rewriter.new.constant(zero);
        self.rewriter.new.value(OpKind::Fill, &[value, zero])
    }

    pub fn cast(&mut self, value: Value, dtype: Dtype) -> Value {
        self.rewriter.new.value(OpKind::Cast(dtype), &[value])
    }

    pub fn binary(&mut self, op: BinaryOp, x: Value, y: Value) -> Value {
        self.rewriter.new.binary(op, x, y)
    }

    /// `x op constant`, of `u64`.
    pub fn with(&mut self, op: BinaryOp, x: Value, constant: u64) -> Value {
        let constant = self.rewriter.new.index(constant);
        self.binary(op, x, constant)
    }

    pub fn compare(&mut self, op: CompareOp, x: Value, y: Value) -> Value {
        self.rewriter.new.value(OpKind::Compare(op), &[x, y])
    }

    /// `x & !y`
    pub fn unless(&mut self, x: Value, y: Value) -> Value {
        let not = self.rewriter.new.value(OpKind::Unary(UnaryOp::Not), &[y]);
        self.binary(BinaryOp::And, x, not)
    }
}
