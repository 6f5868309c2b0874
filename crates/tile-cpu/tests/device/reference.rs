//! The plainest interpreter of lowered IR: one lane at a time, through `Scalar`.

use tile_ir::{
    Dtype, Kernel, Op, OpKind, ParamId, RegionId, Scalar, Shape, Value, ValueMap, Window,
};

use tile_cpu::Argument;

/// Runs every block of `grid` in turn.
///
/// # Safety
/// As for `Program::run`.
pub unsafe fn run(kernel: &Kernel, grid: [u64; 3], arguments: &[Argument]) {
    if grid.contains(&0) {
        return;
    }
    let values = kernel.value_map(Vec::new());
    let mut block = Block { kernel, arguments, grid, id: [0; 3], values };
    for x in 0..grid[0] {
        for y in 0..grid[1] {
            for z in 0..grid[2] {
                block.id = [x, y, z];
                block.region(Kernel::BODY, Vec::new());
            }
        }
    }
}

type Tile = Vec<Scalar>;

struct Block<'a> {
    kernel: &'a Kernel,
    arguments: &'a [Argument<'a>],
    grid: [u64; 3],
    id: [u64; 3],
    values: ValueMap<Tile>,
}

fn place_of(shape: Shape, mut lane: usize) -> Vec<usize> {
    let mut place = shape.to_vec();
    for index in place.iter_mut().rev() {
        (*index, lane) = (lane % *index, lane / *index);
    }
    place
}

impl Block<'_> {
    fn region(&mut self, id: RegionId, params: Vec<Tile>) -> Vec<Tile> {
        let kernel = self.kernel;
        self.bind(&kernel[id].params, params);
        for op in kernel.ops(id) {
            let results = self.op(op);
            self.bind(&op.results, results);
        }
        self.tiles(&kernel[id].yields)
    }

    fn bind(&mut self, values: &[Value], tiles: Vec<Tile>) {
        values.iter().zip(tiles).for_each(|(&value, tile)| self.values[value] = tile);
    }

    fn tiles(&self, values: &[Value]) -> Vec<Tile> {
        values.iter().map(|&value| self.values[value].clone()).collect()
    }

    fn int(&self, value: Value) -> i128 {
        self.values[value][0].to_int()
    }

    /// The lane of `value` at `place`, repeated along axes of extent 1.
    fn at(&self, value: Value, place: &[usize]) -> Scalar {
        let shape = self.kernel.shape(value);
        self.values[value][shape.iter().zip(place).fold(0, |lane, (n, i)| lane * n + i % n)]
    }

    fn op(&mut self, op: &Op) -> Vec<Tile> {
        match op.kind {
            OpKind::If => {
                self.region(op.regions[usize::from(self.int(op.operands[0]) == 0)], Vec::new())
            }
            OpKind::For => {
                let dtype = self.kernel.dtype(op.operands[0]);
                let range = self.int(op.operands[0])..self.int(op.operands[1]);
                range.fold(self.tiles(&op.operands[2..]), |mut carried, counter| {
                    carried.insert(0, vec![Scalar::from_int(dtype, counter)]);
                    self.region(op.regions[0], carried)
                })
            }
            OpKind::Store(tensor) => {
                let (&value, window) = op.operands.split_last().expect("a store has a value");
                for (lane, x) in self.values[value].iter().enumerate() {
                    let place = place_of(self.kernel.shape(value), lane);
                    if let Some(to) = self.address(tensor, window, &place) {
                        // SAFETY: a lane in bounds is an element of the tensor.
                        unsafe { to.copy_from(x.bits().to_le_bytes().as_ptr(), x.dtype().size()) };
                    }
                }
                Vec::new()
            }
            _ => {
                let lanes = 0..self.kernel.shape(op.result()).elements();
                vec![lanes.map(|lane| self.lane(op, lane)).collect()]
            }
        }
    }

    fn tensor(&self, tensor: ParamId) -> (*mut u8, &[u64], &[i64]) {
        match self.arguments[tensor.index()] {
            Argument::Tensor { address, extents, strides } => (address, extents, strides),
            Argument::Scalar(_) => panic!("a tensor parameter was given a scalar"),
        }
    }

    fn address(&self, tensor: ParamId, window: &[Value], place: &[usize]) -> Option<*mut u8> {
        let window = Window::of(window);
        let mut element = self.int(window.offset);
        for (axis, &lane) in place.iter().enumerate() {
            let index = self.int(window.origins[axis]) + lane as i128;
            if index >= self.int(window.extents[axis]) {
                return None;
            }
            element += index * self.int(window.strides[axis]);
        }
        let bytes = element * self.kernel[tensor].dtype.size() as i128;
        Some(self.tensor(tensor).0.wrapping_offset(bytes as isize))
    }

    fn lane(&self, op: &Op, lane: usize) -> Scalar {
        let dtype = self.kernel.dtype(op.result());
        let place = || place_of(self.kernel.shape(op.result()), lane);
        let bits = |bits| Scalar::from_bits(dtype, bits);
        match op.kind {
            OpKind::Constant(scalar) => scalar,
            OpKind::Argument(param) => match self.arguments[param.index()] {
                Argument::Scalar(value) => bits(value),
                Argument::Tensor { .. } => panic!("a scalar parameter was given a tensor"),
            },
            OpKind::Extent(tensor, axis) => bits(self.tensor(tensor).1[axis]),
            OpKind::Stride(tensor, axis) => bits(self.tensor(tensor).2[axis] as u64),
            OpKind::BlockId(axis) => bits(self.id[axis]),
            OpKind::NumBlocks(axis) => bits(self.grid[axis]),
            OpKind::Iota(_) => bits(lane as u64),
            OpKind::LanesBelow(_) => Scalar::from_bool((lane as i128) < self.int(op.operands[0])),
            OpKind::Broadcast(_) => self.at(op.operands[0], &place()),
            OpKind::Reshape(_) => self.values[op.operands[0]][lane],
            OpKind::Permute(order) => {
                let place = place();
                let from: Vec<_> = order.inverse().iter().map(|axis| place[axis]).collect();
                self.at(op.operands[0], &from)
            }
            OpKind::Reduce(reduce, axis) => {
                let mut place = place();
                let lanes = (0..self.kernel.shape(op.operands[0])[axis]).map(|index| {
                    place[axis] = index;
                    self.at(op.operands[0], &place)
                });
                lanes.fold(reduce.identity(dtype), |sum, x| sum.binary(reduce.combiner(), x))
            }
            OpKind::Mma(tile_ir::Precision::Full) => self.product(op, dtype, &place()),
            OpKind::Load(tensor, _) => {
                let mut bytes = [0; 8];
                if let Some(from) = self.address(tensor, &op.operands, &place()) {
                    // SAFETY: a lane in bounds is an element of the tensor.
                    unsafe { from.copy_to(bytes.as_mut_ptr(), dtype.size()) };
                }
                bits(u64::from_le_bytes(bytes))
            }
            kind => {
                let operands: Vec<_> = op.operands.iter().map(|&x| self.values[x][lane]).collect();
                Scalar::evaluate(kind, &operands).expect("every other op is elementwise")
            }
        }
    }

    fn product(&self, op: &Op, dtype: Dtype, place: &[usize]) -> Scalar {
        use tile_ir::BinaryOp::{Add, Mul};
        let (a, b) = (op.operands[0], op.operands[1]);
        (0..self.kernel.shape(a)[1]).fold(self.at(op.operands[2], place), |sum, k| {
            let (x, y) = (self.at(a, &[place[0], k]), self.at(b, &[k, place[1]]));
            sum.binary(Add, x.cast(dtype).binary(Mul, y.cast(dtype)))
        })
    }
}
