//! Wraps a few lines of PTX in an entry, and runs them.

use tile_sim::{Arch, Counters, Error, Gpu, TiledMap, Violation, ViolationKind};

/// The size of the input, the output and shared memory.
pub const BYTES: usize = 8192;

/// `%t` is the thread's index. `%in`, `%out` and `%s` are the starts of the input, the output and
/// shared memory; `%in4`, `%out4` and `%s4` are `4 * %t` bytes further on.
pub fn module(body: &str) -> String {
    format!(
        ".version 8.0
        .target sm_80
        .address_size 64
        .extern .shared .align 16 .b8 smem[];
        .visible .entry test(.param .u64 input, .param .u64 output) {{
            .reg .pred %p<8>;
            .reg .b16 %h<8>;
            .reg .b32 %r<16>, %t, %s, %s4;
            .reg .b64 %d<8>, %in, %out, %in4, %out4;
            ld.param.u64 %in, [input];
            ld.param.u64 %out, [output];
            mov.u32 %t, %tid.x;
            mov.u32 %s, smem;
            mad.wide.u32 %in4, %t, 4, %in;
            mad.wide.u32 %out4, %t, 4, %out;
            mad.lo.u32 %s4, %t, 4, %s;
            {body}
        }}
        .file 1 \"src/kernel.rs\""
    )
}

/// A launch of one block, whose input holds the words 0, 1, 2 and so on.
pub struct Kernel {
    pub ptx: String,
    pub threads: u32,
    pub blocks: u32,
    pub input: Vec<u32>,
    /// Passed as a third parameter. Its address is an offset into the input.
    pub map: Option<TiledMap<'static>>,
    pub lenient: bool,
}

pub struct Finished {
    gpu: Gpu,
    out: u64,
    pub counters: Counters,
}

pub fn kernel(threads: u32, body: &str) -> Kernel {
    let input = (0..BYTES as u32 / 4).collect();
    Kernel { ptx: module(body), threads, blocks: 1, input, map: None, lenient: false }
}

/// For sm_90a, with `directives` before the entry's body. `%p7` holds in thread 0, and `%bar` is
/// room for mbarriers at the end of shared memory.
pub fn hopper(threads: u32, directives: &str, body: &str) -> Kernel {
    let prelude = ".reg .b32 %bar; add.u32 %bar, %s, 8128; setp.eq.u32 %p7, %t, 0;";
    let kernel = kernel(threads, &format!("{prelude}\n{body}"));
    kernel
        .with(".version 8.0", ".version 8.6")
        .with("sm_80", "sm_90a")
        .with("output) {", &format!("output) {directives} {{"))
}

/// One line that waits for a phase of an mbarrier.
pub fn wait(address: &str, parity: &str) -> String {
    format!(
        "{{ again: mbarrier.try_wait.parity.shared.b64 %p6, [{address}], {parity}; @!%p6 bra again; }}"
    )
}

impl Kernel {
    pub fn try_run(&self, seed: u64) -> Result<Finished, Error> {
        let mut gpu = Gpu::new(Arch::Sm90a)
            .with_seed(seed)
            .with_leniency(self.lenient)
            .with_instruction_budget(100_000);
        let function = gpu.load_module(&self.ptx)?.function("test")?;
        let (input, out) = (gpu.alloc(4 * self.input.len())?, gpu.alloc(BYTES)?);
        gpu.copy_in(input, bytemuck::cast_slice(&self.input))?;
        let mut params = [input, out].map(u64::to_le_bytes).concat();
        if let Some(map) = self.map {
            params.resize(64, 0);
            params.extend(
                gpu.encode_tiled(&TiledMap { global_address: input + map.global_address, ..map })?,
            );
        }
        let (grid, block) = ([self.blocks, 1, 1], [self.threads, 1, 1]);
        let counters = gpu.launch(&function, grid, block, BYTES as u32, &params)?;
        Ok(Finished { gpu, out, counters })
    }

    #[track_caller]
    pub fn run(&self) -> Finished {
        self.try_run(0).unwrap_or_else(|error| panic!("{error}\n{}", self.ptx))
    }

    /// Checks that each thread leaves `expected(thread)` at `%out4`, in every order.
    #[track_caller]
    pub fn assert_gives(&self, expected: impl Fn(u32) -> u32) {
        let expected: Vec<u32> = (0..self.threads).map(expected).collect();
        for seed in 0..8 {
            let finished = self.try_run(seed).unwrap_or_else(|error| panic!("{error}"));
            assert_eq!(finished.output::<u32>(expected.len()), expected, "seed {seed}");
        }
    }

    /// The violation under each of several seeds. None may pass.
    #[track_caller]
    pub fn violations(&self) -> Vec<Violation> {
        let violation = |seed| match self.try_run(seed) {
            Err(Error::Violation(violation)) => *violation,
            Err(error) => panic!("{error}"),
            Ok(_) => panic!("seed {seed} passed\n{}", self.ptx),
        };
        (0..8).map(violation).collect()
    }

    #[track_caller]
    pub fn assert_stops(&self, expected: impl Fn(&ViolationKind) -> bool) {
        for violation in self.violations() {
            assert!(expected(&violation.kind), "{violation}\n{}", self.ptx);
        }
    }

    /// The same kernel with the one line that holds `text` taken out.
    pub fn without(&self, text: &str) -> Kernel {
        let (found, kept): (Vec<_>, Vec<_>) = self.ptx.lines().partition(|l| l.contains(text));
        assert_eq!(found.len(), 1, "`{text}` must be on one line");
        Kernel { ptx: kept.join("\n"), input: self.input.clone(), ..*self }
    }

    /// The same kernel with `new` in place of every `old`.
    #[track_caller]
    pub fn with(&self, old: &str, new: &str) -> Kernel {
        assert!(self.ptx.contains(old), "there is no `{old}`");
        Kernel { ptx: self.ptx.replace(old, new), input: self.input.clone(), ..*self }
    }

    /// Checks that every order stops, with one of the messages that `|` separates.
    #[track_caller]
    pub fn assert_says(&self, messages: &str) {
        for violation in self.violations() {
            let text = violation.to_string();
            assert!(messages.split('|').any(|message| text.contains(message)), "{text}");
        }
    }

    pub fn line_of(&self, text: &str) -> u32 {
        self.ptx.lines().position(|line| line.contains(text)).unwrap() as u32 + 1
    }
}

impl Finished {
    pub fn output<T: bytemuck::Pod>(&self, count: usize) -> Vec<T> {
        let mut values = vec![T::zeroed(); count];
        self.gpu.copy_out(bytemuck::cast_slice_mut(&mut values), self.out).unwrap();
        values
    }
}

/// Checks rows of `instructions => bits`. The result is in whichever of `%p0`, `%h0`, `%r0` and
/// `%d0` the last instruction names first.
#[track_caller]
pub fn check_results(table: &str) {
    for row in table.lines().map(str::trim).filter(|row| !row.is_empty()) {
        let (code, expected) = row.split_once(" => ").unwrap();
        let last = code.rsplit(';').next().unwrap();
        let widen = match &last[last.find('%').unwrap()..][..3] {
            "%p0" => "selp.u64 %d0, 1, 0, %p0;",
            "%h0" => "cvt.u64.u16 %d0, %h0;",
            "%r0" => "cvt.u64.u32 %d0, %r0;",
            _ => "",
        };
        let mut kernel = kernel(1, &format!("{code}; {widen} st.global.u64 [%out], %d0;"));
        kernel.ptx = kernel.ptx.replace("sm_80", "sm_90");
        let got = kernel.run().output::<u64>(1)[0];
        assert_eq!(format!("{got:x}"), expected.replace('_', ""), "{code}");
    }
}
