//! Mbarriers: what they order, the rules for their counts, and deadlocks.

use crate::harness::{Kernel, hopper, wait};

/// Warp 0 hands 1, 2 and 3 to warp 1 through one slot.
fn ring() -> Kernel {
    let (emptied, filled) = (wait("%bar+8", "%r3"), wait("%bar", "%r2"));
    let body = format!(
        "@%p7 mbarrier.init.shared.b64 [%bar], 32;
        @%p7 mbarrier.init.shared.b64 [%bar+8], 1;
        bar.sync 0; // ready
        setp.lt.u32 %p0, %t, 32; mov.u32 %r0, 0; mov.u32 %r1, 0;
        next: and.b32 %r2, %r0, 1; xor.b32 %r3, %r2, 1; add.u32 %r0, %r0, 1;
        @!%p0 bra consume;
        {emptied} // emptied
        st.shared.u32 [%s4], %r0;
        mbarrier.arrive.shared.b64 _, [%bar]; // fill
        bra end;
        consume:
        {filled} // filled
        ld.shared.u32 %r4, [%s4+-128]; mad.lo.u32 %r1, %r1, 10, %r4;
        bar.warp.sync -1;
        elect.sync _|%p1, -1;
        @%p1 mbarrier.arrive.shared.b64 _, [%bar+8];
        end: setp.lt.u32 %p2, %r0, 3; @%p2 bra next;
        bar.sync 0; // finished
        @%p7 mbarrier.inval.shared.b64 [%bar];
        st.global.u32 [%out4], %r1;"
    );
    hopper(64, "", &body)
}

#[test]
fn a_ring_needs_each_of_its_waits() {
    ring().assert_gives(|thread| thread / 32 * 123);
    ring().without("// ready").assert_says("race|not initialised");
    ring().without("// emptied").assert_says("race|before any wait");
    ring().without("// filled").assert_says("race|unwritten");
    ring().without("// finished").assert_says("race|not initialised|invalidated");
}

#[test]
fn an_arrival_passes_on_only_what_its_thread_knows() {
    ring().without("bar.warp.sync").assert_says("write-after-read race");
    let relaxed = "mbarrier.arrive.relaxed.cta.shared.b64 _, [%bar];";
    let fill = "mbarrier.arrive.shared.b64 _, [%bar];";
    ring().with(fill, relaxed).assert_says("race");
    let fenced = ring().with(fill, &format!("fence.acq_rel.cta; {relaxed}"));
    fenced.assert_gives(|thread| thread / 32 * 123);
}

#[test]
fn a_deadlock_says_who_waits_for_what() {
    let stuck = ring().with("[%bar], 32", "[%bar], 33");
    stuck.assert_says("waits for phase 0 of the mbarrier at 0x23c0, which lacks 1 of 33 arrivals");
    for violation in stuck.violations() {
        let lines: Vec<_> = violation.waiting.iter().map(|waiter| waiter.actor.site.line).collect();
        assert_eq!(lines, ["// emptied", "// filled"].map(|text| stuck.line_of(text)));
    }
    hopper(64, "", "bar.sync 1, 96;").assert_says("waits for barrier 1, which has 2 of 3 warps");
}

#[test]
fn one_lane_may_wait_for_another() {
    let body = format!(
        "@%p7 mbarrier.init.shared.b64 [%bar], 1; bar.warp.sync -1; mov.u32 %r0, 0;
        @!%p7 bra give; {} ld.shared.u32 %r0, [%s]; bra end;
        give: st.shared.u32 [%s], 7; mbarrier.arrive.shared.b64 _, [%bar];
        end: st.global.u32 [%out4], %r0;",
        wait("%bar", "0")
    );
    hopper(2, "", &body).assert_gives(|thread| 7 - 7 * thread);
}

#[test]
fn a_wait_may_time_out() {
    let once = ring().with("@!%p6 bra again; } // filled", "}");
    assert!((0..32).any(|seed| once.try_run(seed).is_err()));
}

#[test]
fn an_mbarrier_has_rules() {
    let after_init =
        |body: &str| hopper(1, "", &format!("mbarrier.init.shared.b64 [%bar], 2; {body}"));
    let arrive = |count| format!("mbarrier.arrive.shared.b64 %d0, [%bar], {count};");
    for (body, why) in [
        (&arrive(3)[..], "more arrivals"),
        (&arrive(0), "count of zero"),
        (&arrive(2).repeat(2), "before any wait"),
        ("mbarrier.expect_tx.shared.b64 [%bar], 0x100000;", "passes 2^20"),
        ("mbarrier.init.shared.b64 [%bar+8], 0;", "not from 1"),
        ("mbarrier.init.shared.b64 [%bar+12], 1;", "not aligned"),
        ("mbarrier.arrive.shared.b64 _, [%bar+8];", "not initialised"),
        ("mbarrier.init.shared.b64 [%bar], 1;", "before `mbarrier.inval`"),
        ("st.shared.u8 [%bar+7], 1;", "before `mbarrier.inval`"),
        ("mbarrier.inval.shared.b64 [%bar]; ld.shared.u32 %r0, [%bar];", "unwritten"),
    ] {
        after_init(body).assert_says(why);
    }
    let overwritten = after_init(&format!("st.shared.u8 [%bar+7], 1; {}", arrive(1)));
    Kernel { lenient: true, ..overwritten }.assert_says("has been overwritten");
    let test = "mbarrier.test_wait.shared.b64 %p0, [%bar], %d0; selp.u32 %r0, 1, 0, %p0;
        st.global.u32 [%out4], %r0;";
    for count in [1, 2] {
        after_init(&format!("{} {test}", arrive(count))).assert_gives(|_| count - 1);
    }
}
