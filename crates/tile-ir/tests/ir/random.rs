//! Seeded random kernels compute the same bits before and after the passes, whatever the facts.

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
        let made = match self.rng.u8(..if self.depth < 2 { 17 } else { 13 }) {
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
            14 => (self.map(&x, &y), extents),
            _ => (self.counted_loop(&x, &y, extents), extents),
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
        let product = self.op(format!("mma {a}, {b}, {acc}"));
        self.typed(extents, format!("cast {product}"))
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

    fn counted_loop(&mut self, x: &str, y: &str, extents: Extents) -> String {
        let (id, start, end) =
            (self.lines.len(), self.rng.u8(..2), self.pick(&["1", "3", "%n", "%n"]));
        self.lines.push(format!(
            "%{id}, %other = for %k{id} in {start}..{end} carry %x{id} = {x}, %y{id} = {y} {{"
        ));
        self.indices.extend([format!("%k{id}"), format!("%k{id}")]);
        self.tiles.extend(["x", "y"].map(|name| (format!("%{name}{id}"), extents)));
        self.region(|author| {
            let (op, term) = (author.pick(&["add", "mul", "min", "max"]), author.tile(extents));
            let sum = author.op(format!("{op} %x{id}, {term}"));
            let other = if author.rng.bool() { author.tile(extents) } else { format!("%y{id}") };
            format!("{sum}, {other}")
        });
        self.indices.truncate(self.indices.len() - 2);
        self.tiles.truncate(self.tiles.len() - 2);
        format!("%{id}")
    }

    fn map(&mut self, x: &str, y: &str) -> String {
        let result = self.op(format!("map %p = {x}, %q = {y} {{"));
        let lane = self.lane_expression(&["%p".to_string(), "%q".to_string()], 2);
        self.lines.push(format!("yield {lane} }}"));
        result
    }

    fn lane_expression(&mut self, known: &[String], depth: usize) -> String {
        let mut choices = known.to_vec();
        choices.push(self.literal());
        let (x, y) = (self.pick(&choices), self.pick(&choices));
        let mut arm = |author: &mut Author, extra: Option<String>| {
            choices.extend(extra);
            let lane = author.lane_expression(&choices, depth - 1);
            author.lines.push(format!("yield {lane} }}"));
        };
        match self.rng.u8(..if depth == 0 { 1 } else { 3 }) {
            0 => {
                let op = self.pick(&["add", "sub", "mul"]);
                self.op(format!("{op} {x}, {y}"))
            }
            1 => {
                let condition = self.op(format!("lt {x}, {y}"));
                let result = self.op(format!("if {condition} {{"));
                arm(self, None);
                self.lines.push("else {".to_string());
                arm(self, None);
                result
            }
            _ => {
                let end = self.define(format!(": i8 = cast {x}"));
                let (end, id) = (self.op(format!("rem {end}, 3")), self.lines.len());
                let result = self.op(format!("for %i: i8 in -1..{end} carry %v{id} = {y} {{"));
                arm(self, Some(format!("%v{id}")));
                result
            }
        }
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
    for (slot, (tile, extents)) in author.tiles.clone().into_iter().rev().take(3).enumerate() {
        let row = author.op(format!("add %base, {}", 2 * slot));
        let flat = author.typed([1, extents[0] * extents[1]], format!("reshape {tile}"));
        let (filled, next) =
            (author.op(format!("fill {flat}, 55")), author.op(format!("add {row}, 1")));
        author.lines.push(format!("store out[{row}, 0], {flat}\nstore out[{next}, 0], {filled}"));
    }
    let source = format!(
        "kernel seed_{seed}
        param a: tensor<{dtype}, 2> param b: tensor<{dtype}, 2> param c: mut tensor<{dtype}, 2>
        param d: tensor<{dtype}, 3> param out: mut tensor<{dtype}, 2>
        {{ %i = block_id 0\n %n = extent d, 0\n %base = mul %i, 6\n{}\n}}",
        author.lines.join("\n")
    );
    let mut size = || author.pick(&[0, 1, 3, 3, 4, 5, 5, 6, 7, 8]);
    let extents = [
        vec![size(), size()],
        vec![size(), size()],
        vec![size(), size()],
        vec![size() % 4, size(), size()],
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

const GRID: [u64; 3] = [2, 1, 1];

/// `TILE_IR_SEEDS=100000` searches further.
fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("TILE_IR_SEEDS").map_or(150, |count| count.parse().expect("a number of seeds"))
}

#[test]
fn lowering_keeps_results_and_refuses_whatever_the_facts() {
    let mut accepted = 0;
    for seed in seeds() {
        let (source, arguments) =
            sample(seed, [Dtype::F32, Dtype::I32, Dtype::F16][seed as usize % 3]);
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
