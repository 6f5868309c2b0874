//! Faults of addresses, values and control flow.

use tile_sim::Space::{Global, Shared};
use tile_sim::ViolationKind::{
    Deadlock, Divergence, InvalidOperand, Misaligned, Runaway, StrayAddress, UndefinedValue,
    UnwrittenRead,
};

use crate::harness::{Kernel, kernel};

#[test]
fn a_stray_address_names_its_block_thread_and_lines() {
    let body = "mov.u32 %r0, %ctaid.x;
        mad.wide.u32 %d0, %r0, 4, %out4;
        .loc 1 42 7
        st.global.u32 [%d0+8056], 0;";
    let kernel = Kernel { blocks: 4, ..kernel(32, body) };
    for violation in kernel.violations() {
        let StrayAddress { space: Global, address, bytes: 4 } = violation.kind else {
            panic!("{violation}")
        };
        let line = kernel.line_of("st.global");
        let expected = format!(
            "stray access to 4 bytes of global memory at {address:#x}\n  in block [3, 0, 0], \
             thread [31, 0, 0]: `st.global.u32` at PTX line {line} (src/kernel.rs:42:7)"
        );
        assert_eq!(violation.to_string(), expected);
    }
}

#[test]
fn addresses_stay_inside_their_memory() {
    for (body, expected) in [
        ("ld.global.u8 %r0, [%in+-1];", Global),
        ("ld.global.u8 %r0, [%in+8192];", Global),
        ("mov.b64 %d0, 0; ld.global.u8 %r0, [%d0];", Global),
        ("and.b64 %d0, %in, 0xffffffff; ld.global.u8 %r0, [%d0];", Global),
        ("cvta.shared.u64 %d0, smem; st.global.u8 [%d0], 0;", Global),
        ("cp.async.cg.shared.global [%s], [%in+8192], 16, 1;", Global),
        ("cp.async.cg.shared.global [%s+8192], [%in], 16, 0;", Shared),
        ("st.shared.u8 [%s+8192], 0;", Shared),
        ("st.shared.u8 [%s+-1], 0;", Shared),
        ("st.shared.u8 [%in], 0;", Shared),
    ] {
        kernel(1, body)
            .assert_stops(|k| matches!(k, StrayAddress { space, .. } if *space == expected));
    }
    let straddling = Kernel { input: vec![0; 3], ..kernel(1, "ld.global.u64 %d0, [%in+8];") };
    straddling.assert_stops(|kind| matches!(kind, StrayAddress { bytes: 8, .. }));
}

#[test]
fn accesses_are_aligned_to_their_whole_size() {
    for (body, needed) in [
        ("ld.global.u16 %h0, [%in+1];", 2),
        ("ld.global.v4.u32 {%r0, %r1, %r2, %r3}, [%in+8];", 16),
        ("st.shared.v2.u32 [%s+4], {%t, %t};", 8),
        ("red.global.add.u32 [%in+2], 1;", 4),
        ("cp.async.ca.shared.global [%s], [%in+4], 8, 4;", 8),
        ("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [%s+8];", 16),
    ] {
        kernel(32, body)
            .assert_stops(|k| matches!(k, Misaligned { bytes, .. } if *bytes == needed));
    }
}

#[test]
fn memory_starts_unwritten() {
    for (body, expected) in [
        ("ld.global.u32 %r0, [%out];", Global),
        ("red.global.add.u32 [%out], 1;", Global),
        ("cp.async.ca.shared.global [%s], [%out], 4;", Global),
        ("st.shared.u16 [%s], 0; ld.shared.u32 %r0, [%s];", Shared),
    ] {
        kernel(1, body)
            .assert_stops(|k| matches!(k, UnwrittenRead { space, .. } if *space == expected));
    }
}

#[test]
fn no_block_inherits_from_another() {
    let first_only = "atom.global.add.u32 %r0, [%in], 1; setp.eq.u32 %p0, %r0, 0;";
    let two_blocks = |rest| Kernel { blocks: 2, ..kernel(1, &format!("{first_only} {rest}")) };
    two_blocks("@%p0 st.shared.u32 [%s], 1; ld.shared.u32 %r1, [%s];")
        .assert_stops(|kind| matches!(kind, UnwrittenRead { .. }));
    two_blocks("@%p0 mov.u32 %r1, 1; st.global.u32 [%out], %r1;")
        .assert_stops(|kind| matches!(kind, UndefinedValue { .. }));
}

#[test]
fn an_undefined_value_stops_where_it_has_an_effect() {
    let store = "st.global.u32 [%out4], %r0;";
    for (body, origin) in [
        (format!("add.u32 %r0, %r9, 1; {store}"), "%r9 was not written"),
        (format!("cvt.rn.f32.u16 %r0, %h1; {store}"), "%h1 was not written"),
        (format!("setp.ne.u32 %p0, %t, 5; @%p0 mov.u32 %r0, 1; {store}"), "%r0 was not written"),
        ("ld.global.u32 %r0, [%d3];".into(), "%d3 was not written"),
        ("@%p3 ret;".into(), "%p3 was not written"),
        (format!("div.u32 %r0, 1, %t; {store}"), "`div.u32` at PTX line"),
        (format!("rem.s32 %r0, 0x80000000, -1; {store}"), "`rem.s32` at PTX line"),
        (format!("shfl.sync.idx.b32 %r0, %t, 31, 31, -1; {store}"), "`shfl.sync.idx.b32` at"),
    ] {
        let blamed =
            |kind: &_| matches!(kind, UndefinedValue { cause, .. } if cause.contains(origin));
        kernel(16, &body).assert_stops(blamed);
    }
}

#[test]
fn an_undefined_value_may_be_discarded() {
    let body = "div.u32 %r0, 64, %t;
        setp.ne.u32 %p0, %t, 0;
        selp.b32 %r1, %r0, 0, %p0;
        setp.gt.u32 %p1, %r0, 4;
        and.pred %p1, %p0, %p1;
        @%p1 add.u32 %r1, %r1, 100;
        shfl.sync.bfly.b32 %r2, %r9, 1, 31, -1;
        st.global.u32 [%out4], %r1;";
    let quotient = |thread| 64_u32.checked_div(thread).unwrap_or(0);
    kernel(32, body).assert_gives(|t| quotient(t) + if quotient(t) > 4 { 100 } else { 0 });
}

#[test]
fn threads_that_must_agree_may_not_diverge() {
    let mma = "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32
        {%r0, %r1, %r2, %r3}, {%t, %t}, {%t}, {%t, %t, %t, %t};";
    for (split, rest) in [
        (5, "@%p0 bar.sync 0;"),
        (5, "@%p0 bra other; bar.sync 0; ret; other: bar.sync 0;"),
        (32, "@%p0 bra other; bar.sync 0; ret; other: bar.sync 0;"),
        (32, "@%p0 bar.sync 0;"),
        (5, "@%p0 ret; bar.sync 0;"),
        (5, "@%p0 bra.uni end; end: ret;"),
        (5, "@%p0 shfl.sync.bfly.b32 %r0, %t, 1, 31, -1;"),
        (5, "shfl.sync.bfly.b32 %r0, %t, 1, 31, 0xffff;"),
        (5, "selp.b32 %r0, 0x1f, -1, %p0; bar.warp.sync %r0;"),
        (5, &format!("@%p0 ret; {mma}")),
        (5, &format!("@%p0 bra end; {mma} end: ret;")),
    ] {
        let kernel = kernel(64, &format!("setp.lt.u32 %p0, %t, {split}; {rest}"));
        kernel.assert_stops(|kind| matches!(kind, Divergence { .. }));
    }
}

#[test]
fn operands_stay_in_range() {
    for body in
        ["cp.async.ca.shared.global [%s4], [%in4], 4, %t;", "mov.u32 %r0, 16; bar.sync %r0;"]
    {
        kernel(32, body).assert_stops(|kind| matches!(kind, InvalidOperand { .. }));
    }
}

#[test]
fn a_kernel_that_cannot_end_is_stopped() {
    kernel(64, "shr.u32 %r0, %t, 5; bar.sync %r0, 64;").assert_stops(|kind| *kind == Deadlock);
    kernel(64, "bar.sync 1, 96;").assert_stops(|kind| *kind == Deadlock);
    kernel(64, "spin: bra spin;").assert_stops(|kind| *kind == Runaway { budget: 100_000 });
}
