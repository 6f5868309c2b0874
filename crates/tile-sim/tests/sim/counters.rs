//! Counters against values worked by hand.

use tile_sim::Counts;

use crate::harness::{Kernel, kernel};

/// The counts of one warp's `access`, whose `%d0` and `%r0` step by `stride` bytes from lane to
/// lane through the input and through shared memory.
fn strided(stride: u32, access: &str) -> Counts {
    let kernel = kernel(
        32,
        &format!(
            "mad.lo.u32 %r1, %t, 16, %s;
            mov.b64 %d1, 0;
            add.u32 %r2, %s, 8192;
            fill: st.shared.v2.b64 [%r1], {{%d1, %d1}};
            add.u32 %r1, %r1, 512;
            setp.lt.u32 %p0, %r1, %r2;
            @%p0 bra fill;
            bar.sync 0;
            mad.wide.u32 %d0, %t, {stride}, %in;
            mad.lo.u32 %r0, %t, {stride}, %s;
            .loc 1 1 1
            {access};"
        ),
    );
    kernel.run().counters.sum_where(|site| site.source.is_some())
}

#[test]
fn sectors_are_counted_for_each_request() {
    for (stride, access, loaded, stored) in [
        (4, "ld.global.u32 %r1, [%d0]", 4, 0),
        (4, "ld.global.u32 %r1, [%d0+4]", 5, 0),
        (4, "ld.global.u32 %r1, [%d0]; ld.global.u32 %r1, [%d0]", 8, 0),
        (0, "ld.global.u32 %r1, [%d0]", 1, 0),
        (1, "ld.global.u8 %r1, [%d0]", 1, 0),
        (64, "ld.global.u8 %r1, [%d0]", 32, 0),
        (16, "st.global.v2.b64 [%d0], {%d1, %d1}", 0, 16),
        (16, "setp.lt.u32 %p0, %t, 3; @%p0 st.global.u32 [%d0], %t", 0, 2),
        (4, "red.global.add.u32 [%d0], 1", 4, 4),
        (16, "cp.async.cg.shared.global [%r0], [%d0], 16", 16, 0),
        (16, "cp.async.cg.shared.global [%r0], [%d0], 16, 0", 0, 0),
        (16, "setp.lt.u32 %p0, %t, 8; cp.async.cg.shared.global [%r0], [%d0], 16, %p0", 12, 0),
    ] {
        let counts = strided(stride, access);
        assert_eq!((counts.sectors_loaded, counts.sectors_stored), (loaded, stored), "{access}");
    }
}

#[test]
fn bank_conflicts_are_counted_in_phases() {
    let (word, pair) = ("ld.shared.u32 %r1, [%r0]", "ld.shared.u64 %d1, [%r0]");
    let quad = "st.shared.v2.b64 [%r0], {%d1, %d1}";
    let four = "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%r1, %r2, %r3, %r4}, [%r0]";
    let one = "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r1}, [%r0]";
    let copy = "cp.async.ca.shared.global [%r0], [%d0], 16";
    for (stride, access, wavefronts, conflicts) in [
        (4, word, 1, 0),
        (0, word, 1, 0),
        (8, word, 2, 1),
        (128, word, 32, 31),
        (132, word, 1, 0),
        (1, "ld.shared.u8 %r1, [%r0]", 1, 0),
        (8, pair, 2, 0),
        (16, pair, 4, 2),
        (16, quad, 4, 0),
        (32, quad, 8, 4),
        (16, four, 4, 0),
        (128, four, 32, 28),
        (144, four, 4, 0),
        (64, one, 4, 3),
        (16, copy, 4, 0),
        (128, copy, 32, 28),
    ] {
        let counts = strided(stride, access);
        let got = (counts.shared_wavefronts, counts.bank_conflicts);
        assert_eq!(got, (wavefronts, conflicts), "{access} with stride {stride}");
    }
}

#[test]
fn loops_can_be_counted_apart() {
    let body = "mov.u32 %r0, 0;
        outer: mov.u32 %r1, 0;
        inner: bar.sync 0;
        add.u32 %r1, %r1, 1;
        setp.lt.u32 %p0, %r1, 5;
        @%p0 bra inner;
        add.u32 %r0, %r0, 1;
        setp.lt.u32 %p0, %r0, 2;
        @%p0 bra outer;
        bar.sync 0;";
    let kernel = Kernel { blocks: 3, ..kernel(64, body) };
    let counters = kernel.run().counters;
    let at_depth = |depth| counters.sum_where(|site| site.loop_depth == depth);
    assert_eq!([0, 1, 2].map(|depth| at_depth(depth).barriers), [3, 0, 30]);
    // Six warps. Outside the loops are the harness's seven, two here, and the exit.
    assert_eq!([0, 1, 2].map(|depth| at_depth(depth).warp_instructions), [60, 48, 240]);
    assert_eq!(counters.total().warp_instructions, 348);
    let (site, _) = counters.instructions().max_by_key(|(_, counts)| counts.barriers).unwrap();
    assert_eq!((site.opcode.as_str(), site.line), ("bar.sync", kernel.line_of("inner:")));
}
