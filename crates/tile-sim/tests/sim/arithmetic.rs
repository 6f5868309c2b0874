//! Lanewise instructions at their edges. Results are in hexadecimal.

use crate::harness::{check_results, kernel};

#[test]
fn integers_wrap_at_their_width() {
    check_results(
        "add.s16 %h0, 0x7fff, 1 => 8000
        add.u64 %d0, -1, 2 => 1
        sub.u32 %r0, 0, 1 => ffffffff
        abs.s32 %r0, 0x80000000 => 80000000
        abs.s16 %h0, -5 => 5
        neg.s64 %d0, 1 => ffffffff_ffffffff
        min.s16 %h0, -1, 1 => ffff
        min.u16 %h0, -1, 1 => 1
        max.s64 %d0, -1, 1 => 1
        max.u32 %r0, -1, 1 => ffffffff
        mul.lo.s32 %r0, 0x10001, 0x10001 => 20001
        mul.hi.s32 %r0, -1, 2 => ffffffff
        mul.hi.u32 %r0, -1, 2 => 1
        mul.hi.u64 %d0, -1, -1 => ffffffff_fffffffe
        mul.hi.s64 %d0, 0x8000000000000000, 0x8000000000000000 => 40000000_00000000
        mul.wide.s32 %d0, -1, 2 => ffffffff_fffffffe
        mul.wide.u32 %d0, -1, 2 => 1_fffffffe
        mul.wide.s16 %r0, -3, 2 => fffffffa
        mad.lo.u16 %h0, 0x100, 0x100, 7 => 7
        mad.hi.u32 %r0, -1, 2, 5 => 6
        mad.wide.s32 %d0, -1, 4, 0x100000000 => fffffffc
        div.s32 %r0, -7, 2 => fffffffd
        rem.s32 %r0, -7, 2 => ffffffff
        div.u16 %h0, -7, 2 => 7ffc
        rem.u64 %d0, -1, 10 => 5",
    );
}

#[test]
fn shifts_clamp_their_count() {
    check_results(
        "shl.b32 %r0, 1, 31 => 80000000
        shl.b32 %r0, 1, 32 => 0
        shl.b16 %h0, 1, 16 => 0
        shl.b64 %d0, 1, 32 => 1_00000000
        shl.b64 %d0, 1, 0x100 => 0
        shr.u32 %r0, -1, 33 => 0
        shr.b16 %h0, 0x8000, 15 => 1
        shr.s16 %h0, 0x8000, 1 => c000
        shr.s32 %r0, -2, 40 => ffffffff
        shr.s64 %d0, 5, -1 => 0",
    );
}

#[test]
fn bits_and_fields() {
    check_results(
        "not.b16 %h0, 1 => fffe
        xor.b64 %d0, -1, 0xff => ffffffff_ffffff00
        bfe.u32 %r0, 0xabcd, 4, 8 => bc
        bfe.s32 %r0, 0xabcd, 4, 8 => ffffffbc
        bfe.s32 %r0, -1, 4, 0 => 0
        bfe.s32 %r0, 0x80000000, 28, 8 => fffffff8
        bfe.s32 %r0, 0x80000000, 40, 1 => ffffffff
        bfe.u64 %d0, -1, 60, 200 => f
        mov.b32 %r1, 0x104; bfe.u32 %r0, 0xabcd, %r1, %r1 => c
        bfi.b32 %r0, 0xff, 0x1000, 4, 4 => 10f0
        bfi.b32 %r0, 0xff, 1, 28, 8 => f0000001
        bfi.b32 %r0, 0xff, 1, 32, 8 => 1
        bfi.b64 %d0, 5, -1, 0, 64 => 5
        prmt.b32 %r0, 0x33221100, 0x77665544, 0x7531 => 77553311
        prmt.b32 %r0, 0x7f80, 0, 0x9810 => ff7f80
        lop3.b32 %r0, 0xf0, 0xcc, 0xaa, 0x6a => 6a
        lop3.b32 %r0, 0xf0, 0xcc, 0xaa, 0x01 => ffffff01
        popc.b64 %r0, -1 => 40
        clz.b32 %r0, 0 => 20
        clz.b64 %r0, 1 => 3f
        brev.b32 %r0, 1 => 80000000",
    );
}

#[test]
fn moves_pack_and_unpack() {
    check_results(
        "mov.b16 %h1, 1; mov.b16 %h2, 2; mov.b32 %r0, {%h1, %h2} => 20001
        mov.b16 %h1, 1; mov.b16 %h2, 2; mov.b64 %d0, {%h1, %h2, %h2, %h1} => 10002_00020001
        mov.b64 %d1, 0x500000004; mov.b64 {_, %r0}, %d1 => 5
        mov.b32 %r1, 0x50004; mov.b32 {%h0, %h1}, %r1 => 4
        mov.f32 %r0, 0f7fc00001 => 7fc00001
        mov.f32 %r0, -1.5 => bfc00000
        mov.f64 %d0, 0d8000000000000001 => 80000000_00000001
        mov.b32 %r0, 010 => 8
        mov.u64 %d1, smem; cvta.shared.u64 %d2, %d1; cvta.to.shared.u64 %d0, %d2 => 400
        mov.b32 %r0, 1; { .reg .b32 %r0; mov.b32 %r0, 2; } add.u32 %r1, %r0, 0; mov.b32 %r0, %r1 => 1",
    );
}

#[test]
fn narrow_loads_extend_and_narrow_stores_truncate() {
    check_results(
        "st.shared.u32 [%s], 0x8180; ld.shared.s8 %h0, [%s+1] => ff81
        st.shared.u32 [%s], 0x8180; ld.shared.u8 %r0, [%s+1] => 81
        st.shared.u32 [%s], 0x8180; ld.shared.s16 %d0, [smem] => ffffffff_ffff8180
        mov.b32 %r1, 0x1234; st.shared.v2.u8 [%s], {%r1, %r1}; ld.shared.u16 %h0, [%s] => 3434
        add.u64 %d1, %in, 16; ld.global.nc.u64 %d0, [%d1+-8] => 3_00000002",
    );
}

#[test]
fn comparisons_and_predicates() {
    check_results(
        "setp.lt.s32 %p0, -1, 0 => 1
        setp.lt.u32 %p0, -1, 0 => 0
        setp.hs.u16 %p0, 3, 3 => 1
        setp.ne.b64 %p0, 0x100000000, 0 => 1
        setp.eq.f32 %p0, 0f80000000, 0f00000000 => 1
        setp.ne.f32 %p0, 0f7fc00000, 1.0 => 0
        setp.neu.f32 %p0, 0f7fc00000, 1.0 => 1
        setp.ge.f64 %p0, 0d7ff8000000000000, 1.0 => 0
        setp.geu.f64 %p0, 0d7ff8000000000000, 1.0 => 1
        setp.ltu.f32 %p0, 2.0, 1.0 => 0
        setp.nan.f32 %p0, 1.0, 0f7fc00000 => 1
        setp.num.f32 %p0, 1.0, 0f7f800000 => 1
        setp.gt.f32 %p0, 0f00000001, 0.0 => 1
        setp.gt.ftz.f32 %p0, 0f00000001, 0.0 => 0
        mov.pred %p1, -1; not.pred %p0, %p1 => 0
        mov.pred %p1, 1; mov.pred %p2, 0; xor.pred %p0, %p1, %p2 => 1
        mov.pred %p1, 0; selp.b16 %h0, 1, 2, %p1 => 2",
    );
}

#[test]
fn floats_follow_ieee() {
    check_results(
        "add.f32 %r0, 0f4b800000, 1.0 => 4b800000
        sub.rn.f32 %r0, 0f7f800000, 0f7f800000 => 7fffffff
        mul.f32 %r0, 0f00800000, 0.5 => 400000
        mul.ftz.f32 %r0, 0f80800000, 0.5 => 80000000
        fma.rn.f32 %r0, 0f3f800001, 0f3f800001, 0fbf800002 => 28800000
        fma.rn.f16x2 %r0, 0x3c018000, 0x3c013c00, 0xbc028000 => 108000
        fma.rn.bf16x2 %r0, 0x3f814300, 0x3f813f80, 0xbf823f00 => 38804300
        fma.rn.f64 %d0, 0d3ff0000000000001, 0d3ff0000000000001, 0dbff0000000000002 => 39700000_00000000
        div.rn.f32 %r0, 1.0, 3.0 => 3eaaaaab
        div.rn.f64 %d0, -1.0, 0.0 => fff00000_00000000
        sqrt.rn.f32 %r0, 0f80000000 => 80000000
        rcp.rn.f64 %d0, 4.0 => 3fd00000_00000000
        neg.f32 %r0, 0.0 => 80000000
        abs.f64 %d0, 0dfff8000000000001 => 7ff80000_00000001
        copysign.f32 %r0, -1.0, 2.0 => c0000000",
    );
}

#[test]
fn min_and_max_skip_nan_and_order_zeros() {
    check_results(
        "min.f32 %r0, 0f00000000, 0f80000000 => 80000000
        min.f32 %r0, 0f80000000, 0f00000000 => 80000000
        max.f32 %r0, 0f80000000, 0f00000000 => 0
        max.f64 %d0, 0d0000000000000000, 0d8000000000000000 => 0
        min.f32 %r0, 0fffc00000, 1.0 => 3f800000
        max.f32 %r0, 1.0, 0f7fc00000 => 3f800000
        max.f32 %r0, 0f7fc00000, 0f7fc00000 => 7fffffff
        min.NaN.f32 %r0, 1.0, 0f7fc00000 => 7fffffff
        max.NaN.f32 %r0, 0fffc00000, 1.0 => 7fffffff",
    );
}

#[test]
fn approximations_are_exact_or_round_the_wrong_way() {
    check_results(
        "ex2.approx.f32 %r0, 3.0 => 41000000
        ex2.approx.f32 %r0, 0fff800000 => 0
        ex2.approx.f32 %r0, -127.0 => 400000
        ex2.approx.ftz.f32 %r0, -127.0 => 0
        lg2.approx.f32 %r0, 0.0 => ff800000
        rsqrt.approx.f32 %r0, 4.0 => 3f000000
        sqrt.approx.f32 %r0, -1.0 => 7fffffff
        sin.approx.f32 %r0, 0.0 => 0
        cos.approx.f32 %r0, 0.0 => 3f800000
        tanh.approx.f32 %r0, 0fff800000 => bf800000
        rcp.approx.f32 %r0, 3.0 => 3eaaaaaa
        div.full.f32 %r0, 1.0, 3.0 => 3eaaaaaa
        div.approx.f32 %r0, 0f7f000000, 0f7f000000 => 0
        rcp.approx.ftz.f64 %d0, 3.0 => 3fd55555_00000000",
    );
}

#[test]
fn atomics_update_in_place() {
    check_results(
        "st.shared.u32 [%s], 5; atom.shared.min.s32 %r1, [%s], -1; ld.shared.u32 %r0, [%s] => ffffffff
        st.shared.u32 [%s], 5; red.shared.min.u32 [%s], -1; ld.shared.u32 %r0, [%s] => 5
        atom.global.exch.b32 %r0, [%in+8], 9 => 2
        atom.global.cas.b32 %r1, [%in+8], 2, 9; ld.global.u32 %r0, [%in+8] => 9
        atom.global.cas.b32 %r1, [%in+8], 3, 9; ld.global.u32 %r0, [%in+8] => 2
        red.global.add.u32 [%in+8], -1; ld.global.u64 %d0, [%in+8] => 3_00000001
        red.global.add.f32 [%in+8], 0f00000001; ld.global.u32 %r0, [%in+8] => 0
        red.global.add.f64 [%in], 1.0; ld.global.u64 %d0, [%in] => 3ff00000_00000000",
    );
    let count = kernel(
        96,
        "red.global.add.u32 [%in], %t;
        bar.sync 0;
        ld.global.u32 %r0, [%in];
        st.global.u32 [%out4], %r0;",
    );
    count.assert_gives(|_| 95 * 96 / 2);
}
