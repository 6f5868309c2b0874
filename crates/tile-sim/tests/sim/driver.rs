//! The host's calls: memory, parameters and the limits on a launch.

use tile_sim::{Arch, Error, Function, Gpu, ViolationKind};

use crate::harness::{Kernel, kernel};

fn entry(gpu: &Gpu, rest: &str) -> Function {
    let ptx = format!(".version 7.0 .target sm_75 .address_size 64 .entry f {rest}");
    gpu.load_module(&ptx).unwrap().function("f").unwrap()
}

#[test]
fn allocation_stops_at_the_capacity() {
    let mut gpu = Gpu::new(Arch::Sm80).with_memory_capacity(1000);
    let first = gpu.alloc(600).unwrap();
    assert_eq!(first % 256, 0);
    assert_eq!(gpu.alloc(401), Err(Error::OutOfMemory { requested: 401, available: 400 }));
    assert_eq!(gpu.alloc(0), Err(Error::EmptyAllocation));
    assert_eq!(gpu.free(first + 1), Err(Error::InvalidFree { address: first + 1 }));
    gpu.free(first).unwrap();
    assert_ne!(gpu.alloc(1000).unwrap(), first);
    assert_eq!(gpu.allocated_bytes(), 1000);
    assert_eq!(gpu.free(first), Err(Error::InvalidFree { address: first }));
    let mut boundless = Gpu::new(Arch::Sm80).with_memory_capacity(usize::MAX);
    assert!(matches!(boundless.alloc(usize::MAX), Err(Error::OutOfMemory { .. })));
}

#[test]
fn copies_stay_in_bounds_and_read_only_what_was_written() {
    let mut gpu = Gpu::new(Arch::Sm80);
    let start = gpu.alloc(40).unwrap();
    gpu.memset(start + 3, 7, 30).unwrap();
    gpu.copy_in(start + 15, &[1, 2]).unwrap();
    for bytes in [26, usize::MAX] {
        let address = start + 15;
        assert_eq!(gpu.memset(address, 0, bytes), Err(Error::InvalidRange { address, bytes }));
    }
    let mut bytes = [0; 4];
    gpu.copy_out(&mut bytes, start + 14).unwrap();
    assert_eq!(bytes, [7, 1, 2, 7]);
    for (from, unwritten) in [(2, 2), (30, 33)] {
        let expected = Err(Error::UnwrittenCopy { address: start + unwritten });
        assert_eq!(gpu.copy_out(&mut bytes, start + from), expected);
    }
}

#[test]
fn parameters_are_packed_at_their_alignment() {
    let mut gpu = Gpu::new(Arch::Sm80);
    let function = entry(
        &gpu,
        "(.param .s8 a, .param .u64 out, .param .u16 b, .param .f32 c) {
            .reg .b32 %r<3>; .reg .f32 %f; .reg .b64 %out;
            ld.param.s8 %r0, [a]; ld.param.u64 %out, [out]; ld.param.u16 %r1, [b];
            ld.param.f32 %f, [c]; mov.b32 %r2, %f;
            st.global.v2.b32 [%out], {%r0, %r1}; st.global.b32 [%out+8], %r2;
        }",
    );
    let layout: Vec<_> = function.params().iter().map(|param| (param.offset, param.size)).collect();
    assert_eq!(layout, [(0, 1), (8, 8), (16, 2), (20, 4)]);
    let out = gpu.alloc(12).unwrap();
    let params = [0xfe, out, 0x7fc0_0001_aaaa_ffff].map(u64::to_le_bytes).concat();
    let short = gpu.launch(&function, [1; 3], [1; 3], 0, &params[..23]).unwrap_err();
    assert_eq!(short.to_string(), "invalid launch: `f` takes 24 bytes of parameters, not 23");
    gpu.launch(&function, [1; 3], [1; 3], 0, &params).unwrap();
    let mut words = [0_u32; 3];
    gpu.copy_out(bytemuck::cast_slice_mut(&mut words), out).unwrap();
    assert_eq!(words, [0xffff_fffe, 0xffff, 0x7fc0_0001]);
}

#[test]
fn grids_and_blocks_keep_the_drivers_limits() {
    let mut gpu = Gpu::new(Arch::Sm80);
    for (directive, grid, block, allowed) in [
        ("", [1, 65535, 1], [1; 3], true),
        ("", [1, 65536, 1], [1; 3], false),
        ("", [1 << 31, 1, 1], [1; 3], false),
        ("", [1, 1, 0], [1; 3], false),
        ("", [1; 3], [16, 1, 64], true),
        ("", [1; 3], [1, 1, 65], false),
        ("", [1; 3], [33, 32, 1], false),
        (".reqntid 64, 2", [1; 3], [64, 2, 1], true),
        (".reqntid 64, 2", [1; 3], [128, 1, 1], false),
        (".maxntid 64, 2 .minnctapersm 1", [1; 3], [128, 1, 1], true),
        (".maxntid 64, 2", [1; 3], [129, 1, 1], false),
    ] {
        let function = entry(&gpu, &format!("() {directive} {{}}"));
        match gpu.launch(&function, grid, block, 0, &[]) {
            Ok(_) if allowed => {}
            Err(Error::InvalidLaunch { .. }) if !allowed => {}
            other => panic!("{directive} {grid:?} {block:?}: {other:?}"),
        }
    }
}

#[test]
fn shared_memory_past_48_kib_needs_an_opt_in() {
    for (arch, kib) in Arch::ALL.into_iter().zip([64, 163, 99, 99, 227, 227, 99]) {
        let (mut gpu, most) = (Gpu::new(arch), kib * 1024);
        let function = entry(&gpu, "() {}");
        let mut launch = |bytes| gpu.launch(&function, [1; 3], [1; 3], bytes, &[]).map(drop);
        let refused = |limit, needs_opt_in| {
            Err(Error::TooMuchSharedMemory { requested: limit + 1, limit, needs_opt_in })
        };
        assert_eq!((launch(49152), launch(49153)), (Ok(()), refused(49152, true)));
        assert_eq!(function.set_max_dynamic_shared_bytes(most + 1), refused(most, false));
        function.clone().set_max_dynamic_shared_bytes(most).unwrap();
        assert_eq!((launch(most), launch(most + 1)), (Ok(()), refused(most, false)));
    }
}

#[test]
fn every_thread_of_a_three_dimensional_launch_runs_once() {
    let mut body = String::from(".reg .b32 %i, %n, %x; .reg .b64 %p; mov.u32 %i, 0;");
    for name in ["ctaid.z", "ctaid.y", "ctaid.x", "tid.z", "tid.y", "tid.x"] {
        body += &format!("mov.u32 %n, %n{name}; mov.u32 %x, %{name}; mad.lo.u32 %i, %i, %n, %x;");
    }
    body += "ld.param.u64 %p, [p]; mad.wide.u32 %p, %i, 4, %p;
        mov.u32 %x, %laneid; red.global.add.u32 [%p], %x;";
    for seed in 0..8 {
        let mut gpu = Gpu::new(Arch::Sm80).with_seed(seed);
        let function = entry(&gpu, &format!("(.param .u64 p) {{ {body} }}"));
        let mut words = vec![0_u32; 24 * 42];
        let out = gpu.alloc(4 * words.len()).unwrap();
        gpu.memset(out, 0, 4 * words.len()).unwrap();
        gpu.launch(&function, [2, 3, 4], [7, 2, 3], 0, &out.to_le_bytes()).unwrap();
        gpu.copy_out(bytemuck::cast_slice_mut(&mut words), out).unwrap();
        assert!(words.into_iter().eq((0..24 * 42).map(|index| index % 42 % 32)));
    }
}

#[test]
fn the_seed_orders_blocks_and_warps() {
    let body = "mov.u32 %r0, %ctaid.x;
        mad.wide.u32 %d0, %r0, 4, %out4;
        atom.global.add.u32 %r1, [%in], 1;
        st.global.u32 [%d0], %r1;";
    for (blocks, threads) in [(256, 1), (1, 256)] {
        let kernel = Kernel { blocks, ..kernel(threads, body) };
        let tickets = |seed| kernel.try_run(seed).unwrap().output::<u32>(256);
        assert_eq!(tickets(1), tickets(1));
        assert_ne!(tickets(1), tickets(2));
    }
}

#[test]
fn the_device_moves_between_threads_and_outlives_a_violation() {
    let mut gpu = Gpu::new(Arch::Sm80);
    let function = entry(
        &gpu,
        "(.param .u64 p) { .reg .b64 %p, %x; ld.param.u64 %p, [p];
            ld.global.nc.u64 %x, [%p]; add.u64 %x, %x, 1; st.global.u64 [%p+8], %x; }",
    );
    let (freed, live) = (gpu.alloc(16).unwrap(), gpu.alloc(24).unwrap());
    gpu.free(freed).unwrap();
    gpu.memset(live, 0, 8).unwrap();
    let elsewhere = std::thread::spawn(move || {
        let mut launch = |at: u64| gpu.launch(&function, [1; 3], [1; 3], 0, &at.to_le_bytes());
        let Err(Error::Violation(violation)) = launch(freed) else { panic!("a use after free") };
        assert!(matches!(violation.kind, ViolationKind::StrayAddress { .. }));
        launch(live).and_then(|_| launch(live + 8)).unwrap();
        gpu
    });
    let mut byte = [0];
    elsewhere.join().unwrap().copy_out(&mut byte, live + 16).unwrap();
    assert_eq!(byte, [2]);
}
