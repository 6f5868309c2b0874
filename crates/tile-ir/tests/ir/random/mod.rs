//! Seeded random kernels compute the same bits before and after the passes, whatever the facts.

mod lanes;
mod maps;

use fastrand::Rng;
use tile_ir::reference::Argument;
use tile_ir::{Dtype, Stage, passes};

use crate::harness::{agreed, parse, pattern, run, tensor, variants};

/// Every tile is a matrix of the kernel's one element type.
type Extents = [usize; 2];

/// Writes a kernel in the text form, as a list of lines.
struct Author {
    rng: Rng,
    dtype: Dtype,
    lines: Vec<String>,
    /// The tiles and the `u64` scalars that are in scope.
    tiles: Vec<(String, Extents)>,
    indices: Vec<String>,
    depth: usize,
}

impl Author {
    fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.rng.usize(..items.len())].clone()
    }

    /// Adds a line that defines a new name.
    fn define(&mut self, rest: String) -> String {
        let name = format!("%{}", self.lines.len());
        self.lines.push(format!("{name}{rest}"));
        name
    }

    fn op(&mut self, op: String) -> String {
        self.define(format!(" = {op}"))
    }

    fn typed(&mut self, extents: Extents, op: String) -> String {
        self.define(format!(": {}{extents:?} = {op}", self.dtype))
    }

    fn literal(&mut self) -> String {
        format!("{}_{}", self.rng.i32(-1..3), self.dtype)
    }

    fn extents(&mut self) -> Extents {
        [0, 1].map(|_| self.pick(&[1, 2, 4, 4]))
    }

    fn index(&mut self) -> String {
        self.pick(&self.indices.clone())
    }

    fn origin(&mut self, lanes: usize) -> String {
        let index = if self.rng.bool() { "0".to_string() } else { self.index() };
        self.op(format!("mul {index}, {lanes}"))
    }

    fn load(&mut self, extents: Extents) -> String {
        let ([row, column], tensor) =
            (extents.map(|lanes| self.origin(lanes)), self.pick(&["a", "b", "b", "c"]));
        self.typed(extents, format!("load {tensor}[{row}, {column}]"))
    }

    fn tile(&mut self, extents: Extents) -> String {
        let fits = |own: &Extents| (0..2).all(|axis| own[axis] == extents[axis] || own[axis] == 1);
        let known: Vec<_> =
            self.tiles.iter().rev().filter(|(_, own)| fits(own)).take(4).cloned().collect();
        let source = match self.rng.u8(..8) {
            0 => self.literal(),
            choice if choice == 1 || known.is_empty() => return self.load(extents),
            _ => match self.pick(&known) {
                (name, own) if own == extents => return name,
                (name, _) => name,
            },
        };
        self.typed(extents, format!("broadcast {source}"))
    }

    fn condition(&mut self) -> String {
        let (compare, x, y) = (self.pick(&["lt", "eq", "ge"]), self.index(), self.rng.u8(..3));
        self.op(format!("{compare} {x}, {y}"))
    }

    fn statement(&mut self) {
        let extents = self.extents();
        let [rows, columns] = extents;
        let (x, y) = (self.tile(extents), self.tile(extents));
        let made = match self.rng.u8(..if self.depth < 2 { 19 } else { 13 }) {
            _ if self.rng.u8(..3) == 0 => match self.lane_statement(&x, &y, extents) {
                Some(made) => made,
                None => return,
            },
            0..=2 => {
                let op = self.pick(&["add", "sub", "mul", "div", "min", "max", "fill"]);
                (self.op(format!("{op} {x}, {y}")), extents)
            }
            3 => (self.select(&x, &y, extents), extents),
            4 => {
                let valid = self.op(format!("valid {x}"));
                (self.typed(extents, format!("cast {valid}")), extents)
            }
            5 => (self.op(format!("permute {x}, [1, 0]")), [columns, rows]),
            6 => {
                let all = rows * columns;
                let first = self.pick(&[1, all.min(2), all.min(4), all]);
                (self.typed([first, all / first], format!("reshape {x}")), [first, all / first])
            }
            7..=9 => {
                let (op, axis) =
                    (self.pick(&["sum", "sum", "product", "min", "max"]), self.rng.usize(..2));
                (self.op(format!("reduce_{op} {x}, {axis}")), [[1, columns], [rows, 1]][axis])
            }
            10 => (self.mma(&x, extents), extents),
            11 => {
                let [row, column] = extents.map(|lanes| self.origin(lanes));
                return self.lines.push(format!("store c[{row}, {column}], {x}"));
            }
            12 => {
                let op = self.pick(&["add", "min", "max", "rem", "saturating_sub", "div"]);
                let (x, y) = (self.index(), self.index());
                let index = self.op(format!("{op} {x}, {y}"));
                return self.indices.push(index);
            }
            13 => (self.branch(extents), extents),
            14 | 15 => (self.map(&x, &y), extents),
            _ => (self.repeat(&x, &y, extents), extents),
        };
        self.tiles.push(made);
    }

    fn select(&mut self, x: &str, y: &str, extents: Extents) -> String {
        let mask = match self.rng.u8(..3) {
            0 => self.op(format!("lt {x}, {y}")),
            1 => self.condition(),
            _ => {
                let count = self.index();
                self.define(format!(": bool[{}] = lanes_below {count}", extents[1]))
            }
        };
        let other = if self.rng.bool() { y.to_string() } else { format!("0_{}", self.dtype) };
        self.op(format!("select {mask}, {x}, {other}"))
    }

    fn mma(&mut self, acc: &str, extents: Extents) -> String {
        let depth = self.extents()[0];
        let [a, b] = [[extents[0], depth], [depth, extents[1]]].map(|own| {
            if self.rng.u8(..4) > 0 {
                return self.tile(own);
            }
            let ([row, column], batch) = (own.map(|lanes| self.origin(lanes)), self.index());
            let load = self.define(format!(
                ": {}[1, {}, {}] = load d[{batch}, {row}, {column}]",
                self.dtype, own[0], own[1]
            ));
            self.typed(own, format!("reshape {load}"))
        });
        let acc =
            self.define(format!(": {}{extents:?} = cast {acc}", self.dtype.accumulator().unwrap()));
        let mma = if self.dtype == Dtype::F32 { self.pick(&["mma", "mma_tf32"]) } else { "mma" };
        let product = if extents[0] > 1 && self.rng.u8(..4) == 0 {
            self.batched(mma, [&a, &b, &acc], extents, depth)
        } else {
            self.op(format!("{mma} {a}, {b}, {acc}"))
        };
        self.typed(extents, format!("cast {product}"))
    }

    /// The same product, with the rows in a batch of two.
    fn batched(
        &mut self,
        mma: &str,
        [a, b, acc]: [&str; 3],
        [rows, columns]: Extents,
        depth: usize,
    ) -> String {
        let (dtype, wide, half) = (self.dtype, self.dtype.accumulator().unwrap(), rows / 2);
        let a = self.define(format!(": {dtype}[2, {half}, {depth}] = reshape {a}"));
        let b = self.define(format!(": {dtype}[2, {depth}, {columns}] = broadcast {b}"));
        let acc = self.define(format!(": {wide}[2, {half}, {columns}] = reshape {acc}"));
        let product = self.op(format!("{mma} {a}, {b}, {acc}"));
        self.define(format!(": {wide}[{rows}, {columns}] = reshape {product}"))
    }

    /// Writes some statements and then what `yields` gives, and leaves their scope.
    fn region(&mut self, yields: impl FnOnce(&mut Author) -> String) {
        let scope = (self.tiles.len(), self.indices.len());
        self.depth += 1;
        (0..self.rng.u8(..3)).for_each(|_| self.statement());
        let yields = yields(self);
        self.lines.push(format!("yield {yields} }}"));
        self.depth -= 1;
        self.tiles.truncate(scope.0);
        self.indices.truncate(scope.1);
    }

    fn branch(&mut self, extents: Extents) -> String {
        let condition = self.condition();
        let result = self.op(format!("if {condition} {{"));
        self.region(|author| author.tile(extents));
        self.lines.push("else {".to_string());
        self.region(|author| author.tile(extents));
        result
    }

    fn repeat(&mut self, x: &str, y: &str, extents: Extents) -> String {
        let (id, start, is_open) = (self.lines.len(), self.rng.u8(..2), self.rng.u8(..3) == 0);
        let end = self.pick(&["1", "3", "%n", "%n", "%tiles", "%tiles"]);
        let carried = format!("%x{id} = {x}, %y{id} = {y} {{");
        self.lines.push(if is_open {
            format!("%count, %{id}, %other = loop carry %k{id} = {start}, {carried}")
        } else {
            format!("%{id}, %other = for %k{id} in {start}..{end} carry {carried}")
        });
        self.indices.extend([format!("%k{id}"), format!("%k{id}")]);
        self.tiles.extend(["x", "y"].map(|name| (format!("%{name}{id}"), extents)));
        self.region(|author| {
            let (op, term) = (author.pick(&["add", "mul", "min", "max"]), author.tile(extents));
            let mut sum = author.op(format!("{op} %x{id}, {term}"));
            if author.rng.u8(..4) == 0 {
                let goes_on = author.condition();
                sum = author.op(format!("if {goes_on} {{ yield {sum} }} else {{ yield %x{id} }}"));
            }
            let other = if author.rng.bool() { author.tile(extents) } else { format!("%y{id}") };
            if !is_open {
                return format!("{sum}, {other}");
            }
            let (again, next) =
                (author.op(format!("lt %k{id}, {end}")), author.op(format!("add %k{id}, 1")));
            format!("{again}, {next}, {sum}, {other}")
        });
        self.indices.truncate(self.indices.len() - 2);
        self.tiles.truncate(self.tiles.len() - 2);
        format!("%{id}")
    }
}

/// A kernel that stores its last tiles and their masks, and arguments for it.
fn sample(seed: u64, dtype: Dtype) -> (String, Vec<Argument>) {
    let indices = ["%i", "%n"].map(String::from).to_vec();
    let mut author = Author {
        rng: Rng::with_seed(seed),
        dtype,
        lines: Vec::new(),
        tiles: Vec::new(),
        indices,
        depth: 0,
    };
    (0..8).for_each(|_| author.statement());
    // Half of the kernels have only what their own stores show.
    let shown = if author.rng.bool() { 3 } else { 0 };
    if let Some((tile, extents)) = author.tiles.last().cloned() {
        let [row, column] = extents.map(|lanes| author.origin(lanes));
        author.lines.push(format!("store c[{row}, {column}], {tile}"));
    }
    for (slot, (tile, extents)) in author.tiles.clone().into_iter().rev().take(shown).enumerate() {
        let row = author.op(format!("add %base, {}", 2 * slot));
        let flat = author.typed([1, extents[0] * extents[1]], format!("reshape {tile}"));
        let (filled, next) =
            (author.op(format!("fill {flat}, 55")), author.op(format!("add {row}, 1")));
        author.lines.push(format!("store out[{row}, 0], {flat}\nstore out[{next}, 0], {filled}"));
    }
    let source = format!(
        "kernel seed_{seed}
        param a: tensor<{dtype}, 2> param b: tensor<{dtype}, 2> param c: mut tensor<{dtype}, 2>
        param d: tensor<{dtype}, 3> param cells: mut tensor<{dtype}, 1> param tallies: mut tensor<{dtype}, 1>
        param out: mut tensor<{dtype}, 2>
        {{ %i = block_id 0\n %n = extent d, 0\n %base = mul %i, 6
        %rows = extent b, 0\n %whole = div %rows, 4\n %rest = rem %rows, 4\n %rest = min %rest, 1
        %tiles = add %whole, %rest\n{}\n}}",
        author.lines.join("\n")
    );
    let sizes = [0; 3].map(|_| author.pick(&[0, 1, 3, 3, 4, 5, 5, 6, 7, 8]));
    let mut size = || author.pick(&sizes);
    let extents = [
        vec![size(), size()],
        vec![size(), size()],
        vec![size(), size()],
        vec![size() % 4, size(), size()],
        vec![CELLS],
        vec![CELLS],
        vec![12, 16],
    ];
    (
        source,
        extents
            .iter()
            .map(|extents| tensor(dtype, extents, |at| pattern(at + seed % 64)))
            .collect(),
    )
}

/// The length of the tensors that are gathered from, scattered to and updated.
const CELLS: u64 = 16;

const GRID: [u64; 3] = [2, 1, 1];

/// `TILE_IR_SEEDS=100000` searches further.
fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("TILE_IR_SEEDS").map_or(150, |count| count.parse().expect("a number of seeds"))
}

#[test]
fn lowering_keeps_results_and_refuses_whatever_the_facts() {
    let mut accepted = 0;
    for seed in seeds() {
        let (source, arguments) = sample(
            seed,
            [Dtype::F32, Dtype::I32, Dtype::F16, Dtype::I32, Dtype::E4M3][seed as usize % 5],
        );
        let kernel = parse(&source);
        assert_eq!(parse(&kernel.to_string()).to_string(), kernel.to_string());
        if passes::lower(&kernel).is_ok() {
            accepted += 1;
            agreed(&kernel, GRID, &arguments);
        } else {
            assert!(
                variants(&kernel, GRID, &arguments)
                    .iter()
                    .all(|kernel| passes::lower(kernel).is_err())
            );
        }
    }
    assert!(accepted > seeds().end / 3, "only {accepted} kernels were accepted");
}

#[test]
fn splitting_keeps_results() {
    for seed in seeds() {
        // Integers, since splitting changes the order of a sum.
        let (source, arguments) = sample(seed, Dtype::I32);
        let Ok(lowered) = passes::lower(&parse(&source)) else { continue };
        let split = passes::split_large_tiles(&lowered, [1, 3, 4, 8][seed as usize % 4]);
        let [before, after] =
            [&lowered, &split].map(|kernel| run(kernel, Stage::Lowered, GRID, &arguments));
        assert!(before == after, "{lowered}\n{split}");
    }
}
