//! What kernels print, and that the user's text stays out of the PTX.

use std::process::Command;

use tile_kernel::__private::{Frame, trace};
use tile_kernel::Error;
use tile_kernel::prelude::*;

use crate::devices;

/// What `launch` writes to standard output and error, from a process that runs this test alone.
fn output_of(launch: impl FnOnce()) -> [String; 2] {
    if std::env::var_os("PRINTING_CHILD").is_some() {
        print!("<start>");
        launch();
        std::io::Write::flush(&mut std::io::stdout()).unwrap();
        std::process::exit(0);
    }
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.args(["--exact", "--nocapture", std::thread::current().name().unwrap()]);
    let output = child.env("PRINTING_CHILD", "1").output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success(), "{err}");
    [out.split_once("<start>").unwrap().1.into(), err]
}

#[test]
fn prints_come_in_order_of_block_with_padding_marked() {
    #[tile_kernel]
    fn kernel(x: &Tensor<f16, 2>, #[constant] label: char) {
        let block = block_id(0);
        let tile = x.load([0, block], [2, 2]);
        print!("{label} {block}:");
        for k in 0..block + 1 {
            print!(" {k}");
        }
        println!();
        println!("{tile:4.1} {:?}", (block == 1, [complex::<f32>(block as f32, -0.5)]));
        tile.map(|x| {
            if x < 1.0 {
                eprintln!("small {x}");
            }
        });
    }
    let [out, err] = output_of(|| {
        for device in devices() {
            let data = [1.0, 2.5, -3.0, 4.0, 5.0, 6.0].map(f16::from_f32);
            let x = Tensor::from_slice(&device, &data, [2, 3]).unwrap();
            launch!(kernel(&x, 'é'), grid = [2]).unwrap();
        }
    });
    let expected = "é 0: 0\n[[ 1.0,  2.5],\n [ 4.0,  5.0]] (false, [0.0-0.5i])\n\
                    é 1: 0 1\n[[-3.0,    _],\n [ 6.0,    _]] (true, [1.0-0.5i])\n";
    assert_eq!(out, expected.repeat(devices().len()));
    assert_eq!(err, "small -3\n".repeat(devices().len()));
}

#[test]
fn a_trial_prints_only_if_it_fails() {
    #[tile_kernel]
    fn kernel(x: &mut Tensor<i32, 1>, #[constant] n: usize) {
        let tile = x.load([0], [n]);
        println!("sum {}", tile.sum());
        assert!(tile < 3);
        x.store([0], tile + 1);
    }
    let [out, _] = output_of(|| {
        for device in devices() {
            let mut x = Tensor::from_slice(&device, &[1, 2], [2]).unwrap();
            tune!(kernel(&mut x, n), n in [2, 4, 64], grid = [1], cache = None).unwrap();
            let outcome = tune!(kernel(&mut x, n), n in [2, 4], grid = [1], cache = None);
            assert!(matches!(outcome, Err(Error::Failed(_))));
            assert_eq!(x.to_vec().unwrap(), [2, 3]);
        }
    });
    assert_eq!(out, "sum 3\nsum 5\n".repeat(devices().len()));
}

#[test]
fn styles_mean_what_they_do_in_rust() {
    macro_rules! agree {
        ($($text:literal),*) => {{
            #[tile_kernel]
            fn kernel(i: i16, u: u64, f: f32, d: f64, b: bool) {
                assert!(scalar(false), $($text)*, i = i, u = u, f = f, d = d, b = b);
            }
            let values = [(-77, u64::MAX, 0.1, -1e300, true), (5, 0, f32::NAN, 2.5e-9, false)];
            for (device, (i, u, f, d, b)) in devices().iter().flat_map(|it| values.map(|all| (it, all))) {
                let expected = format!($($text)*, i = i, u = u, f = f, d = d, b = b);
                let outcome = launch!(kernel(i, u, f, d, b), grid = [1], device);
                let Err(Error::Failed(failure)) = outcome else { panic!("{outcome:?}") };
                assert_eq!(failure.message, format!("assertion failed: {expected}"));
            }
        }};
    }
    agree!(
        "{{{i}}} {i:+} {i:06} {i:é^8} {i:#x} {i:+#012b} {i:<5o}| {i:.1e} {u:?} {u:#X} {f} {f:?} \
         {f:+09.3} {f:>12E} {d:?} {d:.2e} {d:+} {b} {b:6}| {b:>7?}"
    );
}

#[test]
fn a_full_log_counts_what_it_drops_and_keeps_a_failure() {
    #[tile_kernel]
    fn kernel() {
        for _ in 0..140 {
            println!("{}", zeros::<u8>([1024]));
        }
        assert!(block_id(0) > 0, "after it all");
    }
    let [out, err] = output_of(|| {
        for device in devices() {
            let error = launch!(kernel(), grid = [1], device = &device).unwrap_err();
            assert!(error.to_string().ends_with("after it all"), "{error}");
        }
    });
    assert_eq!(out.lines().count(), 128 * devices().len());
    let notice = "`kernel` filled its log, and 12 more prints were dropped\n";
    assert_eq!(err, notice.repeat(devices().len()));
}

#[test]
fn the_words_of_a_message_are_no_part_of_the_code() -> Result<(), Error> {
    #[tile_kernel]
    fn kernel(n: u32, #[constant] last: char) {
        assert!(n > 0, "%s %n \";\n}} trap; größe {last}");
    }
    let code = |last| compile!(kernel(0, last), target = Target::Sm80);
    let (a, b) = (code('a')?, code('b')?);
    assert!(a.text().is_ascii() && !a.text().contains("%s %n") && a.text() == b.text());
    for (device, last) in devices().iter().flat_map(|device| [(device, 'a'), (device, 'b')]) {
        let error = launch!(kernel(0, last), grid = [1], device).unwrap_err();
        assert!(error.to_string().ends_with(&format!("%s %n \";\n}} trap; größe {last}")));
    }
    Ok(())
}

#[test]
fn a_path_with_quotes_stays_text() {
    let kernel = trace("kernel", || _ = Frame::enter("a\"\n.entry é\\b.rs", 1, "")).unwrap();
    let lowered = tile_ir::passes::lower(&kernel).unwrap();
    let code = tile_codegen::compile(&lowered, Target::Sm80, &Schedule::default()).unwrap();
    assert!(code.text.contains(".file 1 \"a%22%0A.entry %C3%A9/b.rs\"\n"), "{}", code.text);
}
