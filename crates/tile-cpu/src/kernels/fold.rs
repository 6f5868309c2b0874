//! Reduces each row of a strip to one element.

use bytemuck::Pod;
use pulp::Arch;

use super::lanewise::{Lanewise, from_bits};
use super::{Kernel, LANES, Operand, Plane, read, vectorised, write};

/// Combines each of some rows of some lanes into that row's element of a plane. The last argument
/// is the bits of the op's identity.
pub type FoldFn = unsafe fn(Arch, usize, usize, &Operand, Plane, u64);

impl Kernel {
    /// For a combining op whose result is ready in a cycle or so.
    pub(super) fn quick_fold<K: Combine>() -> Kernel {
        Kernel { fold: Some(fold::<K, 1>), ..Kernel::simd::<K>() }
    }

    /// For a combining op that needs several chains in flight to hide its latency.
    pub(super) fn slow_fold<K: Combine>() -> Kernel {
        Kernel { fold: Some(fold::<K, 4>), ..Kernel::simd::<K>() }
    }
}

/// A function of two lanes of one type, giving that type.
pub(super) trait Combine: Lanewise {
    type Element: Pod;

    fn combine(x: Self::Element, y: Self::Element) -> Self::Element;
}

impl<T: Pod, K: Lanewise<X = T, Y = T, Z = (), Out = T>> Combine for K {
    type Element = T;

    #[inline(always)]
    fn combine(x: T, y: T) -> T {
        K::lane(x, y, ())
    }
}

type Chunk<K> = [<K as Combine>::Element; LANES];

unsafe fn fold<K: Combine, const CHAINS: usize>(
    arch: Arch,
    rows: usize,
    lanes: usize,
    source: &Operand,
    totals: Plane,
    identity: u64,
) {
    let mut source = *source;
    vectorised(
        arch,
        #[inline(always)]
        move || {
            for row in 0..rows {
                // SAFETY: the caller's operand covers the strip, and `totals` has its rows.
                unsafe {
                    let total = if lanes < LANES {
                        fold_part::<K>(read(source.next_chunk()), lanes)
                    } else {
                        let chunk = fold_chunks::<K, CHAINS>(&mut source, lanes / LANES, identity);
                        fold_lanes::<K>(chunk)
                    };
                    write(totals.at(row, 0), K::combine(read(totals.at(row, 0)), total));
                }
                source.end_row();
            }
        },
    );
}

#[inline(always)]
unsafe fn fold_chunks<K: Combine, const CHAINS: usize>(
    source: &mut Operand,
    chunks: usize,
    identity: u64,
) -> Chunk<K> {
    // SAFETY: the row has `chunks` chunks, and no more are taken.
    let mut next = || unsafe { read::<Chunk<K>>(source.next_chunk()) };
    let mut chains = [[from_bits(identity); LANES]; CHAINS];
    for _ in 0..chunks / CHAINS {
        for chain in &mut chains {
            *chain = combine::<K>(*chain, next());
        }
    }
    let mut total = chains[0];
    for chain in &chains[1..] {
        total = combine::<K>(total, *chain);
    }
    for _ in 0..chunks % CHAINS {
        total = combine::<K>(total, next());
    }
    total
}

#[inline(always)]
fn combine<K: Combine>(mut x: Chunk<K>, y: Chunk<K>) -> Chunk<K> {
    for lane in 0..LANES {
        x[lane] = K::combine(x[lane], y[lane]);
    }
    x
}

#[inline(always)]
fn fold_lanes<K: Combine>(chunk: Chunk<K>) -> K::Element {
    // Seen through, the narrowing tree would make LLVM keep the loops before it narrow too.
    let chunk = std::hint::black_box(chunk);
    halve::<K, 1>(halve::<K, 2>(halve::<K, 4>(halve::<K, 8>(chunk))))[0]
}

#[inline(always)]
fn halve<K: Combine, const HALF: usize>(mut chunk: Chunk<K>) -> Chunk<K> {
    for lane in 0..HALF {
        chunk[lane] = K::combine(chunk[lane], chunk[lane + HALF]);
    }
    chunk
}

#[inline(never)]
fn fold_part<K: Combine>(chunk: Chunk<K>, lanes: usize) -> K::Element {
    chunk[1..lanes].iter().fold(chunk[0], |total, &x| K::combine(total, x))
}
