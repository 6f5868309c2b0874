//! Random integer kernels, which try the planner's fusion, buffer reuse and memory order.

use fastrand::Rng;
use tile_ir::{
    BinaryOp, CompareOp, Dtype, OpKind, ParamId, ReduceOp, RegionId, Scalar, Type, Value,
};

use crate::harness::{Case, Layout, shape};

/// Every value in the pools is a square tile of `side` lanes each way.
struct Generator {
    case: Case,
    random: Rng,
    side: usize,
    tensors: Vec<ParamId>,
    numbers: Vec<Value>,
    masks: Vec<Value>,
    counters: Vec<Value>,
}

impl Generator {
    /// Recent values are the likeliest, so that chains form.
    fn recent(random: &mut Rng, pool: &[Value]) -> Value {
        let window = if random.bool() { 2 } else { 8 };
        pool[random.usize(pool.len().saturating_sub(window)..pool.len())]
    }

    fn number(&mut self) -> Value {
        Generator::recent(&mut self.random, &self.numbers)
    }

    fn mask(&mut self) -> Value {
        Generator::recent(&mut self.random, &self.masks)
    }

    fn index(&mut self, base: usize) -> Value {
        let base = self.case.builder.index(base as u64);
        match self.random.choice(&self.counters) {
            Some(&counter) if self.random.u8(..3) == 0 => {
                self.case.builder.binary(BinaryOp::Add, base, counter)
            }
            _ => base,
        }
    }

    fn window(&mut self) -> (ParamId, [Value; 2]) {
        let origins = [(); 2].map(|()| {
            let base = self.random.choice([0, 0, 0, 0, 0, 1, 5]).unwrap();
            self.index(base)
        });
        (*self.random.choice(&self.tensors).unwrap(), origins)
    }

    fn spread(&mut self, value: Value) -> Value {
        self.case.builder.broadcast(value, shape(&[self.side; 2]))
    }

    /// A vector along a random axis.
    fn spread_vector(&mut self, vector: Value) -> Value {
        let extents = if self.random.bool() { [self.side, 1] } else { [1, self.side] };
        let line = self.case.op(OpKind::Reshape(shape(&extents)), &[vector]);
        self.spread(line)
    }

    fn new_number(&mut self) -> Value {
        let (x, y, z, side) = (self.number(), self.number(), self.number(), self.side);
        match self.random.u8(..16) {
            0..3 => {
                let (tensor, origins) = self.window();
                self.case.load(tensor, &origins, &[side; 2])
            }
            3 => self.case.permute(x, &[1, 0]),
            4 => {
                let flat = self.case.op(OpKind::Reshape(shape(&[side * side])), &[x]);
                self.case.op(OpKind::Reshape(shape(&[side; 2])), &[flat])
            }
            5 | 6 => {
                let op = *self.random.choice(ReduceOp::ALL).unwrap();
                let totals = self.case.op(OpKind::Reduce(op, self.random.usize(..2)), &[x]);
                self.spread(totals)
            }
            7 if side < 20 => self.case.op(OpKind::Mma(tile_ir::Precision::Full), &[x, y, z]),
            8 | 9 => {
                let mask = self.mask();
                self.case.op(OpKind::Select, &[mask, x, y])
            }
            10 => {
                let source = match self.random.u8(..3) {
                    0 => self.mask(),
                    1 => self.index(3),
                    _ => {
                        let lanes = self.case.op(OpKind::Iota(side), &[]);
                        self.spread_vector(lanes)
                    }
                };
                let number = self.case.op(OpKind::Cast(Dtype::I32), &[source]);
                self.spread(number)
            }
            11 => {
                let other = self.random.choice([Dtype::U32, Dtype::I64, Dtype::I16]).unwrap();
                let converted = self.case.op(OpKind::Cast(other), &[x]);
                self.case.op(OpKind::Cast(Dtype::I32), &[converted])
            }
            _ => {
                let op = self.random.choice([BinaryOp::Add, BinaryOp::Sub, BinaryOp::Mul]).unwrap();
                self.case.builder.binary(op, x, y)
            }
        }
    }

    fn lanes_below(&mut self) -> Value {
        let count = self.random.choice([0, self.side - 1, self.side, self.side, 99]).unwrap();
        let count = self.index(count);
        let lanes = self.case.op(OpKind::LanesBelow(self.side), &[count]);
        self.spread_vector(lanes)
    }

    fn condition(&mut self) -> Value {
        let operands = [self.random.usize(..2), 1].map(|base| self.index(base));
        self.case.op(OpKind::Compare(CompareOp::Ge), &operands)
    }

    fn new_mask(&mut self) -> Value {
        let (masks, numbers) = ([self.mask(), self.mask()], [self.number(), self.number()]);
        match self.random.u8(..9) {
            0 | 1 => self.lanes_below(),
            2 => self.case.op(OpKind::Compare(CompareOp::Lt), &numbers),
            3 => self.case.permute(masks[0], &[1, 0]),
            4 => {
                let condition = self.condition();
                self.spread(condition)
            }
            _ => self.case.op(OpKind::Binary(BinaryOp::And), &masks),
        }
    }

    fn statements(&mut self, count: usize, depth: usize) {
        for _ in 0..count {
            match self.random.u8(..20) {
                0 | 1 if depth < 2 => self.control(depth),
                2..5 => {
                    let ((tensor, origins), value) = (self.window(), self.number());
                    self.case.store(tensor, &origins, value);
                }
                5..8 => {
                    let mask = self.new_mask();
                    self.masks.push(mask);
                }
                _ => {
                    let number = self.new_number();
                    self.numbers.push(number);
                }
            }
        }
    }

    /// What a loop carries or a branch gives.
    fn state(&mut self) -> [Value; 5] {
        let counter = |this: &mut Self| Generator::recent(&mut this.random, &this.counters);
        [self.number(), self.number(), self.mask(), counter(self), counter(self)]
    }

    fn adopt(&mut self, state: &[Value]) {
        self.numbers.extend(&state[..2]);
        self.masks.push(state[2]);
        self.counters.extend(&state[3..]);
    }

    fn region(&mut self, params: &[Type], depth: usize) -> RegionId {
        let outer = (self.numbers.clone(), self.masks.clone(), self.counters.clone());
        if let [counter, ref state @ ..] = self.case.builder.open_region(params)[..] {
            self.counters.push(counter);
            self.adopt(state);
        }
        let count = self.random.usize(..8);
        self.statements(count, depth + 1);
        let yields = self.state();
        (self.numbers, self.masks, self.counters) = outer;
        self.case.builder.close_region(&yields)
    }

    fn control(&mut self, depth: usize) {
        let op = if self.random.bool() {
            let (condition, arms) = (self.condition(), [(); 2].map(|()| self.region(&[], depth)));
            self.case.builder.op(OpKind::If, &[condition], &arms)
        } else {
            let bounds = self.case.origins(&[0, self.random.u64(..4)]);
            let operands = [&bounds[..], &self.state()].concat();
            let types = operands[1..].iter().map(|&x| self.case.builder.kernel().type_of(x));
            let body = self.region(&types.collect::<Vec<_>>(), depth);
            self.case.builder.op(OpKind::For, &operands, &[body])
        };
        let results = op.results.clone();
        self.adopt(&results);
    }
}

fn check(seed: u64) {
    let (mut case, mut random) = (Case::new(), Rng::with_seed(seed));
    case.knows_strides = seed % 2 == 1;
    let side = random.choice([1, 2, 3, 3, 5, 5, 5, 8, 16, 17, 35]).unwrap();
    let mut tensor =
        || case.tensor(Dtype::I32, &[side + 2; 2], random.choice(Layout::WRITABLE).unwrap());
    let tensors = vec![tensor(), tensor()];
    let numbers = vec![case.input(Dtype::I32, &[side; 2], Layout::Dense)];
    let masks = vec![case.splat(Scalar::from_bool(true), &[side; 2])];
    let counters = vec![case.op(OpKind::BlockId(0), &[]), case.op(OpKind::NumBlocks(0), &[])];
    let mut generator = Generator { case, random, side, tensors, numbers, masks, counters };
    let mask = generator.lanes_below();
    generator.masks.push(mask);
    generator.statements(25, 0);
    generator.state().into_iter().for_each(|value| generator.case.output(value));
    generator.case.check([1; 3], ("seed", seed));
}

#[test]
fn random_kernels_agree_with_the_interpreter() {
    (0..300).for_each(check);
}

#[test]
#[ignore = "takes a minute"]
fn many_more_random_kernels_agree_with_the_interpreter() {
    (300..3000).for_each(check);
}
