//! Runs kernels on the reference interpreter, before and after the passes.

use expect_test::Expect;
use tile_ir::facts::{IntFacts, LaunchFacts, TensorAxis, paired_axes};
use tile_ir::reference::{self, Argument, Tensor};
use tile_ir::{Dtype, Kernel, OpKind, Scalar, Stage, passes, text};

pub fn parse(source: &str) -> Kernel {
    text::parse(source).unwrap_or_else(|error| panic!("{error}\n{source}"))
}

/// A row-major tensor whose element `i` is `element(i)`.
pub fn tensor(dtype: Dtype, extents: &[u64], element: impl FnMut(u64) -> f64) -> Argument {
    let elements = (0..extents.iter().product()).map(element).map(|x| Scalar::from_f64(dtype, x));
    Argument::Tensor(Tensor::new(elements.collect(), extents))
}

pub fn floats(extents: &[u64], elements: &[f64]) -> Argument {
    tensor(Dtype::F32, extents, |index| elements[index as usize])
}

/// An `f32` output, filled with a value that no test expects.
pub fn output(extents: &[u64]) -> Argument {
    tensor(Dtype::F32, extents, |_| -77.0)
}

/// Small whole numbers from -3 to 3, in no simple order.
pub fn pattern(index: u64) -> f64 {
    ((index * index + 3 * index + index / 5) % 7) as f64 - 3.0
}

pub fn elements(argument: &Argument) -> Vec<f64> {
    match argument {
        Argument::Scalar(scalar) => vec![scalar.to_f64()],
        Argument::Tensor(tensor) => tensor.elements.iter().map(|x| x.to_f64()).collect(),
    }
}

/// The facts that `known` gives for each extent and stride of this launch.
fn facts(
    kernel: &Kernel,
    grid: [u64; 3],
    arguments: &[Argument],
    known: fn(i128) -> IntFacts,
) -> LaunchFacts {
    let mut facts = kernel.facts.clone();
    facts.grid = grid.map(|extent| known(extent.into()));
    for (facts, argument) in facts.tensors.iter_mut().zip(arguments) {
        if let Argument::Tensor(tensor) = argument {
            facts.extents = tensor.extents.iter().map(|&extent| known(extent.into())).collect();
            facts.strides = tensor.strides.iter().map(|&stride| known(stride.into())).collect();
        }
    }
    facts
}

/// Notes which of the axes that `kernel` pairs have equal extents in this launch.
fn note_equal_extents(kernel: &mut Kernel, arguments: &[Argument]) {
    let extent = |(tensor, axis): TensorAxis| match &arguments[tensor.index()] {
        Argument::Tensor(tensor) => tensor.extents[axis],
        Argument::Scalar(_) => panic!("a scalar has no axes"),
    };
    for [earlier, (tensor, axis)] in paired_axes(kernel) {
        if extent(earlier) == extent((tensor, axis)) {
            kernel.facts.tensors[tensor.index()].equal_extents[axis] = Some(earlier);
        }
    }
}

/// `kernel` as it is, knowing its sizes' bounds, divisors and equalities, and knowing its sizes.
pub fn variants(kernel: &Kernel, grid: [u64; 3], arguments: &[Argument]) -> [Kernel; 3] {
    let roughly = |size: i128| {
        IntFacts::between(size.min(0), 1 << 31).multiple_of(1 << size.trailing_zeros().min(4))
    };
    let mut variants = [kernel.clone(), kernel.clone(), kernel.clone()];
    variants[1].facts = facts(kernel, grid, arguments, roughly);
    note_equal_extents(&mut variants[1], arguments);
    variants[2].facts = facts(kernel, grid, arguments, IntFacts::exactly);
    variants
}

/// The arguments after a run. NaNs are made alike, since their payloads mean nothing.
pub fn run(kernel: &Kernel, stage: Stage, grid: [u64; 3], arguments: &[Argument]) -> Vec<Argument> {
    let mut arguments = arguments.to_vec();
    reference::run(kernel, stage, grid, &mut arguments);
    for argument in &mut arguments {
        if let Argument::Tensor(tensor) = argument {
            let nans = tensor.elements.iter_mut().filter(|x| x.to_f64().is_nan());
            nans.for_each(|x| *x = Scalar::from_f64(x.dtype(), f64::NAN));
        }
    }
    arguments
}

/// Checks that every variant of `kernel` lowers to what computes the same bits, and returns those
/// of its last argument.
pub fn agreed(kernel: &Kernel, grid: [u64; 3], arguments: &[Argument]) -> Vec<f64> {
    let expected = run(kernel, Stage::Traced, grid, arguments);
    for variant in variants(kernel, grid, arguments) {
        let lowered = passes::lower(&variant).unwrap_or_else(|error| panic!("{error}\n{variant}"));
        let got = run(&lowered, Stage::Lowered, grid, arguments);
        assert!(got == expected, "{variant}\n{lowered}\nexpected {expected:?}\ngot      {got:?}");
    }
    elements(&expected[expected.len() - 1])
}

pub fn assert_close(got: &[f64], expected: &[f64], tolerance: f64) {
    let close = got.iter().zip(expected).all(|(x, y)| (x - y).abs() <= tolerance);
    assert!(close && got.len() == expected.len(), "got {got:?}, expected {expected:?}");
}

/// The names of the ops on tiles in each loop that stands in the kernel's body.
pub fn tile_ops_in_loops(kernel: &Kernel) -> Vec<String> {
    let names = |region| {
        let on_tiles =
            kernel.ops(region).filter(|op| op.results.iter().all(|&x| !kernel.shape(x).is_empty()));
        on_tiles.map(|op| op.kind.name()).collect::<Vec<_>>().join(" ")
    };
    kernel
        .ops(Kernel::BODY)
        .filter(|op| op.kind == OpKind::For)
        .map(|op| names(op.regions[0]))
        .collect()
}

/// The parameters of the kernels in snapshot tests.
const PARAMS: &str =
    "param x: tensor<f32, 1> param y: mut tensor<f32, 1> param n: u64 param c: bool";

/// Compares what `pass` makes of `body` with a snapshot. `body` may start with more parameters.
///
/// To keep the snapshot short, it leaves out the parts of windows after their extents.
pub fn check(pass: impl Fn(&Kernel) -> Kernel, body: &str, expected: Expect) {
    let after = pass(&parse(&format!("kernel k {PARAMS} {body}")));
    tile_ir::verify(&after, Stage::Traced).unwrap();
    let printed = after.to_string();
    let lines =
        printed.lines().skip_while(|line| *line != "{").filter_map(|line| line.strip_prefix("  "));
    let short = |line: &str| match (line.split_once(" by ["), line.rsplit_once(", ")) {
        (Some((window, _)), Some((_, value))) if line.contains("store") => {
            format!("{window}, {value}\n")
        }
        (Some((window, _)), _) => format!("{window}\n"),
        _ => format!("{line}\n"),
    };
    expected.assert_eq(&lines.map(short).collect::<String>());
}
