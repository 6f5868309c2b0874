//! Kernels run on devices, and compared with plain Rust.
//!
//! Each test runs on the CPU and on a simulated sm_80 and sm_90a, or on the one device that `TILE_DEVICE`
//! names. Modules are numbered simplest first, so that on new hardware the first failure in name
//! order is the easiest to understand.

mod examples;
mod harness;

mod t01_access;
mod t02_grids;
mod t03_views;
mod t04_elements;
mod t05_shapes;
mod t06_reductions;
mod t07_control;
mod t08_order;
mod t09_padding;
mod t10_streaming;
mod t11_mma;
mod t12_matmul;
mod t13_attention;
mod t14_large;
mod t15_errors;
mod t16_features;
mod t20_compounds;
mod t21_conversions;
mod t22_integers;
mod t23_gathers;
mod t24_kernel_views;
mod t25_atomics;
mod t26_rearranging;
mod t27_scans;
mod t28_sorts;
mod t29_products;
mod t30_random;
mod t31_floats;
mod t32_mistakes;
mod t33_steps;
mod t40_expressions;
mod t41_expression_reductions;
