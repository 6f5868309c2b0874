//! Clusters: their barrier, distributed shared memory, multicast, and the lifetimes of blocks.

use tile_sim::{Arch, Gpu};

use crate::harness::{Kernel, hopper, wait};

const MEET: &str = "barrier.cluster.arrive; barrier.cluster.wait;";

/// Two clusters of two blocks. `%r8` is the rank, `%r9` the peer's `%s4` and `%r10` its `%bar`.
/// Block 0 gives `%r0`.
fn pair(body: &str) -> Kernel {
    let body = format!(
        "mov.u32 %r8, %cluster_ctarank; xor.b32 %r11, %r8, 1;
        mapa.shared::cluster.u32 %r9, %s4, %r11; mapa.shared::cluster.u32 %r10, %bar, %r11;
        {body}
        mov.u32 %r1, %ctaid.x; setp.eq.u32 %p0, %r1, 0; @%p0 st.global.u32 [%out4], %r0;"
    );
    Kernel { blocks: 4, ..hopper(64, ".reqnctapercluster 2", &body) }
}

#[test]
fn a_peers_memory_is_read_between_two_barriers() {
    let read = pair(&format!(
        "mad.lo.u32 %r0, %r8, 100, %t; st.shared.u32 [%s4], %r0;
        {MEET} // written
        ld.shared::cluster.u32 %r0, [%r9];
        {MEET} // read"
    ));
    read.assert_gives(|t| 100 + t);
    let generic = "cvt.u64.u32 %d0, %s4; cvta.shared.u64 %d0, %d0; mapa.u64 %d0, %d0, %r11;
        cvta.to.shared::cluster.u64 %d0, %d0; cvt.u32.u64 %r9, %d0;";
    read.with("mapa.shared::cluster.u32 %r9, %s4, %r11;", generic).assert_gives(|t| 100 + t);
    read.without("// written").assert_says("peer has started");
    read.without("// read").assert_says("must outlast");
    read.with("arrive;", "arrive.relaxed;").assert_says("race");
    read.with("ld.shared::cluster", "ld.shared").assert_says("needs `.shared::cluster`");
    read.with("%s4, %r11", "%s4, 256").assert_says("stray");
    read.with("wait; // written", "arrive;").assert_says("arrives twice");
    read.with("barrier.cluster.arrive;", "").assert_says("cluster's barrier, which lacks 4 warps");
}

/// As `pair`, with an mbarrier that expects 256 bytes, and a wait for them at the end.
fn receiving(send: &str) -> Kernel {
    pair(&format!(
        "@%p7 mbarrier.init.shared.b64 [%bar], 1;
        fence.mbarrier_init.release.cluster;
        barrier.cluster.arrive.relaxed; barrier.cluster.wait; // ready
        @%p7 mbarrier.arrive.expect_tx.shared.b64 _, [%bar], 256;
        {send}
        {} // landed
        ld.shared.u32 %r0, [%s4];",
        wait("%bar", "0")
    ))
}

#[test]
fn each_block_multicasts_half_of_a_tile() {
    let halves = receiving(
        "mad.lo.u32 %r2, %r8, 128, %s; mad.wide.u32 %d0, %r8, 128, %in;
        @%p7 cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%r2], [%d0], 128, [%bar], 3;",
    );
    halves.assert_gives(|t| t);
    halves.without("fence.mbarrier_init").assert_says("race");
    halves.without("// ready").assert_says("peer has started|not initialised|race");
    halves.without("// landed").assert_says("in flight|race|unwritten");
    halves.with("[%bar], 3;", "[%bar], 7;").assert_says("outside the cluster");
    halves.with("[%bar], 3;", "[%bar], 1;").assert_says("deadlock|must outlast");
}

#[test]
fn data_is_pushed_to_a_peer() {
    let value = "mad.lo.u32 %r2, %r8, 100, %t;";
    let store = "st.async.shared::cluster.mbarrier::complete_tx::bytes.u32 [%r9], %r2, [%r10];";
    let stored = receiving(&format!("{value} {store}"));
    stored.assert_gives(|t| 100 + t);
    stored.with("%r2, [%r10]", "%r2, [%bar]").assert_says("not in the block that receives");
    let copied = receiving(&format!(
        "{value} st.shared.u32 [%s4+256], %r2; fence.proxy.async; bar.sync 0;
        @%p7 cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [%r9], [%s+256], 256, [%r10];"
    ));
    copied.assert_says("exits without waiting");
    copied.with("// landed", MEET).assert_gives(|t| 100 + t);
}

#[test]
fn a_remote_arrival_passes_on_writes_only_at_the_clusters_scope() {
    let signalled = pair(&format!(
        "@%p7 mbarrier.init.shared.b64 [%bar], 64; {MEET}
        st.shared::cluster.u32 [%r9], %r8;
        mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%r10];
        mov.u32 %r0, 0;
        {} ld.shared.u32 %r0, [%s4];",
        wait("%bar", "0")
    ));
    signalled.assert_says("race");
    let signalled = signalled.with("parity", "parity.acquire.cluster");
    signalled.with("release.cluster", "release.cta").assert_says("race");
    signalled.assert_gives(|_| 1);
    signalled.without("try_wait").assert_says("must outlast");
}

#[test]
fn a_launch_may_shape_its_clusters() {
    let body = "mov.u32 %r0, %clusterid.y; mov.u32 %r1, %cluster_ctarank; mov.u32 %r2, %ctaid.y;
        mov.u32 %r3, %ctaid.x; mad.lo.u32 %r2, %r2, 4, %r3; cvt.u64.u32 %d0, %r2;
        add.u64 %d0, %d0, %out; mad.lo.u32 %r0, %r0, 100, %r1; st.global.u8 [%d0], %r0;";
    let launch = |directives, cluster, large| {
        let mut gpu = Gpu::new(Arch::Sm90a);
        let function = gpu.load_module(&hopper(1, directives, body).ptx)?.function("test")?;
        if large {
            function.allow_non_portable_cluster_size();
        }
        let (out, mut bytes) = (gpu.alloc(16)?, [0; 16]);
        gpu.launch_clusters(
            &function,
            [4, 4, 1],
            cluster,
            [1; 3],
            0,
            &[out.to_le_bytes(); 2].concat(),
        )?;
        gpu.copy_out(&mut bytes, out).map(|()| bytes)
    };
    let squares = [0, 1, 0, 1, 2, 3, 2, 3, 100, 101, 100, 101, 102, 103, 102, 103];
    assert_eq!(launch(".explicitcluster", Some([2, 2, 1]), false), Ok(squares));
    assert_eq!(launch("", Some([4, 4, 1]), true), Ok(std::array::from_fn(|rank| rank as u8)));
    for (directives, cluster, why) in [
        ("", Some([4, 4, 1]), "between 1 and 8"),
        ("", Some([0, 1, 1]), "between 1 and 8"),
        ("", Some([3, 1, 1]), "not a multiple"),
        (".reqnctapercluster 2", Some([4, 1, 1]), "differs"),
        (".explicitcluster", None, "needs the shape"),
    ] {
        let refusal = launch(directives, cluster, false).unwrap_err();
        assert!(refusal.to_string().contains(why), "{refusal}");
    }
}
