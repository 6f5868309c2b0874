//! The generator leaves out no op and no element type.

use std::collections::HashSet;

use tile_ir::math::MathFn;
use tile_ir::{
    AtomicOp, BinaryOp, CompareOp, Dtype, Kernel, OpKind, Ordering, Precision, ReduceOp, UnaryOp,
    passes,
};

use crate::case::Case;
use crate::generate::{self, Tape};

macro_rules! names {
    ($($table:ident)*) => {
        [$(Vec::from_iter($table::ALL.iter().map(|op| op.name()))),*].concat()
    };
}

/// The names of all ops, by way of a match, so that this does not compile once there is a new one.
macro_rules! every_op {
    ($($variant:ident $name:literal)*; $($family:ident $table:ident)*) => {{
        let _: fn(OpKind) = |kind| match kind {
            $(OpKind::$variant { .. })|* | $(OpKind::$family { .. })|* => {}
        };
        [vec![$($name),*], names!($($table)*)].concat()
    }};
}

#[test]
fn every_op_and_element_type_is_generated() {
    let ops = every_op! {
        Constant "constant" Argument "argument" Extent "extent" Stride "stride" BlockId "block_id"
        NumBlocks "num_blocks" Iota "iota" LanesBelow "lanes_below" MulAdd "mul_add" Select "select"
        Cast "cast" Bitcast "bitcast" Broadcast "broadcast" Reshape "reshape" Permute "permute"
        Slice "slice" Take "take" Table "table" Scan "scan" Fold "fold" Sort "sort"
        Histogram "histogram" Load "load" Store "store" Gather "gather" Scatter "scatter" Fill "fill"
        Valid "valid" Step "step" If "if" For "for" Loop "loop" Exit "exit" Map "map";
        Unary UnaryOp Math MathFn Binary BinaryOp Compare CompareOp Reduce ReduceOp Mma Precision
        Atomic AtomicOp
    };
    let accesses = ["load", "store", "gather", "scatter"];
    let typed =
        accesses.iter().flat_map(|op| Dtype::ALL.iter().map(move |dtype| format!("{op} {dtype}")));
    let plain = ops.into_iter().chain(names!(Ordering)).map(String::from);
    let mut missing: HashSet<_> = plain.chain(typed).collect();
    for seed in 0..5000 {
        // Only what has an effect counts, in a kernel that is not refused.
        let kernel = passes::remove_dead(&generate::case(&mut Tape::random(seed)).kernel);
        let mut found = Vec::new();
        kernel.walk(Kernel::BODY, &mut |op| {
            found.push(op.kind.name().to_string());
            match op.kind {
                OpKind::Atomic(_, _, ordering) => found.push(ordering.name().into()),
                OpKind::Load(id, _)
                | OpKind::Store(id)
                | OpKind::Gather(id)
                | OpKind::Scatter(id) => {
                    found.push(format!("{} {}", op.kind.name(), kernel[id].dtype));
                }
                _ => {}
            }
        });
        if found.iter().any(|name| missing.contains(name)) && passes::lower(&kernel).is_ok() {
            missing.retain(|name| !found.contains(name));
        }
        if missing.is_empty() {
            return;
        }
    }
    panic!("never generated: {missing:?}");
}

#[test]
fn a_case_is_read_back_as_it_was_written() {
    for seed in 0..100 {
        let case = generate::case(&mut Tape::random(seed));
        let read = Case::parse(&case.to_string());
        assert_eq!(read.to_string(), case.to_string());
        assert!(read.memory() == case.memory() && read.schedule == case.schedule, "{case}");
    }
}
