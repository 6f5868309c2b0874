//! `wgmma`, `stmatrix` and `setmaxnreg`.

use crate::harness::{Kernel, hopper};

const D: &str = "{%r0, %r1, %r2, %r3}";

/// Word `i` of shared memory is `i` as an f32. A is at its start and B is its first 8 rows, with no
/// swizzle: granules are 128 bytes apart along K, and groups of 8 rows are 256 apart.
fn product(a: &str) -> Kernel {
    let wgmma = format!("wgmma.mma_async.sync.aligned.m64n8k8.f32.tf32.tf32 {D}, {a}, %d0");
    let fill = |part| {
        format!(
            "add.u32 %r4, %t, {part}; cvt.rn.f32.u32 %r4, %r4; st.shared.u32 [%s4+{}], %r4;",
            4 * part
        )
    };
    let body = format!(
        "{}
        fence.proxy.async;
        bar.sync 0; // filled
        shr.u32 %r5, %s, 4; cvt.u64.u32 %d0, %r5; or.b64 %d0, %d0, 0x1000080000;
        mov.b32 %r6, 0f3f800000; mov.b32 %r7, 0;
        wgmma.fence.sync.aligned;
        {wgmma}, 0, 1, 1; // first
        {wgmma}, 1, -1, -1;
        wgmma.commit_group.sync.aligned;
        wgmma.wait_group.sync.aligned 0;
        cvt.rzi.u32.f32 %r8, %r3; st.global.u32 [%out4], %r8;
        bar.sync 0; // used
        st.shared.u32 [%s4], 0;",
        [0, 128, 256, 384].map(fill).concat()
    );
    hopper(128, "", &body)
}

fn element(row: u32, k: u32) -> u32 {
    row / 8 * 64 + row % 8 * 4 + k / 4 * 32 + k % 4
}

#[test]
fn a_product_takes_its_left_factor_from_memory_or_registers() {
    let (row, column) = (|t: u32| t / 32 * 16 + t % 32 / 4 + 8, |t: u32| t % 4 * 2 + 1);
    let dot = |t| (0..8).map(|k| element(row(t), k) * element(column(t), k)).sum::<u32>();
    product("%d0").assert_gives(|t| 2 * dot(t));
    product("%d0").with("1, -1, -1", "1, 1, -1").assert_gives(|_| 0);
    let far_half = |t| (4..8).map(|k| element(column(t), k)).sum::<u32>();
    product("{%r7, %r7, %r7, %r6}").assert_gives(|t| 2 * far_half(t));
}

/// Half `i` of shared memory is `i`, and A picks row 9 of B.
#[test]
fn a_descriptor_gives_the_swizzle_and_the_strides() {
    let (leading, stride) = (512, 1024);
    for (mode, span) in [(0_u64, 16), (3, 32), (2, 64), (1, 128)] {
        for transposed in [0, 1] {
            let descriptor =
                mode << 62 | u64::from(stride / 16) << 32 | u64::from(leading / 16) << 16 | 64;
            let body = format!(
                "mov.u32 %r4, %t;
                fill: cvt.rn.f16.u32 %h0, %r4; mad.lo.u32 %r5, %r4, 2, %s; st.shared.b16 [%r5], %h0;
                add.u32 %r4, %r4, 128; setp.lt.u32 %p0, %r4, 2048; @%p0 bra fill;
                fence.proxy.async; bar.sync 0;
                and.b32 %r4, %t, 3; setp.eq.u32 %p0, %r4, 0; selp.b32 %r6, 0x3c000000, 0, %p0;
                mov.b32 %r7, 0; mov.b64 %d0, {descriptor:#x}; wgmma.fence.sync.aligned;
                wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {D}, {{%r7, %r7, %r6, %r7}}, %d0, 0, 1, 1, {transposed};
                wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;
                cvt.rzi.u32.f32 %r8, %r1; st.global.u32 [%out4], %r8;"
            );
            hopper(128, "", &body).assert_gives(|t| {
                let column = t % 4 * 2 + 1;
                let byte = match (transposed, span) {
                    (0, 16) => 16 * column + leading + 2,
                    (0, _) => span * column + 18,
                    (_, 16) => 2 * column + 16 + leading,
                    _ => 2 * column + span + stride,
                };
                (byte ^ (byte / 128 % (span / 16) * 16)) / 2
            });
        }
    }
}

#[test]
fn a_product_needs_each_fence_and_wait() {
    for (needed, why) in [
        ("fence.proxy", "no `fence.proxy.async`"),
        ("// filled", "race|unwritten"),
        ("wgmma.fence", "no `wgmma.fence`"),
        ("// first", "%r0 was not written"),
        ("commit_group", "%r3 belongs to a wgmma"),
        ("wait_group", "%r3 belongs to a wgmma"),
        ("// used", "race|in flight"),
    ] {
        product("%d0").without(needed).assert_says(why);
    }
}

#[test]
fn a_product_owns_its_operands_until_the_wait() {
    let right = product("{%r7, %r7, %r7, %r6}");
    for (old, new, why) in [
        ("// first", "mov.b32 %r6, 0;", "%r6 belongs to a wgmma"),
        ("// first", "bar.sync 0; st.shared.u32 [%s], 1;", "in flight"),
        (
            "wgmma.fence.sync.aligned;",
            "wgmma.fence.sync.aligned; mov.b32 %r6, 0;",
            "no `wgmma.fence`",
        ),
        ("aligned 0;", "aligned 1;", "belongs to a wgmma"),
        ("// filled", "setp.ge.u32 %p0, %t, 96; @%p0 ret;", "divergence"),
        (
            "0x1000080000;",
            "0x1000080000; setp.lt.u32 %p0, %t, 32; @%p0 add.u64 %d0, %d0, 8;",
            "different operands",
        ),
        ("0x1000080000", "0x1040080000", "outside its fields"),
    ] {
        right.with(old, new).assert_says(why);
    }
    hopper(96, "", "wgmma.fence.sync.aligned;").assert_says("only some warps");
}

#[test]
fn only_leniency_lets_a_product_read_a_copy_with_no_fence() {
    let copy = "cp.async.ca.shared.global [%s4], [%in4], 4; cp.async.wait_all;";
    let unfenced = product("%d0").with("fence.proxy.async;", &format!("fence.proxy.async; {copy}"));
    unfenced.assert_says("no `fence.proxy.async`");
    Kernel { lenient: true, input: vec![0; 128], ..unfenced }.assert_gives(|_| 0);
}

#[test]
fn stmatrix_stores_rows_or_columns() {
    let store = hopper(
        32,
        "",
        "mad.lo.u32 %r0, %t, 0x20002, 0x10000; mad.lo.u32 %r1, %t, 16, %s;
        stmatrix.sync.aligned.m8n8.x2.shared.b16 [%r1], {%t, %r0};
        bar.warp.sync -1;
        ld.shared.u32 %r2, [%s4+128]; st.global.u32 [%out4], %r2;",
    );
    store.assert_gives(|t| (2 * t + 1) << 16 | (2 * t));
    store.with(".x2", ".x2.trans").assert_gives(|t| (t % 4 * 16 + t / 4) * 0x10001 + 0x8_0000);
    store.without("bar.warp").assert_says("race");
}

#[test]
fn asking_for_too_many_registers_blocks_for_ever() {
    let roles = hopper(
        384,
        ".reqntid 384",
        "setp.ge.u32 %p0, %t, 128; selp.u32 %r0, 1, 0, %p0;
        table: .branchtargets producer, consumer;
        brx.idx %r0, table;
        producer: setmaxnreg.dec.sync.aligned.u32 40; bra end;
        consumer: setmaxnreg.inc.sync.aligned.u32 232;
        end: st.global.u32 [%out4], %r0;",
    );
    roles.assert_gives(|t| (t >= 128).into());
    roles.with("232", "240").assert_says("waits for 72 more registers a thread, with 56 spare");
    roles.with("232", "160").assert_says("against its `.inc`");
    roles.with("%t, 128", "%t, 96").assert_says("different instructions|deadlock");
    roles.with("1, 0, %p0", "2, 0, %p0").assert_says("past the last target");
    let refusal = roles.with(".reqntid 384", "").try_run(0).err().unwrap();
    assert!(refusal.to_string().contains("is ignored without"), "{refusal}");
}
