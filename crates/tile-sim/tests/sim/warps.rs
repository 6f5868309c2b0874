//! Control flow, shuffles and matrix instructions. Fragment layouts are spelt out element by
//! element, as the PTX manual gives them.

use half::{bf16, f16};

use crate::harness::{Kernel, kernel};

#[test]
fn lanes_leave_a_loop_one_by_one_and_reconverge() {
    let body = "mov.u32 %r0, 0; mov.u32 %r1, 0;
        again: setp.ge.u32 %p0, %r1, %t;
        @%p0 bra done;
        add.u32 %r1, %r1, 1;
        add.u32 %r0, %r0, %r1;
        bra again;
        done: shfl.sync.bfly.b32 %r0, %r0, 1, 31, -1;
        st.global.u32 [%out4], %r0;";
    kernel(40, body).assert_gives(|thread| (0..=thread ^ 1).sum());
}

#[test]
fn lanes_reconverge_from_code_placed_later() {
    let body = "mov.u32 %r0, 1;
        setp.lt.u32 %p0, %t, 7;
        @%p0 bra cold;
        back: bar.sync 0;
        { bra back; mov.u32 %r0, 9; back: st.global.u32 [%out4], %r0; }
        ret;
        cold: mov.u32 %r0, 2;
        bra back;";
    kernel(64, body).assert_gives(|thread| if thread < 7 { 2 } else { 1 });
}

#[test]
fn shuffles_clamp_to_their_segment() {
    type Source = fn(u32) -> Option<u32>;
    let cases: [(&str, &str, Source); 6] = [
        ("up", "3, 0", |lane| lane.checked_sub(3)),
        ("up", "1, 0x1800", |lane| (lane % 8 != 0).then(|| lane - 1)),
        ("down", "3, 31", |lane| (lane < 29).then_some(lane + 3)),
        ("down", "1, 0x181f", |lane| (lane % 8 != 7).then_some(lane + 1)),
        ("bfly", "5, 31", |lane| Some(lane ^ 5)),
        ("idx", "34, 0x181f", |lane| Some(lane / 8 * 8 + 2)),
    ];
    for (mode, operands, source) in cases {
        let body = format!(
            "shfl.sync.{mode}.b32 %r0|%p0, %t, {operands}, -1;
            @!%p0 add.u32 %r0, %r0, 100;
            st.global.u32 [%out4], %r0;"
        );
        kernel(32, &body).assert_gives(|lane| source(lane).unwrap_or(lane + 100));
    }
}

#[test]
fn ldmatrix_deals_out_rows_or_columns() {
    for (count, results) in [(1, "%r0"), (2, "%r1, %r0"), (4, "%r3, %r2, %r1, %r0")] {
        for trans in ["", ".trans"] {
            // Element `n` of shared memory is `n`. Lanes that address no row have no address.
            let body = format!(
                "mad.lo.u32 %r4, %t, 16, %s;
                mad.wide.u32 %d0, %t, 16, %in;
                cp.async.cg.shared.global [%r4], [%d0], 16;
                cp.async.wait_all;
                bar.warp.sync -1;
                setp.lt.u32 %p0, %t, {};
                @%p0 mov.u32 %r5, %r4;
                ldmatrix.sync.aligned.m8n8.x{count}{trans}.shared.b16 {{{results}}}, [%r5];
                st.global.u32 [%out4], %r0;",
                8 * count
            );
            let input = (0..128).map(|word| (2 * word) | (2 * word + 1) << 16).collect();
            let (down, across) = if trans.is_empty() { (8, 1) } else { (1, 8) };
            Kernel { input, ..kernel(32, &body) }.assert_gives(|lane| {
                let first = 64 * (count - 1) + lane / 4 * down + lane % 4 * 2 * across;
                first | (first + across) << 16
            });
        }
    }
}

fn encode(ty: &str, value: i32) -> Vec<u8> {
    match ty {
        "f16" => f16::from_f32(value as f32).to_le_bytes().into(),
        "bf16" => bf16::from_f32(value as f32).to_le_bytes().into(),
        // The low 13 bits must not count.
        "tf32" => ((value as f32).to_bits() | 0x1fff).to_le_bytes().into(),
        "f32" => (value as f32).to_le_bytes().into(),
        "s32" => value.to_le_bytes().into(),
        _ => vec![value as u8],
    }
}

/// Where element `i` of a thread lies, from its `group` of four and its place in the group.
type Layout = fn(usize, usize, usize) -> (usize, usize);

fn check_mma(k: usize, [a_type, b_type, c_type]: [&str; 3], a_layout: Layout, b_layout: Layout) {
    let c_layout: Layout = |group, place, i| (group + 8 * (i / 2), 2 * place + i % 2);
    let mut rng = fastrand::Rng::with_seed(k as u64);
    let [a, b, c] = [a_type, b_type, c_type].map(|ty| -> [[i32; 32]; 32] {
        let range = if ty == "u8" { 0..256 } else { -128..128 };
        std::array::from_fn(|_| std::array::from_fn(|_| rng.i32(range.clone())))
    });
    let fragment = |matrix: &[[i32; 32]; 32], ty, layout: Layout, count, lane: usize| {
        let places = (0..count).map(|i| layout(lane / 4, lane % 4, i));
        let mut bytes: Vec<_> =
            places.flat_map(|(row, column)| encode(ty, matrix[row][column])).collect();
        bytes.resize(16, 0);
        bytemuck::pod_collect_to_vec::<u8, u32>(&bytes)
    };
    let input = (0..32).flat_map(|lane| {
        let a = fragment(&a, a_type, a_layout, k / 2, lane);
        let b = fragment(&b, b_type, b_layout, k / 4, lane);
        [a, b, fragment(&c, c_type, c_layout, 4, lane)].concat()
    });
    let short = k * encode(a_type, 0).len() == 16;
    let operands = if short { "{%r0, %r1}, {%r4}" } else { "{%r0, %r1, %r2, %r3}, {%r4, %r5}" };
    let sums = "{%r8, %r9, %r10, %r11}";
    let body = format!(
        "mad.wide.u32 %d0, %t, 48, %in;
        ld.global.v4.b32 {{%r0, %r1, %r2, %r3}}, [%d0];
        ld.global.v2.b32 {{%r4, %r5}}, [%d0+16];
        ld.global.v4.b32 {sums}, [%d0+32];
        mma.sync.aligned.m16n8k{k}.row.col.{c_type}.{a_type}.{b_type}.{c_type} {sums}, {operands}, {sums};
        mad.wide.u32 %d0, %t, 16, %out;
        st.global.v4.b32 [%d0], {sums};"
    );
    let mut d = c;
    for (row, column) in (0..16).flat_map(|row| (0..8).map(move |column| (row, column))) {
        d[row][column] += (0..k).map(|i| a[row][i] * b[i][column]).sum::<i32>();
    }
    let expected: Vec<_> =
        (0..32).flat_map(|lane| fragment(&d, c_type, c_layout, 4, lane)).collect();
    let got = Kernel { input: input.collect(), ..kernel(32, &body) }.run().output::<u32>(128);
    assert_eq!(got, expected, "k{k} {a_type} {b_type}");
}

#[test]
fn mma_multiplies_every_form() {
    for (k, ty) in [(16, "f16"), (16, "bf16"), (8, "f16"), (8, "bf16")] {
        let a: Layout =
            |group, place, i| (group + 8 * (i / 2 % 2), 2 * place + i % 2 + 8 * (i / 4));
        check_mma(k, [ty, ty, "f32"], a, |group, place, i| {
            (2 * place + i % 2 + 8 * (i / 2), group)
        });
    }
    let a: Layout = |group, place, i| (group + 8 * (i % 2), place + 4 * (i / 2));
    check_mma(8, ["tf32", "tf32", "f32"], a, |group, place, i| (place + 4 * i, group));
    for (k, a_type, b_type) in
        [(32, "s8", "s8"), (32, "u8", "u8"), (32, "s8", "u8"), (16, "u8", "s8")]
    {
        let a: Layout =
            |group, place, i| (group + 8 * (i / 4 % 2), 4 * place + i % 4 + 16 * (i / 8));
        let b: Layout = |group, place, i| (4 * place + i % 4 + 16 * (i / 4), group);
        check_mma(k, [a_type, b_type, "s32"], a, b);
    }
}

#[test]
fn integer_mma_saturates_only_when_asked() {
    for (modifier, expected) in [("", 0x8000_001f), (".satfinite", 0x7fff_ffff)] {
        let body = format!(
            "mov.b32 %r4, 0x01010101; mov.b32 %r5, 0x7fffffff;
            mma.sync.aligned.m16n8k32.row.col{modifier}.s32.s8.s8.s32 {{%r0, %r1, %r2, %r3}},
                {{%r4, %r4, %r4, %r4}}, {{%r4, %r4}}, {{%r5, %r5, %r5, %r5}};
            st.global.u32 [%out4], %r3;"
        );
        kernel(32, &body).assert_gives(|_| expected);
    }
}
