//! The passes that a GPU back end runs on loops of products change their outline, and no result.

use expect_test::expect;
use tile_ir::{Dtype, Kernel, Lowered, OpKind, RegionId, Stage, passes};

use crate::harness::{check, output, parse, pattern, run, tensor, variants};

/// Two chained products for each four keys, with `mask` between them, as attention has.
fn chained(mask: &str) -> Kernel {
    parse(&format!(
        "kernel k param x: tensor<f32, 2> param y: mut tensor<f32, 2> {{
          %q: f32[4, 4] = load x[0, 0]\n %q = fill %q, 0.0
          %zeros: f32[4, 4] = broadcast 0.0
          %rows: u64[4] = iota\n %rows: u64[4, 1] = reshape %rows\n %rows = add %rows, 8
          %lanes: u64[4] = iota\n %lanes: u64[1, 4] = reshape %lanes
          %keys = extent x, 0\n %tiles = add %keys, 3\n %tiles = div %tiles, 4
          %sum = for %k in 0..%tiles carry %acc = %zeros {{
            %at = mul %k, 4
            %x: f32[4, 4] = load x[%at, 0]\n %x = fill %x, 0.0
            %scores = mma %q, %x, %zeros
            %columns = add %lanes, %at
            {mask}
            %v: f32[4, 4] = load x[%at, 1]\n %v = fill %v, 0.0
            %acc = mma %scores, %v, %acc
            yield %acc
          }}
          store y[0, 0], %sum
        }}"
    ))
}

/// The loops, branches, products and selects of `region`, in order.
fn outline(kernel: &Kernel, region: RegionId) -> String {
    let parts = kernel.ops(region).filter_map(|op| match op.kind {
        OpKind::For | OpKind::If => {
            Some(format!("{} {{ {} }}", op.kind.name(), outline(kernel, op.regions[0])))
        }
        OpKind::Mma(_) | OpKind::Select => Some(op.kind.name().to_string()),
        _ => None,
    });
    parts.collect::<Vec<_>>().join(" ")
}

/// Checks that `pass` keeps the results of `kernel` for 0 to 5 iterations, and gives what it makes
/// of the largest.
fn kept(kernel: &Kernel, pass: fn(&Lowered) -> Option<Lowered>) -> Option<String> {
    let outlines = [0, 3, 4, 9, 13, 20].map(|keys| {
        let arguments = [tensor(Dtype::F32, &[keys, 4], pattern), output(&[4, 4])];
        let expected = run(kernel, Stage::Traced, [1; 3], &arguments);
        let [_, bounded, _] = variants(kernel, [1; 3], &arguments).map(|variant| {
            let changed = pass(&passes::lower(&variant).unwrap())?;
            assert!(run(&changed, Stage::Lowered, [1; 3], &arguments) == expected, "{changed}");
            Some(outline(&changed, Kernel::BODY))
        });
        bounded
    });
    outlines.into_iter().next_back().flatten()
}

#[test]
fn a_causal_mask_runs_only_on_the_edge() {
    let causal = chained("%seen = le %columns, %rows\n %scores = select %seen, %scores, %zeros");
    let outline = kept(&causal, passes::split_edges);
    assert_eq!(outline.unwrap(), "for { mma mma } for { mma select mma }");
}

#[test]
fn a_mask_that_opens_later_runs_only_until_it_has() {
    let window =
        "%from = add %columns, 5\n %old = lt %from, %rows\n %scores = select %old, %zeros, %scores";
    let outline = kept(&chained(window), passes::split_edges);
    assert_eq!(outline.unwrap(), "for { mma select mma } for { mma mma }");
    let band = format!(
        "{window}\n %to = add %rows, 7\n %seen = le %columns, %to\n %scores = select %seen, %scores, %zeros"
    );
    // The first edge ends before the far side of the band can matter.
    assert_eq!(
        kept(&chained(&band), passes::split_edges).unwrap(),
        "for { mma select mma } for { mma mma } for { mma select select mma }"
    );
    assert!(kept(&chained(&band), rotate).is_some());
}

#[test]
fn a_mask_that_depends_on_data_leaves_the_loop_whole() {
    let relu = chained("%seen = lt %zeros, %scores\n %scores = select %seen, %scores, %zeros");
    assert_eq!(kept(&relu, passes::split_edges), None);
}

fn rotate(kernel: &Lowered) -> Option<Lowered> {
    passes::rotate_loops(kernel, true)
}

#[test]
fn the_ends_of_a_rotated_loop_also_run_its_edge() {
    let causal = chained("%seen = le %columns, %rows\n %scores = select %seen, %scores, %zeros");
    assert_eq!(kept(&causal, rotate).unwrap(), "for { select mma if {  } for { mma mma } mma }");
}

#[test]
fn the_last_product_waits_for_the_next_first() {
    let kernel = chained("%scores = mul %scores, %scores");
    let outline = kept(&kernel, rotate);
    assert_eq!(outline.unwrap(), "if { mma for { mma mma } mma }");
}

#[test]
fn a_loop_that_stores_is_not_rotated() {
    let kernel = chained("store y[0, 0], %scores");
    assert_eq!(kept(&kernel, rotate), None);
}

#[test]
fn only_a_product_with_one_use_is_fused() {
    check(
        |kernel| Kernel::clone(&passes::fuse_multiply_adds(&passes::lower(kernel).unwrap())),
        "{
          %x: f32[8] = load x[0]\n %y: f32[8] = load y[0]
          %once = mul %x, %y\n %sum = sub %x, %once
          %twice = mul %sum, %y\n %more = add %twice, %x\n %most = max %more, %twice
          store y[0], %most
        }",
        expect![[r#"
            %0: u64 = constant 0
            %1: u64 = extent x, 0
            %2: i64 = stride x, 0
            %3: i64 = constant 0
            %4: f32[8] = load x[%0] within [%1]
            %5: u64 = extent y, 0
            %6: i64 = stride y, 0
            %7: f32[8] = load y[%0] within [%5]
            %8: f32[8] = neg %4
            %9: f32[8] = mul_add %8, %7, %4
            %10: f32[8] = mul %9, %7
            %11: f32[8] = add %10, %4
            %12: f32[8] = max %11, %10
            store y[%0] within [%5], %12
        "#]],
    );
}

#[test]
fn each_fp8_product_starts_from_zero() {
    check(
        |kernel| Kernel::clone(&passes::restart_fp8_sums(&passes::lower(kernel).unwrap()).unwrap()),
        "param a: tensor<e4m3, 2> param sums: mut tensor<f32, 2> {
          %a: e4m3[4, 4] = load a[0, 0]\n %a = fill %a, 0.0
          %c: f32[4, 4] = load sums[0, 0]\n %c = mma %a, %a, %c
          store sums[0, 0], %c
        }",
        expect![[r#"
            %0: u64 = constant 0
            %1: u64 = extent a, 0
            %2: u64 = extent a, 1
            %3: i64 = stride a, 0
            %4: i64 = stride a, 1
            %5: i64 = constant 0
            %6: e4m3[4, 4] = load a[%0, %0] within [%1, %2]
            %7: u64 = extent sums, 0
            %8: u64 = extent sums, 1
            %9: i64 = stride sums, 0
            %10: i64 = stride sums, 1
            %11: f32[4, 4] = load sums[%0, %0] within [%7, %8]
            %12: f32 = constant 0.0
            %13: f32[4, 4] = broadcast %12
            %14: f32[4, 4] = mma %6, %6, %13
            %15: f32[4, 4] = add %11, %14
            store sums[%0, %0] within [%7, %8], %15
        "#]],
    );
}
