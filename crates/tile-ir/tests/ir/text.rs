//! The text form round-trips, and bad text gives an error with its place.

use expect_test::expect;
use tile_ir::{Builder, Dtype, Kernel, OpKind, Param, ParamKind, Scalar, text};

use crate::harness::parse;

/// Every kind of line, as the printer writes it.
const EVERYTHING: &str = r#"kernel "a \"name\"\n// {é\u{200b}"
param x: tensor<f16, 2> align 16 extents [0..=4096 by 16, _] strides [_ by 8, 1]
param "out.0": mut tensor<f32, 0>
param x: i8
param cells: mut tensor<i8, 2> like [x 1, _]
grid [1..=65535, 1, _]
blocks 1..=100
source "src/a.rs" 3 "fn a() {\n    b()\n}"
source "src/b.rs" 1 ""
{
  %0: u64 = block_id 0 @ 1:2:3..2:9 @ 0:4:5..4:8
  %1: u64 = num_blocks 2
  %2: u64 = extent x, 1
  %3: i64 = stride x, 0
  %4: i8 = argument 2
  %5: f16[2, 2] = load x[%0, %1] within [%2, %2] by [%3, %3] from %3
  %6: f16[2, 2] = permute %5, [1, 0]
  %7: f32 = constant -0.0
  %8: f32[2, 2] = broadcast %7
  %9: f32[2, 2], %10: i8 = for %11: u64 in %0..%1 carry %12: f32[2, 2] = %8, %13: i8 = %4 {
    %14: f32[2, 2] = mma %5, %6, %12
    yield %14, %13
  } @ 0:3:1..5:2
  %15: u64[2] = iota
  %16: bool[2] = lanes_below %2
  %17: f32[2, 2] = map %18: f32 = %9, %19: bool = %16 {
    %20: f32 = if %19 {
      %21: f32 = mul_add %18, %18, %7
      yield %21
    } else {
      %22: f32 = exp %18
      yield %22
    }
    yield %20
  }
  %23: bool[2, 2] = valid %17
  %24: f32[2, 2] = fill %17, %7
  %25: f32[2, 2] = select %23, %24, %7
  %26: f32[1, 2] = reduce_max %25, 0
  %27: i32[1, 2] = bitcast %26
  %28: i32[2] = reshape %27
  %29: bool = cast %4
  %30: i8 = loop carry %31: i8 = %4 {
    %32: i8 = atomic_compare_exchange acq_rel cells, %29, %3, %31, %4
    yield %29, %32
  }
  loop {
    scatter cells, %16, %3, %30
    exit
    yield %29
  }
  %33: f16[2] = gather x, %16, %3
  %34: f16[3] = slice %33, 0, -1, 3 reversed
  %35: e5m2[3] = table [1.5, 0x7c, 0x7f]
  %36: e5m2[2] = take %35, %15
  %37: u64[2], %38: bool[2] = scan 0 reversed (%39: u64, %40: u64) = %15 from %0, (%41: bool, %42: bool) = %16 from %29 {
    yield %39, %42
  }
  %43: u64[1] = fold 0 (%44: u64, %45: u64) = %37 from %0 {
    yield %45
  }
  %46: bool[2], %47: u64[2] = sort 0, %38, %37
  %48: u32[5] = histogram %47
  %49: f32[2, 2] = mma_tf32 %8, %8, %8
  if %29 {
    store "out.0"[] within [] by [] from %3, %7
  }
}
"#;

#[test]
fn everything_round_trips() {
    let kernel = parse(EVERYTHING);
    assert_eq!(kernel.name, "a \"name\"\n// {é\u{200b}");
    assert_eq!(format!("{kernel:#}"), EVERYTHING);
    let plain = kernel.to_string();
    assert!(!plain.contains('@') && !plain.contains("source"));
    assert_eq!(parse(&plain).facts, kernel.facts);
}

#[test]
fn constants_keep_every_bit() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut builder = Builder::new("");
    builder.param(Param { name: "0".into(), dtype: Dtype::Bool, kind: ParamKind::Scalar });
    for &dtype in Dtype::ALL {
        let sign = 1 << (dtype.bits() - 1);
        for bits in
            [0, 1, sign, sign - 1, u64::MAX].into_iter().chain((0..300).map(|_| rng.u64(..)))
        {
            builder.constant(Scalar::from_bits(dtype, bits));
        }
    }
    let kinds =
        |kernel: &Kernel| kernel.ops(Kernel::BODY).map(|op| op.kind).collect::<Vec<OpKind>>();
    let kernel = builder.finish();
    assert_eq!(kinds(&parse(&kernel.to_string())), kinds(&kernel));
}

#[test]
fn errors_name_their_line_and_column() {
    let bodies = [
        "%a = frobnicate 1",
        "%a = add %b, 1",
        "if true { %a = neg 1_i8 } %b = neg %a",
        "%a: f32 = add 1_u8, 1",
        "%a = add 1_u8, 256",
        "%a = add 1_u8, 1_i8",
        "%a = iota",
        "%a: u64[0] = iota",
        "%a, %b = block_id 0",
        "%a = argument missing",
        "%a = block_id 0 @ 0:1:1..1:2",
        "%a = argument \"open",
        &"if true {".repeat(10_000),
    ];
    let error = |body: &&str| {
        format!("{}\n", text::parse(&format!("kernel k {{ // é\n{body} }}")).unwrap_err())
    };
    expect![[r#"
        2:6: there is no op `frobnicate`
        2:10: expected a value that is in scope, found `%b`
        2:36: expected a value that is in scope, found `%a`
        2:1: `%a` is u8, not f32
        2:16: expected a value of type u8, found `256`
        2:6: `add` cannot mix u8 and i8
        2:6: `iota` needs the type of its result
        2:8: a tile cannot be empty, but its shape is [0]
        2:10: `block_id` needs a name for each result: 1, not 2
        2:15: no such parameter
        2:19: expected the number of a source, found `0`
        2:15: this string has no end
        2:585: expected at most 64 nested regions, found `{`
    "#]]
    .assert_eq(&bodies.iter().map(error).collect::<String>());
}

#[test]
fn damaged_text_is_read_or_refused() {
    let (mut rng, original) = (fastrand::Rng::with_seed(2), EVERYTHING.chars().collect::<Vec<_>>());
    for _ in 0..1500 {
        let mut damaged = original.clone();
        let at = rng.usize(..damaged.len());
        match rng.u8(..3) {
            0 => damaged.truncate(at),
            1 => damaged[at] = original[rng.usize(..original.len())],
            _ => drop(damaged.drain(at..original.len().min(at + rng.usize(..12)))),
        }
        match text::parse(&String::from_iter(damaged)) {
            Ok(kernel) => tile_ir::verify(&kernel, tile_ir::Stage::Traced).unwrap(),
            Err(error) => assert!(error.position.line as usize <= EVERYTHING.lines().count() + 2),
        }
    }
}
