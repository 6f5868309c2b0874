//! Whole kernels with no edge masks, as the front end would trace them, against plain Rust.

use expect_test::expect;
use tile_ir::facts::{TensorAxis, paired_axes};
use tile_ir::{Dtype, Kernel, passes};

use crate::harness::{
    agreed, assert_close, elements, floats, output, parse, pattern, tensor, tile_ops_in_loops,
};

/// Defines `%name` as the origin of tile `index`, for tiles of `lanes`.
fn origin(name: &str, index: &str, lanes: u64) -> String {
    format!(
        "%{name} = min {index}, {}\n %{name} = mul %{name}, {lanes}",
        (1_u64 << 63).div_ceil(lanes)
    )
}

/// Defines `%tiles` as the number of tiles of `lanes` that cover an axis.
fn tiles(axis: &str, lanes: u64) -> String {
    format!(
        "%tiles = extent {axis}\n %tiles = add %tiles, {}\n %tiles = div %tiles, {lanes}",
        lanes - 1
    )
}

fn matmul([m, n, k]: [u64; 3], facts: &str) -> Kernel {
    let (row, column, depth) =
        (origin("m", "%i", m), origin("n", "%j", n), origin("k", "%step", k));
    parse(&format!(
        "kernel matmul
        param a: tensor<f16, 2> {facts}
        param b: tensor<f16, 2> {facts}
        param c: mut tensor<f16, 2> {facts}
        {{
          %i = block_id 0
          %j = block_id 1
          %zeros: f32[{m}, {n}] = broadcast 0.0
          {}
          %sum = for %step in 0..%tiles carry %acc = %zeros {{
            {row} {depth}
            %a: f16[{m}, {k}] = load a[%m, %k]
            {depth} {column}
            %b: f16[{k}, {n}] = load b[%k, %n]
            %acc = mma %a, %b, %acc
            yield %acc
          }}
          %c: f16[{m}, {n}] = cast %sum
          {row} {column}
          store c[%m, %n], %c
        }}",
        tiles("a, 1", k)
    ))
}

#[test]
fn matmul_is_right_at_every_size() {
    for [m, n, k] in [[1, 1, 1], [4, 4, 4], [5, 3, 9], [3, 6, 0], [8, 4, 7]] {
        let [a, b, c] =
            [[m, k], [k, n], [m, n]].map(|extents| tensor(Dtype::F16, &extents, pattern));
        let product = |at: u64| {
            (0..k).map(|step| pattern(at / n * k + step) * pattern(step * n + at % n)).sum()
        };
        let got = agreed(&matmul([4, 2, 4], ""), [m.div_ceil(4), n.div_ceil(2), 1], &[a, b, c]);
        assert_eq!(got, (0..m * n).map(product).collect::<Vec<f64>>());
    }
}

#[test]
fn matmul_loop_holds_two_loads_and_an_mma() {
    let aligned =
        "align 16 extents [0..=65536 by 128, 0..=65536 by 128] strides [0..=65536 by 16, 1]";
    for facts in ["", aligned] {
        let lowered = passes::lower(&matmul([128, 128, 32], facts)).unwrap();
        assert_eq!(tile_ops_in_loops(&lowered), ["load load mma"], "{lowered}");
    }
    expect![[r#"
        kernel matmul
        param a: tensor<f16, 2> align 16 extents [0..=65536 by 128, 0..=65536 by 128] strides [0..=65536 by 16, 1]
        param b: tensor<f16, 2> align 16 extents [0..=65536 by 128, 0..=65536 by 128] strides [0..=65536 by 16, 1]
        param c: mut tensor<f16, 2> align 16 extents [0..=65536 by 128, 0..=65536 by 128] strides [0..=65536 by 16, 1]
        {
          %0: u64 = block_id 0
          %1: u64 = block_id 1
          %2: f32 = constant 0.0
          %3: f32[128, 128] = broadcast %2
          %4: u64 = extent a, 1
          %5: u64 = constant 31
          %6: u64 = add %4, %5
          %7: u64 = constant 32
          %8: u64 = div %6, %7
          %9: u64 = constant 0
          %10: u64 = constant 72057594037927936
          %11: u64 = min %0, %10
          %12: u64 = constant 128
          %13: u64 = mul %11, %12
          %14: u64 = extent a, 0
          %15: i64 = stride a, 0
          %16: i64 = constant 1
          %17: i64 = constant 0
          %18: u64 = min %1, %10
          %19: u64 = mul %18, %12
          %20: u64 = extent b, 0
          %21: u64 = extent b, 1
          %22: i64 = stride b, 0
          %23: u64 = min %4, %20
          %24: f32[128, 128] = for %25: u64 in %9..%8 carry %26: f32[128, 128] = %3 {
            %27: u64 = mul %25, %7
            %28: f16[128, 32] = load a[%13, %27] within [%14, %23] by [%15, %16] from %17
            %29: f16[32, 128] = load b[%27, %19] within [%23, %21] by [%22, %16] from %17
            %30: f32[128, 128] = mma %28, %29, %26
            yield %30
          }
          %31: f16[128, 128] = cast %24
          %32: u64 = extent c, 0
          %33: u64 = extent c, 1
          %34: i64 = stride c, 0
          store c[%13, %19] within [%32, %33] by [%34, %16] from %17, %31
        }
    "#]].assert_eq(&passes::lower(&matmul([128, 128, 32], aligned)).unwrap().to_string());
}

pub fn softmax(columns: u64, output: &str) -> Kernel {
    parse(&format!(
        "kernel softmax
        param x: mut tensor<f32, 2>
        param y: mut tensor<f32, 2>
        {{
          %i = block_id 0
          %row: f32[1, {columns}] = load x[%i, 0]
          %max = reduce_max %row, 1
          %e = sub %row, %max
          %e = exp %e
          %sum = reduce_sum %e, 1
          %y = div %e, %sum
          store {output}[%i, 0], %y
        }}"
    ))
}

pub fn softmax_of(row: &[f64]) -> Vec<f64> {
    let sum: f64 = row.iter().map(|x| x.exp()).sum();
    row.iter().map(|x| x.exp() / sum).collect()
}

#[test]
fn softmax_ignores_the_lanes_past_the_row() {
    for columns in [1, 3, 7, 8] {
        let x = tensor(Dtype::F32, &[2, columns], |at| pattern(at) - 200.0);
        let expected: Vec<_> = elements(&x).chunks(columns as usize).flat_map(softmax_of).collect();
        assert_close(
            &agreed(&softmax(8, "y"), [2, 1, 1], &[x, output(&[2, columns])]),
            &expected,
            1e-6,
        );
    }
    expect![[r#"
        kernel softmax
        param x: mut tensor<f32, 2>
        param y: mut tensor<f32, 2>
        {
          %0: u64 = block_id 0
          %1: u64 = constant 0
          %2: u64 = extent x, 0
          %3: u64 = extent x, 1
          %4: i64 = stride x, 0
          %5: i64 = stride x, 1
          %6: i64 = constant 0
          %7: f32[1, 8] = load x[%0, %1] within [%2, %3] by [%4, %5] from %6
          %8: f32 = constant -inf
          %9: f32[1, 8] = broadcast %8
          %10: bool = lt %0, %2
          %11: u64 = select %10, %3, %1
          %12: bool[8] = lanes_below %11
          %13: bool[1, 8] = reshape %12
          %14: f32[1, 8] = select %13, %7, %9
          %15: f32[1, 1] = reduce_max %14, 1
          %16: f32[1, 8] = broadcast %15
          %17: f32[1, 8] = sub %7, %16
          %18: f32[1, 8] = exp %17
          %19: f32 = constant 0.0
          %20: f32[1, 8] = broadcast %19
          %21: f32[1, 8] = select %13, %18, %20
          %22: f32[1, 1] = reduce_sum %21, 1
          %23: f32[1, 8] = broadcast %22
          %24: f32[1, 8] = div %18, %23
          %25: u64 = extent y, 0
          %26: u64 = extent y, 1
          %27: i64 = stride y, 0
          %28: i64 = stride y, 1
          store y[%0, %1] within [%25, %26] by [%27, %28] from %6, %24
        }
    "#]]
    .assert_eq(&passes::lower(&softmax(8, "y")).unwrap().to_string());
}

#[test]
fn variance_counts_only_data() {
    let kernel = parse(
        "kernel variance param x: tensor<f32, 1> param y: mut tensor<f32, 1> {
          %x: f32[4] = load x[0]
          %n = extent x, 0
          %n: f32 = cast %n
          %sum = reduce_sum %x, 0
          %mean = div %sum, %n
          %d = sub %x, %mean
          %squares = mul %d, %d
          %sum = reduce_sum %squares, 0
          %variance = div %sum, %n
          store y[0], %variance
        }",
    );
    let got = agreed(&kernel, [1; 3], &[floats(&[3], &[1.0, 2.0, 3.0]), output(&[1])]);
    assert_eq!(got, [f64::from(2.0_f32 / 3.0)]);
}

/// Attention for one head of each block, whose tensors are `[heads, rows, depth]`.
fn attention(facts: &str) -> Kernel {
    let (queries, keys) = (origin("m", "%i", 4), origin("n", "%step", 4));
    parse(&format!(
        "kernel attention
        param q: tensor<f16, 3> {facts}
        param k: tensor<f16, 3> {facts}
        param v: tensor<f16, 3> {facts}
        param o: mut tensor<f32, 3>
        {{
          %i = block_id 0
          %head = block_id 1
          {queries}
          %q: f16[1, 4, 4] = load q[%head, %m, 0]
          %q: f16[4, 4] = reshape %q
          %lowest: f32[4, 1] = broadcast -inf
          %none: f32[4, 1] = broadcast 0.0
          %zeros: f32[4, 4] = broadcast 0.0
          {}
          %max, %sum, %acc = for %step in 0..%tiles carry %max = %lowest, %sum = %none, %acc = %zeros {{
            {keys}
            %k: f16[1, 4, 4] = load k[%head, %n, 0]
            %k: f16[4, 4] = reshape %k
            %k = permute %k, [1, 0]
            %s = mma %q, %k, %zeros
            %top = reduce_max %s, 1
            %top = max %max, %top
            %p = sub %s, %top
            %p = exp %p
            %alpha = sub %max, %top
            %alpha = exp %alpha
            %sum = mul %sum, %alpha
            %new = reduce_sum %p, 1
            %sum = add %sum, %new
            %v: f16[1, 4, 4] = load v[%head, %n, 0]
            %v: f16[4, 4] = reshape %v
            %p: f16[4, 4] = cast %p
            %acc = mul %acc, %alpha
            %acc = mma %p, %v, %acc
            yield %top, %sum, %acc
          }}
          %o = div %acc, %sum
          %o: f32[1, 4, 4] = reshape %o
          store o[%head, %m, 0], %o
        }}",
        tiles("k, 1", 4)
    ))
}

#[test]
fn attention_with_ragged_keys_and_low_scores() {
    for [rows, keys, depth] in [[5, 1, 3], [4, 6, 4], [2, 8, 2], [3, 9, 3]] {
        // Every score is near -20, so a padded key's score of 0 would swamp them.
        let q = tensor(Dtype::F16, &[2, rows, depth], |at| 2.0 + pattern(at) / 32.0);
        let k =
            tensor(Dtype::F16, &[2, keys, depth], |at| (pattern(at) / 8.0 - 10.0) / depth as f64);
        let v = tensor(Dtype::F16, &[2, keys, depth], pattern);
        let [qs, ks, vs] = [&q, &k, &v].map(elements);
        let (width, head) = (depth as usize, (keys * depth) as usize);
        let mut expected = Vec::new();
        for (row, query) in qs.chunks(width).enumerate() {
            let [ks, vs] =
                [&ks, &vs].map(|all| all[row / rows as usize * head..][..head].chunks(width));
            let scores: Vec<f64> =
                ks.map(|key| key.iter().zip(query).map(|(x, y)| x * y).sum()).collect();
            let weights = softmax_of(&scores);
            expected.extend(
                (0..width).map(|d| vs.clone().zip(&weights).map(|(v, p)| v[d] * p).sum::<f64>()),
            );
        }
        let got =
            agreed(&attention(""), [rows.div_ceil(4), 2, 1], &[q, k, v, output(&[2, rows, depth])]);
        // Each weight is rounded to f16, and no value is over 3.
        assert_close(&got, &expected, 3.0 / 2048.0);
    }
}

#[test]
fn attention_loads_reach_their_mmas() {
    let ops = |facts, paired: bool| {
        let mut kernel = attention(facts);
        for [earlier, (tensor, axis)] in paired_axes(&kernel).into_iter().filter(|_| paired) {
            kernel.facts.tensors[tensor.index()].equal_extents[axis] = Some(earlier);
        }
        tile_ops_in_loops(&passes::lower(&kernel).unwrap()).concat()
    };
    expect!["lanes_below reshape broadcast load permute mma select reduce_max select max broadcast sub exp sub exp mul select reduce_sum select add broadcast mul lanes_below reshape broadcast select select cast load mma"].assert_eq(&ops("", false));
    expect!["lanes_below reshape broadcast load permute mma select reduce_max max broadcast sub exp sub exp mul select reduce_sum add broadcast mul cast load mma"].assert_eq(&ops("", true));
    expect!["load permute mma reduce_max max broadcast sub exp sub exp mul reduce_sum add cast broadcast mul load mma"].assert_eq(&ops("extents [_, _ by 4, 4]", true));
}

#[test]
fn axes_that_are_walked_in_step_are_paired() {
    let kernel = matmul([4, 4, 4], "");
    let name = |(tensor, axis): TensorAxis| format!("{}{axis}", kernel[tensor].name);
    let pairs: Vec<_> =
        paired_axes(&kernel).into_iter().map(|pair| pair.map(name).join("=")).collect();
    assert_eq!(pairs, ["a0=c0", "a1=b0", "b1=c1"]);
}

#[test]
fn a_complex_product_and_a_dequantised_one_mask_no_more_than_they_must() {
    let kernel = |operands: &str| {
        let source = format!(
            "kernel k param a: tensor<f16, 2> param b: tensor<u8, 2> like [a 1, _]
            param c: mut tensor<f32, 2> like [a 0, b 1] {{
              %zeros: f32[4, 4] = broadcast 0.0\n %n = extent a, 1
              %c = for %k in 0..%n carry %acc = %zeros {{
                %a: f16[4, 4] = load a[0, %k]\n {operands}\n %acc = mma %a, %b, %acc\n yield %acc
              }}
              store c[0, 0], %c
            }}"
        );
        tile_ops_in_loops(&passes::lower(&parse(&source)).unwrap()).concat()
    };
    expect!["load bitcast xor bitcast load mma"]
        .assert_eq(&kernel("%b: f16[4, 4] = load a[%k, 0]\n %a = neg %a"));
    expect!["load load shr cast cast sub cast lanes_below reshape broadcast select mma"].assert_eq(&kernel(
        "%b: u8[4, 4] = load b[%k, 0]\n %b = shr %b, 4\n %b: f16[4, 4] = cast %b\n %b = sub %b, 8.0",
    ));
}

#[test]
fn ten_thousand_ops_lower() {
    let step = "%y = mul %x, 3\n %x = add %y, %x\n %s = reduce_sum %x, 0\n %x = xor %x, %s\n";
    let kernel = parse(&format!(
        "kernel long param x: mut tensor<i32, 1> {{ %x: i32[4] = load x[0] {} store x[0], %x }}",
        step.repeat(2000)
    ));
    let lowered = passes::lower(&kernel).unwrap();
    assert!(lowered.ops(Kernel::BODY).count() > 10_000);
}

#[test]
fn ten_thousand_ops_with_regions_and_effects_lower() {
    let step = "%x = scan 0 (%a, %b) = %x from 0 { %c = add %a, %b\n yield %c }
        %x = map %v = %x {
          %v = loop carry %v = %v { %again = gt %v, 9\n %v = shr %v, 1\n yield %again, %v }
          %old = atomic_add acquire x, true, 0, %v\n yield %old
        }\n";
    let kernel = parse(&format!(
        "kernel long param x: mut tensor<i32, 1> {{ %x: i32[4] = load x[0] {} store x[0], %x }}",
        step.repeat(850)
    ));
    let lowered = passes::lower(&kernel).unwrap();
    assert_eq!(lowered.ops(Kernel::BODY).filter(|op| op.kind.is_loop()).count(), 850);
}
