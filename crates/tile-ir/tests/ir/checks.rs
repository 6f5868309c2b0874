//! The verifier, the type rules, and how their errors are drawn.

use expect_test::expect;
use tile_ir::{
    BinaryOp, Builder, Dtype, Location, Mistake, OpKind, Position, Scalar, Shape, Source, Span,
    Stage, Value, passes, text, verify,
};

use crate::harness::parse;

fn kernel_text(body: &str) -> String {
    format!(
        "kernel k param x: tensor<f32, 1> {{ %v: f32[4] = broadcast 1.0\n %m: f32[2, 3] = broadcast 1.0\n {body} }}"
    )
}

#[test]
fn each_stage_refuses_what_it_has_removed() {
    for (body, last, rule) in [
        ("%a = add %v, 1.0", Stage::Traced, "`add` broadcasts an operand"),
        ("%a: f32[2, 4] = broadcast %v", Stage::Traced, "`broadcast` adds axes"),
        ("%a = map %p = %v { yield %p }", Stage::Traced, "`map` is left after scalar elimination"),
        ("%a = valid %v", Stage::Tiled, "`valid` is left after the padding pass"),
        ("%a = neg 1.0_f16", Stage::Tiled, "`neg` computes with a narrow float"),
    ] {
        let kernel = parse(&kernel_text(body));
        for stage in [Stage::Traced, Stage::Tiled, Stage::Lowered] {
            let message =
                verify(&kernel, stage).err().map(|error| error.items()[0].message.clone());
            assert_eq!(message.as_deref(), (stage > last).then_some(rule));
        }
    }
}

#[test]
fn a_value_may_not_leave_its_region() {
    let mut builder = Builder::new("leak");
    builder.open_region(&[]);
    let inner = builder.index(1);
    builder.close_region(&[]);
    builder.binary(BinaryOp::Add, inner, inner);
    let error = passes::lower(&builder.finish()).unwrap_err();
    assert_eq!(error.items()[0].message, "a value is used outside the loop or branch that made it");
}

#[test]
fn ill_typed_ops_say_why() {
    let bodies = [
        "%a = add %v, %m",
        "%a = add %v, 1_i32",
        "%a = shl %v, %v",
        "%a: f32[3] = broadcast %v",
        "%a: f32[5] = reshape %m",
        "%a = permute %v, [1, 0]",
        "%a = reduce_sum %m, 2",
        "%a = block_id 3",
        "%a = mma %v, %v, %v",
        "%t = permute %m, [1, 0]\n %a = mma %m, %t, %m",
        "%a: f32[2, 2] = load x[0]",
        "store x[0], %v",
        "%c = lt %v, %v\n if %c { }",
        "%a = if true { yield %v } else { yield %m }",
        "for %k in 0.0_f32..1.0 { }",
        "%a = for %k in 0..1 carry %p = %v { yield %m }",
        "%a = map %p = %v { yield %v }",
    ];
    let error = |body: &&str| text::parse(&kernel_text(body)).unwrap_err().message + "\n";
    expect![[r#"
        shapes [4] and [2, 3] do not match
        `add` cannot mix f32 and i32
        `shl` is not defined for f32
        cannot broadcast shape [4] to [3]
        cannot reshape [2, 3] to [5]
        cannot reorder 2 axes of a tile of shape [4]
        a tile of shape [2, 3] has no axis 2
        the grid has no axis 3
        `mma` multiplies matrices, but has shapes [4] and [4]
        this `mma` gives shape [2, 2], but its accumulator has shape [2, 3]
        `x` has rank 1, but this tile has shape [2, 2]
        `store` needs a writable tensor of the value's type
        `if` needs one `bool`, but this condition is bool[4]
        `if` has arms that yield different types
        `for` needs two integers of one type, but this range is f32..f32
        `for` changes the type of a carried value
        `map` needs a scalar for each lane, but gets f32[4]
    "#]]
    .assert_eq(&bodies.iter().map(error).collect::<String>());
}

#[test]
fn a_map_refuses_memory_and_tiles_past_the_limits() {
    let kernel = parse(&kernel_text(
        "%a = map %p = %v { %at: u64 = cast %p\n %l: f32[1] = load x[%at]\n yield %p }
        %b = map %p = %v { %all: f32[8388608] = broadcast %p\n yield %p }",
    ));
    let error = passes::lower(&kernel).unwrap_err();
    assert_eq!(
        error.items().iter().map(|item| item.kind).collect::<Vec<_>>(),
        [Mistake::Misplaced, Mistake::Limit]
    );
    expect![[r#"
        error: a `load` whose place differs from lane to lane cannot be used inside `map`
         |
         = help: read one element for each lane with `gather`

        error: a tile has at most 16777216 elements, but its shape is [4, 8388608]
         |
         = help: use a smaller tile, and more blocks or a loop"#]]
    .assert_eq(&error.to_string());
}

/// Makes new ops stand at `needle` in `source`.
fn point_at(builder: &mut Builder, source: &Source, needle: &str, caller: Span) -> Span {
    let found = |(row, line): (usize, &str)| {
        Some((row as u32, line[..line.find(needle)?].chars().count() as u32))
    };
    let (row, column) = source.text.lines().enumerate().find_map(found).unwrap();
    let start = Position { line: source.first_line + row, column: column + 1 };
    let end = Position { column: start.column + needle.len() as u32, ..start };
    let source = builder.sources_mut().add_source(source);
    builder.span = builder.sources_mut().span(Location { source, start, end, caller });
    builder.span
}

fn zeros(builder: &mut Builder, extents: &[usize]) -> Value {
    let zero = builder.constant(Scalar::from_bits(Dtype::F32, 0));
    builder.broadcast(zero, Shape::new(extents).unwrap())
}

#[test]
fn a_shape_error_is_drawn_through_the_helper_that_has_it() {
    let source = |file: &'static str, text: &'static str| Source {
        file: file.into(),
        first_line: 9,
        text: text.into(),
    };
    let kernel =
        source("src/main.rs", "let é = zeros([16, 8]);\nlet b = zeros([4, 16]);\nproduct(é, b);");
    let helper = source("src/helpers.rs", "fn product(a: T, b: T) -> T {\n    mma(a, b, acc)\n}");
    let mut builder = Builder::new("k");
    let acc = zeros(&mut builder, &[16, 16]);
    point_at(&mut builder, &kernel, "zeros([16, 8])", Span::UNKNOWN);
    let a = zeros(&mut builder, &[16, 8]);
    point_at(&mut builder, &kernel, "zeros([4, 16])", Span::UNKNOWN);
    let b = zeros(&mut builder, &[4, 16]);
    let call = point_at(&mut builder, &kernel, "product", Span::UNKNOWN);
    point_at(&mut builder, &helper, "mma(a, b, acc)", call);
    let mistake =
        *builder.try_op(OpKind::Mma(tile_ir::Precision::Full), &[a, b, acc], &[]).unwrap_err();
    assert_eq!(mistake.kind, Mistake::Shape);
    expect![[r#"
        error: `mma` cannot multiply shapes [16, 8] and [4, 16]
          --> src/helpers.rs:10:5
           |
        10 |     mma(a, b, acc)
           |     ^^^^^^^^^^^^^^ the first has 8 columns, but the second has 4 rows
           |
          ::: src/main.rs:9:9
           |
         9 | let é = zeros([16, 8]);
           |         -------------- this has shape [16, 8]
        10 | let b = zeros([4, 16]);
           |         -------------- this has shape [4, 16]
        11 | product(é, b);
           | ------- in this call
           |
           = help: the shapes must be [M, K] and [K, N]"#]]
    .assert_eq(&builder.kernel().report([mistake]).to_string());
}

#[test]
fn lowered_ops_keep_their_spans() {
    let kernel = parse(
        r#"kernel k param x: tensor<f16, 1> param y: mut tensor<f16, 1> source "a.rs" 1 "" {
          %x: f16[4] = load x[0] @ 0:1:1..1:2
          %max = reduce_max %x, 0 @ 0:2:1..2:2
          store y[0], %max @ 0:3:1..3:2
        }"#,
    );
    let lowered = passes::lower(&kernel).unwrap();
    let line =
        |op: &tile_ir::Op| Some((op.kind.name(), lowered.sources().location(op.span)?.start.line));
    let lines: Vec<_> = lowered.ops(tile_ir::Kernel::BODY).filter_map(line).collect();
    for expected in [
        ("load", 1),
        ("lanes_below", 2),
        ("cast", 2),
        ("select", 2),
        ("reduce_max", 2),
        ("store", 3),
    ] {
        assert!(lines.contains(&expected), "{lines:?}");
    }
}
