//! Atomics on parts of a word, votes, directed rounding, fp8, and a module's variables.

use tile_sim::ViolationKind::{InvalidOperand, Race, StrayAddress, UnwrittenRead};

use crate::harness::{Kernel, check_results, hopper, kernel};

/// Adds one to the byte at the start of the word at `address`.
fn increment_byte(space: &str, address: &str) -> String {
    format!(
        "ld.relaxed.gpu.{space}.b32 %r0, [{address}];
        retry: add.u32 %r1, %r0, 1;
        bfi.b32 %r1, %r1, %r0, 0, 8;
        atom.relaxed.gpu.{space}.cas.b32 %r2, [{address}], %r0, %r1;
        setp.ne.u32 %p0, %r2, %r0;
        mov.b32 %r0, %r2;
        @%p0 bra retry;"
    )
}

#[test]
fn a_swap_of_a_word_touches_only_the_bytes_that_it_changes() {
    let with = |during: &str, after: &str| {
        let add = increment_byte("shared", "%s");
        kernel(
            64,
            &format!(
            "st.shared.u8 [%s], 0; bar.sync 0; setp.eq.u32 %p1, %t, 40; @%p1 {during}; {add}
            fence.acq_rel.gpu; bar.sync 0; ld.shared.{after} %r3, [%s]; st.global.u32 [%out4], %r3;"
        ),
        )
    };
    with("st.shared.u8 [%s+1], 1", "u16").assert_gives(|_| 256 + 64);
    with("st.shared.u8 [%s+1], 1", "u32").assert_stops(|kind| matches!(kind, UnwrittenRead { .. }));
    for clash in ["st.shared.u8 [%s], 9", "ld.shared.u8 %r9, [%s]", "st.shared.u32 [%s], 0"] {
        with(clash, "u8").assert_stops(|kind| matches!(kind, Race { .. }));
    }
}

#[test]
fn a_swap_may_reach_the_end_of_an_allocations_last_word() {
    let launch = |body: &str| {
        let mut gpu = tile_sim::Gpu::new(tile_sim::Arch::Sm80);
        let function = gpu.load_module(&kernel(1, body).ptx)?.function("test")?;
        let bytes = gpu.alloc(5)?;
        gpu.memset(bytes, 7, 5)?;
        gpu.launch(&function, [1; 3], [32, 1, 1], 0, &[bytes.to_le_bytes(); 2].concat())?;
        let mut last = [0];
        gpu.copy_out(&mut last, bytes + 4).map(|()| last[0])
    };
    assert_eq!(launch(&increment_byte("global", "%in+4")), Ok(39));
    for past in ["atom.global.cas.b32 %r0, [%in+4], 7, 0x107;", &increment_byte("global", "%in+8")]
    {
        let Err(tile_sim::Error::Violation(violation)) = launch(past) else { panic!("{past}") };
        assert!(matches!(violation.kind, StrayAddress { .. }), "{violation}");
    }
}

#[test]
fn threads_vote_and_reduce() {
    let odd = "and.b32 %r1, %t, 1; setp.ne.u32 %p1, %r1, 0; sub.s32 %r2, 5, %t;";
    let word = |code: &str| kernel(64, &format!("{odd} {code}; st.global.u32 [%out4], %r0;"));
    let truth = |code: &str| word(&format!("{code}; selp.u32 %r0, 1, 0, %p0"));
    word("vote.sync.ballot.b32 %r0, !%p1, -1").assert_gives(|_| 0x5555_5555);
    truth("vote.sync.any.pred %p0, %p1, -1").assert_gives(|_| 1);
    truth("vote.sync.all.pred %p0, %p1, -1").assert_gives(|_| 0);
    truth("shl.b32 %r3, 0x55555555, %r1; vote.sync.uni.pred %p0, %p1, %r3").assert_gives(|_| 1);
    word("redux.sync.add.u32 %r0, %t, -1").assert_gives(|t| 496 + t / 32 * 1024);
    word("redux.sync.max.s32 %r0, %r2, -1").assert_gives(|t| 5_u32.wrapping_sub(t & 32));
    word("redux.sync.min.u32 %r0, %r2, -1").assert_gives(|t| [0, -58_i32 as u32][t as usize / 32]);
    word("bar.red.popc.u32 %r0, 0, %p1").assert_gives(|_| 32);
    truth("setp.ne.u32 %p1, %t, 40; bar.red.and.pred %p0, 1, 64, %p1").assert_gives(|_| 0);
    truth("setp.ne.u32 %p1, %t, 40; bar.red.or.pred %p0, 0, !%p1").assert_gives(|_| 1);
}

#[test]
fn results_are_exact() {
    check_results(
        "add.rp.f32 %r0, 0f3f800000, 0f00000001 => 3f800001
        add.rp.ftz.f32 %r0, 0f3f800000, 0f00000001 => 3f800000
        sub.rz.f32 %r0, 0f3f800000, 0f00000001 => 3f7fffff
        sub.rm.f32 %r0, 0f3f800000, 0f3f800000 => 80000000
        mul.rm.f32 %r0, 0f00000000, 0f3f800000 => 0
        mul.rz.f32 %r0, 0f7f000000, 0f7f000000 => 7f7fffff
        mul.rp.f64 %d0, 0d0000000000000001, 0d0000000000000001 => 1
        fma.rm.f64 %d0, 0d3ff0000000000001, 0d3ff0000000000001, 0dbff0000000000002 => 3970000000000000
        fma.rp.f64 %d0, 0d3ff0000000000001, 0d3ff0000000000001, 0d0000000000000000 => 3ff0000000000003
        div.rz.f32 %r0, 0f3f800000, 0f40400000 => 3eaaaaaa
        rcp.rp.f64 %d0, 0d4008000000000000 => 3fd5555555555556
        sqrt.rp.f32 %r0, 0f40000000 => 3fb504f4
        sqrt.rz.f64 %d0, 0d4000000000000000 => 3ff6a09e667f3bcc
        sqrt.rp.f32 %r0, 0f40800000 => 40000000
        shf.l.wrap.b32 %r0, 0x80000000, 1, 33 => 3
        shf.l.clamp.b32 %r0, 5, 1, 33 => 5
        shf.r.wrap.b32 %r0, 2, 1, 33 => 80000001
        shf.r.clamp.b32 %r0, 2, 7, 33 => 7
        cvt.rn.satfinite.e4m3x2.f32 %h0, 0fff800000, 0f3f880000 => fe38
        cvt.rn.satfinite.e4m3x2.f32 %h0, 0f7fc00000, 0f3b400000 => 7f02
        cvt.rn.satfinite.e5m2x2.f32 %h0, 0f7f800000, 0f3ff00000 => 7b40
        mov.b32 %r1, 0x3c00c000; cvt.rn.satfinite.e4m3x2.f16x2 %h0, %r1 => 38c0
        mov.b16 %h1, 0x7e01; cvt.rn.f16x2.e4m3x2 %r0, %h1 => 5f001800
        mov.b16 %h1, 0xfc01; cvt.rn.f16x2.e5m2x2 %r0, %h1 => fc000100
        mov.b32 %r1, 0x3c004000; st.shared.b32 [%s], %r1; red.shared.add.noftz.f16x2 [%s], %r1; ld.volatile.shared.b32 %r0, [%s] => 40004400",
    );
}

#[test]
fn a_product_of_doubles_has_one_element_of_each_factor_in_a_lane() {
    let body = "cvt.rn.f64.u32 %d0, %t;
        mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%d1, %d2}, {%d0}, {%d0}, {%d0, %d0};
        cvt.rzi.u32.f64 %r0, %d2; st.global.u32 [%out4], %r0;";
    let product = |t: u32| (0..4).map(|k| (t / 4 * 4 + k) * (t % 4 * 8 + 4 + k)).sum::<u32>();
    kernel(32, body).assert_gives(|t| t + product(t));
}

#[test]
fn each_factor_of_an_fp8_product_has_its_own_format() {
    // 0x44 is 3 in e4m3 and 4 in e5m2.
    let body = "mov.b32 %r4, 0x44444444; mov.b32 %r5, 0;
        mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e5m2.f32
            {%r0, %r1, %r2, %r3}, {%r4, %r5, %r4, %r5}, {%r4, %r4}, {%r5, %r5, %r5, %r5};
        cvt.rzi.u32.f32 %r0, %r0; st.global.u32 [%out4], %r0;";
    hopper(32, "", body).assert_gives(|_| 32 * 3 * 4);
}

#[test]
fn variables_can_be_read_within_their_bounds() {
    let with_tables = |body: &str| {
        let kernel = kernel(2, &format!("{body} st.global.u32 [%out4], %r0;"));
        let tables = ".const .align 4 .b8 near[8] = {1, 2, 0, 0, 3}; .const .u32 next = 9;
            .global .align 4 .u32 far[] = {7, 8}; .visible";
        Kernel { ptx: kernel.ptx.replace(".visible", tables), ..kernel }
    };
    let indexed = |name, space| {
        format!("mov.u64 %d0, {name}; mad.wide.u32 %d0, %t, 4, %d0; ld.{space}.u32 %r0, [%d0];")
    };
    with_tables(&indexed("near", "const")).assert_gives(|t| [0x201, 3][t as usize]);
    with_tables(&indexed("far", "global.nc")).assert_gives(|t| 7 + t);
    with_tables("ld.const.u32 %r0, [next];").assert_gives(|_| 9);
    with_tables("ld.const.u32 %r0, [near+8];").assert_stops(|k| matches!(k, UnwrittenRead { .. }));
    with_tables("st.global.u32 [far], 0;").assert_stops(|k| matches!(k, InvalidOperand { .. }));
}
