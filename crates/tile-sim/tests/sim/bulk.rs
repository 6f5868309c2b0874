//! Tensor maps and bulk copies.

use tile_sim::{Arch, Error, Gpu, TiledMap};

use crate::harness::{Kernel, hopper, wait};

/// The first 6 columns of the input's first 10 rows of 64 words, in boxes of 8 by 8.
const MAP: TiledMap = TiledMap {
    data_type: 2,
    global_address: 0,
    global_dim: &[6, 10],
    global_strides: &[256],
    box_dim: &[8, 8],
    element_strides: &[1, 1],
    interleave: 0,
    swizzle: 0,
    l2_promotion: 0,
    oob_fill: 0,
};

fn with_map(map: TiledMap<'static>, threads: u32, body: &str) -> Kernel {
    let body =
        format!("mov.b64 %d7, map; cvta.param.u64 %d7, %d7; prefetch.tensormap [%d7];\n{body}");
    let kernel =
        hopper(threads, "", &body).with("output)", "output, .param .align 64 .b8 map[128])");
    Kernel { map: Some(map), ..kernel }
}

/// Each thread gives one word of a box, as it lies in shared memory.
fn load(map: TiledMap<'static>, threads: u32, corner: &str) -> Kernel {
    let (rank, bytes, landed) = (map.box_dim.len(), 4 * threads, wait("%bar", "0"));
    with_map(map, threads, &format!(
        "@%p7 mbarrier.init.shared.b64 [%bar], 1; bar.sync 0;
        @%p7 mbarrier.arrive.expect_tx.shared.b64 _, [%bar], {bytes};
        @%p7 cp.async.bulk.tensor.{rank}d.shared::cta.global.mbarrier::complete_tx::bytes [%s], [%d7, {{{corner}}}], [%bar];
        {landed} // landed
        ld.shared.u32 %r0, [%s4]; st.global.u32 [%out4], %r0;"
    ))
}

#[test]
fn a_load_fills_what_lies_outside_the_tensor() {
    let inside = |t: u32| (t % 8 < 6 && t / 8 < 5).then_some((5 + t / 8) * 64 + t % 8);
    load(MAP, 64, "0, 5").assert_gives(|t| inside(t).unwrap_or(0));
    let floats = TiledMap { data_type: 7, oob_fill: 1, ..MAP };
    load(floats, 64, "0, 5").assert_gives(|t| inside(t).unwrap_or(0x7ff7_7ff7));
    let shifted = |t: u32| if t % 8 >= 4 && t >= 8 { (t / 8 - 1) * 64 + t % 8 - 4 } else { 0 };
    load(MAP, 64, "-4, -1").assert_gives(shifted);
}

#[test]
fn a_box_has_up_to_five_sides_and_may_skip() {
    let line = TiledMap {
        global_dim: &[99],
        global_strides: &[],
        box_dim: &[32],
        element_strides: &[1],
        ..MAP
    };
    load(line, 32, "8").assert_gives(|t| t + 8);
    let five = TiledMap {
        global_dim: &[4, 3, 2, 2, 3],
        global_strides: &[16, 64, 256, 1024],
        box_dim: &[4, 3, 2, 2, 2],
        element_strides: &[1, 2, 1, 1, 1],
        ..MAP
    };
    let word =
        |t: u32| t % 4 + t / 4 % 2 * 8 + t / 8 % 2 * 16 + t / 16 % 2 * 64 + (t / 32 + 1) * 256;
    load(five, 64, "0, 0, 0, 0, 1").assert_gives(word);
}

#[test]
fn a_swizzle_permutes_the_granules_of_each_line() {
    for (swizzle, box_dim) in [(1, &[8, 32]), (2, &[16, 16]), (3, &[32, 8])] {
        let map = TiledMap { swizzle, box_dim, global_dim: &[64, 32], ..MAP };
        load(map, 256, "0, 0").assert_gives(|t| {
            let word = t ^ (t / 32 % (1 << swizzle) * 4);
            word / box_dim[0] * 64 + word % box_dim[0]
        });
    }
}

#[test]
fn a_load_needs_its_wait_its_count_and_sound_operands() {
    let right = load(MAP, 64, "0, 0");
    right.without("// landed").assert_says("in flight|race|unwritten");
    for (old, new, why) in [
        ("[%bar], 256", "[%bar], 272", "0 of 1 arrivals and 16 bytes"),
        ("[%bar], 256", "[%bar], 0", "in flight|race|-256 bytes"),
        ("{0, 0}", "{2, 0}", "innermost coordinate"),
        ("[%s], [%d7", "[%s+64], [%d7", "not aligned to 128"),
        ("[%s], [%d7", "[%s+7936], [%d7", "before `mbarrier.inval`|race"),
        ("[%d7, {", "[%in, {", "not that of a tensor map"),
        ("cvta.param.u64 %d7, %d7;", "", "stray"),
        ("bar.sync 0;", "bar.sync 0; st.shared.u32 [%s4], 1;", "race|in flight"),
    ] {
        right.with(old, new).assert_says(why);
    }
    right.with(".2d", ".1d").with("{0, 0}", "{0}").assert_says("another rank");
    load(TiledMap { global_dim: &[6, 99], ..MAP }, 64, "0, 30").assert_says("stray");
    right.without("// landed").without("ld.shared").assert_says("exits without waiting");
}

#[test]
fn a_store_is_clipped_and_needs_its_fence_and_its_waits() {
    let store = with_map(
        MAP,
        64,
        "add.u32 %r0, %t, 5000; st.shared.u32 [%s4], %r0;
        fence.proxy.async.shared::cta;
        bar.sync 0; // staged
        @%p7 cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%d7, {0, 9}], [%s];
        cp.async.bulk.commit_group;
        cp.async.bulk.wait_group.read 0;
        bar.sync 0; // read
        st.shared.u32 [%s4], 0;
        cp.async.bulk.wait_group 0;
        bar.sync 0; // written
        ld.global.u32 %r0, [%in4+2304]; ld.global.u32 %r1, [%in4+2560]; sub.u32 %r1, %r1, %t;
        add.u32 %r0, %r0, %r1; st.global.u32 [%out4], %r0;",
    );
    store.assert_gives(|t| 640 + t + if t < 6 { 5000 } else { 576 });
    store.without("fence.proxy").assert_says("no `fence.proxy.async`");
    store.with("async.shared::cta;", "async.global;").assert_says("no `fence.proxy.async`");
    store.with("fence.proxy", "@%p7 fence.proxy").assert_says("no `fence.proxy.async`");
    store.with("{0, 9}", "{0, -1}").assert_says("negative");
    for needed in ["commit_group", "wait_group.read", "wait_group 0"] {
        store.without(needed).assert_says("in flight");
    }
    for needed in ["// staged", "// read", "// written"] {
        store.without(needed).assert_says("race|in flight");
    }
}

#[test]
fn the_drivers_limits_are_enforced() {
    let gpu = Gpu::new(Arch::Sm90a);
    for (map, why) in [
        (TiledMap { global_dim: &[1; 6], ..MAP }, "rank 6"),
        (TiledMap { global_dim: &[], ..MAP }, "rank 0"),
        (TiledMap { global_strides: &[], ..MAP }, "suit rank 2"),
        (TiledMap { global_address: 8, ..MAP }, "not aligned"),
        (TiledMap { global_dim: &[0, 1], ..MAP }, "extent 0"),
        (TiledMap { global_dim: &[1, (1 << 32) + 1], ..MAP }, "extent 4294967297"),
        (TiledMap { global_strides: &[24], ..MAP }, "stride 24"),
        (TiledMap { global_strides: &[1 << 40], ..MAP }, "below 2^40"),
        (TiledMap { box_dim: &[4, 257], ..MAP }, "side 257"),
        (TiledMap { box_dim: &[6, 1], ..MAP }, "24 bytes"),
        (TiledMap { box_dim: &[16, 1], swizzle: 1, ..MAP }, "exceeds the swizzle"),
        (TiledMap { element_strides: &[1, 9], ..MAP }, "element stride 9"),
        (TiledMap { oob_fill: 1, ..MAP }, "does not suit the type"),
    ] {
        let refusal = gpu.encode_tiled(&map).unwrap_err();
        assert!(refusal.to_string().contains(why), "{refusal}");
    }
    assert!(matches!(Gpu::new(Arch::Sm89).encode_tiled(&MAP), Err(Error::InvalidTensorMap { .. })));
}
