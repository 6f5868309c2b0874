//! The parsers of IR text and of PTX, on what the compiler prints and on damaged copies of it.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;
use tile_ir::{Stage, passes, text, verify};
use tile_runtime::{Compiled, Target};
use tile_sim::Gpu;

use crate::campaign::seeds;
use crate::case::Case;
use crate::generate::{self, Tape};

const COPIES: usize = 12;

/// Words that parsers are apt to trip on.
const AWKWARD: &str = "0 1 -1 2 3 7 8 9 31 33 64 255 65536 16777217 2147483647 -2147483648 4294967295 \
    4294967296 9223372036854775808 18446744073709551615 18446744073709551616 1e999 0x 0f 0d0 _ % . \
    .. :: \" \\ /* // { } [ ] ( ) , ; : @ ! | < > = - + é \u{0}";

/// Each seed's kernel, compiled for one of the targets.
fn corpus() -> impl Iterator<Item = (Rng, Case, Compiled)> {
    seeds(40).filter_map(|seed| {
        let (case, mut rng) = (generate::case(&mut Tape::random(seed)), Rng::with_seed(seed));
        let target = rng.choice([Target::ALL, &[Target::Sm90a; 4]].concat()).unwrap();
        let code = case.compile(target).ok()?;
        Some((rng, case, code))
    })
}

/// `text` in pieces: each run of letters and digits, and each other character.
fn pieces(text: &str) -> Vec<&str> {
    let parts = text.split_inclusive(|c: char| !c.is_alphanumeric()).flat_map(|piece| {
        let last = piece.char_indices().next_back().filter(|(_, c)| !c.is_alphanumeric());
        <[&str; 2]>::from(piece.split_at(last.map_or(piece.len(), |(at, _)| at)))
    });
    parts.filter(|part| !part.is_empty()).collect()
}

fn damaged(rng: &mut Rng, original: &[&str]) -> String {
    let (mut pieces, awkward) = (original.to_vec(), Vec::from_iter(AWKWARD.split(' ')));
    for _ in 0..rng.choice([1, 1, 1, 2, 5]).unwrap() {
        // Both languages have most of their grammar in their first lines.
        let end = if rng.u8(..4) == 0 { pieces.len().min(200) } else { pieces.len() };
        let is_word = |&at: &usize| pieces[at].starts_with(char::is_alphanumeric);
        let at = rng.usize(..end);
        let word = (at..pieces.len()).find(is_word).unwrap_or(at);
        let is_number = |piece: &str| piece.starts_with(|c: char| c.is_ascii_digit());
        let alike = original.iter().filter(|piece| {
            piece.starts_with(char::is_alphanumeric) && is_number(piece) == is_number(pieces[word])
        });
        let alike = alike.cycle().nth(rng.usize(..original.len())).unwrap_or(&"0");
        let run = at..pieces.len().min(at + rng.usize(1..20));
        match rng.u8(..12) {
            0..5 => pieces[word] = alike,
            5..8 => pieces[word] = rng.choice(&awkward).unwrap(),
            8 => pieces.insert(at, rng.choice(&awkward).unwrap()),
            9 => _ = pieces.splice(run, [" "]),
            10 => _ = pieces.splice(at..at, pieces[run].repeat(rng.choice([1, 2, 300]).unwrap())),
            _ => pieces.truncate(at + 1),
        }
    }
    pieces.concat()
}

/// Gives `read` damaged copies of `text`, and counts those that it accepts.
fn try_damaged(rng: &mut Rng, text: &str, mut read: impl FnMut(&str) -> bool) -> usize {
    let original = pieces(text);
    let accepts = |text: &String| {
        catch_unwind(AssertUnwindSafe(|| read(text)))
            .unwrap_or_else(|_| panic!("the text was:\n{text}"))
    };
    (0..COPIES).map(|_| damaged(rng, &original)).filter(accepts).count()
}

/// Whether `source` is a kernel. If so it is valid, prints as what reads back the same, and is
/// lowered or refused.
fn read_ir(source: &str) -> bool {
    let kernel = match text::parse(source) {
        Ok(kernel) => kernel,
        Err(error) => {
            assert!((1..=source.split('\n').count()).contains(&(error.position.line as usize)));
            return false;
        }
    };
    verify(&kernel, Stage::Traced).unwrap();
    let printed = format!("{kernel:#}");
    assert_eq!(format!("{:#}", text::parse(&printed).unwrap()), printed);
    _ = passes::lower(&kernel);
    true
}

#[test]
fn ir_text_is_read_back_or_refused() {
    let (mut tried, mut accepted) = (0, 0);
    for (mut rng, case, code) in corpus() {
        for source in [case.kernel.to_string(), code.ir().to_string()] {
            assert_eq!(text::parse(&source).unwrap().to_string(), source);
            accepted += try_damaged(&mut rng, &source, read_ir);
            tried += COPIES;
        }
    }
    println!("{accepted} of {tried} damaged kernels were read");
    assert!(0 < accepted && accepted < tried);
}

#[test]
fn ptx_is_loaded_or_refused() {
    let (mut tried, mut accepted) = (0, 0);
    for (mut rng, _, code) in corpus() {
        let gpu = Gpu::new(code.target().name().parse().unwrap());
        let params = |ptx: &str| {
            gpu.load_module(ptx).unwrap().function(code.entry()).unwrap().params().to_vec()
        };
        // The simulator has no printer, but the same tokens must make the same module.
        let bare = code.text().lines().flat_map(|line| line.split("//").next());
        let respaced = Vec::from_iter(bare).join(" /* } */ ").replace(", ", "\r\n,// ;\n\t");
        assert_eq!(params(&respaced), params(code.text()));
        accepted += try_damaged(&mut rng, code.text(), |ptx| gpu.load_module(ptx).is_ok());
        tried += COPIES;
    }
    println!("{accepted} of {tried} damaged modules were loaded");
    assert!(0 < accepted && accepted < tried);
}
