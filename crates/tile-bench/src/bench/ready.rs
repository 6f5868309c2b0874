//! The families of `tile-ops`, as benchmarks whose sizes are ops.

use super::{Benchmark, COPY, Lineup};
use crate::ops;
use crate::stage::Stage;

const LINEUP: Lineup = Lineup { tilings: &[], peers: &["PyTorch"] };

pub const PRODUCTS: Benchmark = Benchmark {
    name: "ops_products",
    stage: Stage::Eager,
    sizes: &[],
    ops: ops::PRODUCTS,
    gpu: LINEUP,
    cpu: LINEUP,
    ..COPY
};

pub const ATTENTION: Benchmark =
    Benchmark { name: "ops_attention", ops: ops::ATTENTION, ..PRODUCTS };

pub const ROWS: Benchmark = Benchmark { name: "ops_rows", ops: ops::ROWS, ..PRODUCTS };

/// Its name keeps it out of the target for `tile-ops`.
pub const APPLICATIONS: Benchmark =
    Benchmark { name: "applications", ops: ops::APPLICATIONS, ..PRODUCTS };
