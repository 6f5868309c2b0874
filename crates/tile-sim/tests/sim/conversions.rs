//! `cvt`, at its edges and against Rust's own casts.

use crate::harness::{Kernel, check_results, kernel};

#[test]
fn integers_extend_truncate_and_saturate() {
    check_results(
        "cvt.s64.s32 %d0, -2 => ffffffff_fffffffe
        cvt.u64.s16 %d0, -2 => ffffffff_fffffffe
        cvt.s64.u32 %d0, -2 => fffffffe
        mov.b32 %r1, 0x180; cvt.s32.s8 %r0, %r1 => ffffff80
        cvt.s8.u32 %h0, 0x180 => ff80
        cvt.u8.u32 %h0, 0x180 => 80
        cvt.sat.s8.s32 %h0, -200 => ff80
        cvt.sat.u16.s32 %h0, -1 => 0
        cvt.sat.s64.u64 %d0, -1 => 7fffffff_ffffffff",
    );
}

#[test]
fn floats_round_and_clamp_to_integers() {
    check_results(
        "cvt.rni.s32.f32 %r0, 2.5 => 2
        cvt.rni.s32.f32 %r0, 3.5 => 4
        cvt.rzi.s32.f32 %r0, -2.5 => fffffffe
        cvt.rmi.s32.f32 %r0, -2.5 => fffffffd
        cvt.rpi.u32.f64 %r0, 2.25 => 3
        cvt.rzi.u32.f32 %r0, -7.0 => 0
        cvt.rzi.u8.f32 %h0, 300.0 => ff
        cvt.rzi.s8.f32 %r0, -300.0 => ffffff80
        cvt.rzi.u64.f32 %d0, 0f7f800000 => ffffffff_ffffffff
        cvt.rpi.s32.f32 %r0, 0f00000001 => 1
        cvt.rpi.ftz.s32.f32 %r0, 0f00000001 => 0
        cvt.rni.f32.f32 %r0, -0.5 => 80000000
        cvt.rmi.f64.f64 %d0, -0.5 => bff00000_00000000",
    );
}

#[test]
fn nan_becomes_zero_unless_either_type_has_64_bits() {
    check_results(
        "cvt.rzi.s32.f32 %r0, 0f7fc00000 => 0
        mov.b16 %h1, 0x7e00; cvt.rzi.u16.f16 %h0, %h1 => 0
        cvt.rzi.s64.f32 %d0, 0f7fc00000 => 80000000_00000000
        cvt.rzi.u64.f32 %d0, 0f7fc00000 => 80000000_00000000
        cvt.rzi.s32.f64 %r0, 0d7ff8000000000000 => 80000000
        cvt.rzi.u16.f64 %h0, 0d7ff8000000000000 => 8000",
    );
}

/// The first three lie just above a tie, which rounding through f32 or f64 would lose.
#[test]
fn narrowing_rounds_once() {
    check_results(
        "cvt.rn.f16.f64 %h0, 0d3ff0020000000001 => 3c01
        cvt.rn.bf16.u32 %h0, 0x40400001 => 4e81
        cvt.rn.f32.u64 %r0, 0x4000004000000001 => 5e800001
        cvt.rn.f16.f64 %h0, 0d3ff0020000000000 => 3c00
        cvt.rn.f16.f32 %h0, 65519.0 => 7bff
        cvt.rn.f16.f32 %h0, 65520.0 => 7c00
        cvt.rz.f16.f32 %h0, 0f7f000000 => 7bff
        cvt.rm.f16.f32 %h0, 0fff000000 => fc00
        cvt.rp.f16.f32 %h0, 0fff000000 => fbff
        cvt.rn.f16.f32 %h0, 0f33000000 => 0
        cvt.rn.f16.f32 %h0, 0f33000001 => 1
        cvt.rp.f16.f64 %h0, 0d0000000000000001 => 1
        cvt.rn.f16.f32 %h0, 0fffc00000 => 7fff
        cvt.rz.f32.s32 %r0, 0x7fffffff => 4effffff
        cvt.rn.f64.s64 %d0, 0x8000000000000000 => c3e00000_00000000
        cvt.sat.f32.f32 %r0, 0f7fc00000 => 0
        cvt.rn.sat.f16.f32 %h0, 2.0 => 3c00
        cvt.rn.f16x2.f32 %r0, 1.0, -2.0 => 3c00c000
        cvt.rn.bf16x2.f32 %r0, 1.0, -2.0 => 3f80c000
        cvt.rna.tf32.f32 %r0, 0f3f801000 => 3f802000
        mov.b16 %h1, 0x8001; cvt.f32.f16 %r0, %h1 => b3800000
        mov.b16 %h1, 0x0001; cvt.f32.bf16 %r0, %h1 => 10000",
    );
}

/// Runs `code` from `%d1` to `%d0` on random bits, many of them ties, against `expected`.
fn check_random(code: &str, expected: impl Fn(u64) -> Option<u64>) {
    let mut rng = fastrand::Rng::with_seed(1);
    let body = format!(
        "mad.wide.u32 %d2, %t, 8, %in; ld.global.u64 %d1, [%d2]; {code};
        mad.wide.u32 %d2, %t, 8, %out; st.global.u64 [%d2], %d0;"
    );
    for _ in 0..16 {
        let values: Vec<u64> = (0..1024).map(|_| rng.u64(..) << rng.u32(..32)).collect();
        let input = bytemuck::cast_slice(&values).to_vec();
        let results = Kernel { input, ..kernel(1024, &body) }.run().output::<u64>(1024);
        for (value, got) in values.into_iter().zip(results) {
            assert_eq!(got, expected(value).unwrap_or(got), "{code} of {value:#x}");
        }
    }
}

#[test]
fn rounding_agrees_with_rust() {
    let single = |bits: u64| Some(f32::from_bits(bits as u32)).filter(|value| !value.is_nan());
    let double = |bits: u64| Some(f64::from_bits(bits)).filter(|value| !value.is_nan());
    check_random("cvt.rn.f32.s64 %d0, %d1", |x| Some((x as i64 as f32).to_bits().into()));
    check_random("cvt.rn.f64.u64 %d0, %d1", |x| Some((x as f64).to_bits()));
    check_random("cvt.rn.f32.f64 %d0, %d1", |x| Some((double(x)? as f32).to_bits().into()));
    check_random("cvt.f64.f32 %d0, %d1", |x| Some(f64::from(single(x)?).to_bits()));
    check_random("cvt.rzi.s64.f64 %d0, %d1", |x| Some(double(x)? as i64 as u64));
    check_random("cvt.rn.f16.f32 %d0, %d1", |x| {
        Some(half::f16::from_f32(single(x)?).to_bits().into())
    });
    check_random("cvt.u32.u64 %r0, %d1; cvt.rn.bf16.f32 %h0, %r0; cvt.u64.u16 %d0, %h0", |x| {
        Some(half::bf16::from_f32(single(x)?).to_bits().into())
    });
}
