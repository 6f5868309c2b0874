//! What is refused when a module loads, and the line that is blamed.

use tile_sim::{Arch, Error, Gpu};

use crate::harness::{kernel, module};

fn refusal(arch: Arch, ptx: &str) -> (u32, String) {
    match Gpu::new(arch).load_module(ptx) {
        Err(Error::InvalidPtx { line, message }) => (line, message),
        other => panic!("{other:?}\n{ptx}"),
    }
}

#[test]
fn a_bad_statement_is_refused_at_its_line() {
    for (statement, why) in [
        ("wgmma.fence.sync.aligned;", "needs `.target sm_90a`"),
        ("pmevent 1;", "unsupported instruction"),
        ("add.rna.f32 %r0, %r1, %r2;", "unsupported modifier `.rna`"),
        ("ld.relaxed.global.u32 %r0, [%in];", "needs `.cta`"),
        ("ld.u32 %r0, [%in];", "needs `.shared`"),
        ("div.f32 %r0, %r1, %r2;", "needs `.rn`"),
        ("cvt.f32.s32 %r0, %r1;", "needs `.rn`"),
        ("cvt.rn.f64.f32 %d0, %r1;", "unsupported modifier `.rn`"),
        ("cvt.sat.s32.s16 %r0, %h1;", "unsupported modifier `.sat`"),
        ("cvt.rn.bf16.s32 %h0, %r1;", "needs `.target sm_90`"),
        ("add.u32 %r0, %r1;", "too few operands"),
        ("add.u32 %r0, %r1, %r2, %r3;", "too many operands"),
        ("add.u32 %r0, %r1, %d2;", "the type of `%d2`"),
        (".reg .f32 %f; add.u32 %r0, %r1, %f;", "the type of `%f`"),
        ("add.u32 %r16, %r1, %r2;", "`%r16` is not a declared register"),
        ("{ .reg .b32 %x; } mov.b32 %x, 0;", "`%x` is not a declared register"),
        (".reg .b32 %t;", "declared twice"),
        ("ld.global.u32 %r0, [%r1];", "the type of `%r1`"),
        ("ld.global.u32 %r0, [%in+0x80000000];", "32 signed bits"),
        ("ld.global.v4.u64 {%d0, %d1, %d2, %d3}, [%in];", "at most 128 bits"),
        ("ld.param.u64 %d0, [input+8];", "outside the 8 bytes"),
        ("cp.async.cg.shared.global [%s], [%in], 8;", "among [16]"),
        ("mov.f32 %r0, 0f3f80;", "8 hexadecimal digits"),
        ("cp.async.ca.shared.global [%s], [%in], 8, 12;", "12 is above 8"),
        ("bfe.u32 %r0, %r1, 260, 3;", "260 is above 255"),
        ("lop3.b32 %r0, %r1, %r2, %r3, %r4;", "a constant byte"),
        ("st.global.v2.u16 [%in], {%r0, %h0};", "the type of `%h0`"),
        ("cvt.rn.f32.u32 %r0, %tid.x;", "`%tid.x` is not a declared register"),
        ("ldmatrix.sync.aligned.m8n8.x1.shared.b16 %r0, [%s];", "a vector of 1"),
        ("bra nowhere;", "no label `nowhere`"),
        ("twice: twice: ret;", "defined twice"),
        (".loc 2 1 1", "no `.file` has index 2"),
        (".local .b8 stack[4];", "expected an instruction, found `.local`"),
        ("// caf\u{e9}", "must be ASCII"),
        ("/* never closed", "unclosed comment"),
    ] {
        let kernel = kernel(1, &format!("/* two\nlines */\n{statement}"));
        let (line, message) = refusal(Arch::Sm80, &kernel.ptx);
        assert!(message.contains(why), "{statement}: {message}");
        assert_eq!(line, kernel.line_of(statement), "{statement}");
    }
}

#[test]
fn the_target_and_version_must_suit_the_device() {
    let header =
        |version, target| format!(".version {version}\n.target {target}\n.address_size 64");
    for (arch, version, target, why) in [
        (Arch::Sm80, "8.0", "sm_86", "does not run on sm_80"),
        (Arch::Sm100, "8.0", "sm_90a", "does not run on sm_100"),
        (Arch::Sm89, "7.7", "sm_89", "needs PTX 7.8"),
        (Arch::Sm80, "9.1", "sm_80", "newer than 9.0"),
        (Arch::Sm80, "8.0", "sm_81", "unknown target"),
    ] {
        let (line, message) = refusal(arch, &header(version, target));
        assert!(line == 2 && message.contains(why), "line {line}: {message}");
    }
    for arch in Arch::ALL {
        for target in ["sm_75", arch.name()] {
            assert!(Gpu::new(arch).load_module(&header("8.7", target)).is_ok());
        }
    }
    let old = module("cvt.f32.bf16 %r0, %h0;").replace(".version 8.0", ".version 7.0");
    assert!(refusal(Arch::Sm80, &old).1.contains("needs `.version 7.1`"));
}

#[test]
fn parameters_have_a_limit_that_depends_on_the_version() {
    let entry = |version, bytes| {
        format!(
            ".version {version} .target sm_80 .address_size 64 .entry f(.param .b8 p[{bytes}]) {{}}"
        )
    };
    for (version, limit) in [("8.0", 4096), ("8.1", 32764)] {
        assert!(Gpu::new(Arch::Sm80).load_module(&entry(version, limit)).is_ok());
        assert!(refusal(Arch::Sm80, &entry(version, limit + 1)).1.contains(&limit.to_string()));
    }
}

#[test]
fn text_cut_short_is_refused() {
    let ptx =
        module("@!%p0 ld.global.v2.f32 {%r0, %r1}, [%in+-8]; .loc 1 2 3 mov.f32 %r0, 0f00000000;");
    for end in ptx.find(".visible").unwrap() + 1..ptx.len() {
        let (line, _) = refusal(Arch::Sm80, &ptx[..end]);
        assert!(line as usize <= ptx.lines().count());
    }
}
