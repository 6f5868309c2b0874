//! Races and asynchronous copies: each right kernel passes, and fails without any one of its
//! barriers and waits.

use tile_sim::ViolationKind::{CopyInFlight, Race, StaleLoad, UnwrittenRead};
use tile_sim::{Hazard, Space, ViolationKind};

use crate::harness::{Kernel, kernel};

fn is_race(kind: &ViolationKind) -> bool {
    matches!(kind, Race { .. })
}

/// Each thread swaps a word with thread `%t ^ partner`, twice, through shared or global memory.
fn exchange(space: Space, partner: u32, barrier: &str) -> Kernel {
    let (own, other) = if space == Space::Shared { ("%s4", "%r1") } else { ("%in4", "%d1") };
    let body = format!(
        "st.{space}.u32 [{own}], 0;
        bar.sync 0;
        xor.b32 %r0, %t, {partner};
        mad.lo.u32 %r1, %r0, 4, %s;
        mad.wide.u32 %d1, %r0, 4, %in;
        .loc 1 10 5
        st.{space}.u32 [{own}], %t;
        {barrier}; // written
        .loc 1 20 9
        ld.{space}.u32 %r2, [{other}];
        {barrier}; // read
        st.{space}.u32 [{own}], 1000;
        st.global.u32 [%out4], %r2;"
    );
    kernel(64, &body)
}

#[test]
fn a_removed_barrier_is_a_race() {
    for space in [Space::Shared, Space::Global] {
        for (partner, barrier) in [(32, "bar.sync 0"), (1, "bar.sync 0"), (1, "bar.warp.sync -1")] {
            let kernel = exchange(space, partner, barrier);
            kernel.assert_gives(|thread| thread ^ partner);
            for removed in ["// written", "// read"] {
                let racing = kernel.without(removed);
                racing.assert_stops(|kind| matches!(kind, Race { space: s, .. } if *s == space));
            }
        }
    }
}

#[test]
fn a_race_names_both_sides_whichever_runs_first() {
    let kernel = exchange(Space::Shared, 32, "bar.sync 0").without("// written");
    let mut hazards = Vec::new();
    for violation in kernel.violations() {
        let Race { hazard, .. } = violation.kind else { panic!("{violation}") };
        let mut sides = [violation.at.clone(), violation.other.clone().unwrap()];
        sides.sort_by_key(|side| side.site.line);
        let [store, load] = sides;
        assert_eq!(store.thread[0] ^ 32, load.thread[0]);
        assert_eq!(store.site.line, kernel.line_of("[%s4], %t"));
        assert_eq!(load.site.line, kernel.line_of("ld.shared"));
        let message = violation.to_string();
        assert!(message.contains("(src/kernel.rs:10:5)") && message.contains("kernel.rs:20:9"));
        hazards.push(hazard);
    }
    assert!(hazards.contains(&Hazard::ReadAfterWrite) && hazards.contains(&Hazard::WriteAfterRead));
}

#[test]
fn a_barrier_orders_only_its_members() {
    exchange(Space::Shared, 32, "bar.warp.sync -1").assert_stops(is_race);
    exchange(Space::Shared, 1, "shfl.sync.bfly.b32 %r5, %t, 1, 31, -1").assert_stops(is_race);
    let halves = "and.b32 %r5, %t, 16; shl.b32 %r5, 0xffff, %r5; bar.warp.sync %r5";
    exchange(Space::Shared, 8, halves).assert_gives(|thread| thread ^ 8);
    exchange(Space::Shared, 16, halves).assert_stops(is_race);

    let pairs = "shr.u32 %r5, %t, 6; add.u32 %r5, %r5, 1; bar.sync %r5, 64";
    let four_warps = |partner| Kernel { threads: 128, ..exchange(Space::Shared, partner, pairs) };
    four_warps(32).assert_gives(|thread| thread ^ 32);
    four_warps(64).assert_stops(is_race);
}

#[test]
fn order_passes_along_a_chain_of_barriers() {
    let body = "shr.u32 %r0, %t, 5;
        setp.eq.u32 %p0, %r0, 0;
        setp.eq.u32 %p1, %r0, 1;
        setp.eq.u32 %p2, %r0, 2;
        mov.u32 %r1, 0;
        @%p0 st.shared.u32 [%s4], %t;
        @%p0 bar.arrive 1, 64;
        @%p1 bar.sync 1, 64; // relay
        @%p1 bar.arrive 2, 64;
        @%p2 bar.sync 2, 64;
        @%p2 ld.shared.u32 %r1, [%s4+-256];
        st.global.u32 [%out4], %r1;";
    kernel(96, body).assert_gives(|thread| thread.saturating_sub(64));
    let broken = kernel(96, body).without("// relay");
    broken.assert_stops(|kind| matches!(kind, Race { .. } | UnwrittenRead { .. }));
}

#[test]
fn writes_race_only_where_they_differ() {
    let read_back = "bar.sync 0; ld.shared.u8 %r0, [%r1]; st.global.u32 [%out4], %r0;";
    kernel(64, &format!("mov.u32 %r1, %s; st.shared.u32 [%s], 7; {read_back}")).assert_gives(|_| 7);
    let neighbours = format!("add.u32 %r1, %s, %t; st.shared.u8 [%r1], %t; {read_back}");
    kernel(64, &neighbours).assert_gives(|thread| thread);
    for clash in [
        "st.shared.u32 [%s], %t;",
        "shr.u32 %r0, %t, 5; st.global.u32 [%out], %r0;",
        "setp.eq.u32 %p0, %t, 0; @%p0 st.global.u32 [%in], 0; @!%p0 red.global.add.u32 [%in], 1;",
    ] {
        let overwrites = |kind: &_| matches!(kind, Race { hazard: Hazard::WriteAfterWrite, .. });
        kernel(64, clash).assert_stops(overwrites);
    }
}

#[test]
fn ldmatrix_reads_for_the_whole_warp() {
    let body = "mad.lo.u32 %r0, %t, 16, %s;
        st.shared.v4.b32 [%r0], {%t, %t, %t, %t};
        bar.warp.sync -1;
        ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r1}, [%r0];
        st.global.u32 [%out4], %r1;";
    kernel(32, body).assert_gives(|lane| lane / 4);
    kernel(32, body).without("bar.warp").assert_stops(is_race);
}

/// Two stages in flight; the first is read by another warp, then refilled.
fn pipeline() -> Kernel {
    let body = "xor.b32 %r0, %t, 32;
        mad.lo.u32 %r0, %r0, 4, %s;
        cp.async.ca.shared.global [%s4], [%in4], 4;
        cp.async.commit_group; // first
        cp.async.ca.shared.global.L2::128B [%s4+256], [%in4+256], 4;
        cp.async.commit_group; // second
        cp.async.wait_group 1;
        bar.sync 0; // landed
        ld.shared.u32 %r1, [%r0];
        bar.sync 0; // consumed
        cp.async.ca.shared.global [%s4], [%in4+512], 4;
        cp.async.wait_all;
        ld.shared.u32 %r2, [%s4];
        mad.lo.u32 %r1, %r1, 1000, %r2;
        st.global.u32 [%out4], %r1;";
    kernel(64, body)
}

#[test]
fn a_copy_is_not_there_before_its_wait() {
    pipeline().assert_gives(|thread| (thread ^ 32) * 1000 + thread + 128);
    for removed in ["wait_group", "wait_all", "// first", "// second"] {
        for violation in pipeline().without(removed).violations() {
            assert!(matches!(violation.kind, CopyInFlight { space: Space::Shared, .. }));
            assert!(violation.other.unwrap().site.opcode.starts_with("cp.async.ca"));
        }
    }
}

#[test]
fn other_threads_need_a_barrier_on_each_side_of_a_copy() {
    for removed in ["// landed", "// consumed"] {
        let unordered =
            |kind: &_| matches!(kind, Race { .. } | CopyInFlight { .. } | UnwrittenRead { .. });
        pipeline().without(removed).assert_stops(unordered);
    }
    let barrier_before_wait = "cp.async.ca.shared.global [%s4], [%in4], 4;
        bar.sync 0;
        cp.async.wait_all;
        ld.shared.u32 %r0, [%s];";
    kernel(32, barrier_before_wait).assert_stops(is_race);
}

#[test]
fn a_copy_in_flight_owns_its_destination_and_needs_its_source() {
    let copy = "cp.async.ca.shared.global [%s4], [%in4], 4;";
    for meddling in ["st.shared.u8 [%s4+3], 0;", copy, "st.global.u32 [%in4], -1;"] {
        let kernel = kernel(32, &format!("{copy} {meddling} cp.async.wait_all;"));
        kernel.assert_stops(|kind| matches!(kind, CopyInFlight { .. }));
    }
    let to_one_word = |from| {
        let body = format!(
            "cp.async.ca.shared.global [%s], [{from}+20], 4; cp.async.wait_all; bar.sync 0;
            ld.shared.u32 %r0, [%s]; st.global.u32 [%out4], %r0;"
        );
        kernel(64, &body)
    };
    to_one_word("%in").assert_gives(|_| 5);
    to_one_word("%in4").assert_stops(|kind| matches!(kind, CopyInFlight { .. }));
}

#[test]
fn a_short_copy_fills_with_zeros_and_reads_no_further() {
    let body = "mad.lo.u32 %r0, %t, 16, %s;
        setp.eq.u32 %p0, %t, 0;
        selp.b64 %d0, 3, %in, %p0;
        cp.async.cg.shared.global [%r0], [%d0], 16, %t;
        cp.async.wait_all;
        ld.shared.u32 %r1, [%r0+4];
        st.global.u32 [%out4], %r1;";
    let kernel = Kernel { input: vec![0, 0x4433_2211], ..kernel(9, body) };
    kernel.assert_gives(|size| [0, 0x11, 0x2211, 0x33_2211, 0x4433_2211][size.max(4) as usize - 4]);
}

#[test]
fn a_non_coherent_load_may_not_follow_a_store() {
    let body = "st.global.u32 [%in4], 1; bar.sync 0; ld.global.nc.u32 %r0, [%in4];";
    kernel(32, body).assert_stops(|kind| matches!(kind, StaleLoad { .. }));
}
