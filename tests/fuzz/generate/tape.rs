//! The choices that make a case, recorded so that they can be edited and played again.
//!
//! Any list of numbers makes a valid case, and smaller numbers make a simpler one. So a failure is
//! shrunk by editing its list, with no knowledge of the IR.

use std::ops::Range;

use fastrand::Rng;

pub struct Tape {
    /// Past the last choice this gives more. Without it they are zeros.
    rng: Option<Rng>,
    pub choices: Vec<usize>,
    /// How many have been read.
    pub position: usize,
    /// The choices of each statement.
    pub statements: Vec<Range<usize>>,
}

impl Tape {
    pub fn random(seed: u64) -> Tape {
        Tape { rng: Some(Rng::with_seed(seed)), ..Tape::playing(Vec::new()) }
    }

    pub fn playing(choices: Vec<usize>) -> Tape {
        Tape { rng: None, choices, position: 0, statements: Vec::new() }
    }

    pub fn below(&mut self, count: usize) -> usize {
        if self.position == self.choices.len() {
            self.choices.push(self.rng.as_mut().map_or(0, |rng| rng.usize(..count)));
        }
        let choice = &mut self.choices[self.position];
        self.position += 1;
        *choice = (*choice).min(count - 1);
        *choice
    }

    pub fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == count - 1
    }

    pub fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())].clone()
    }

    /// One of `items`, each of which comes with its share of the chances.
    pub fn weighted<T: Copy>(&mut self, items: &[(usize, T)]) -> T {
        let shares = || items.iter().flat_map(|&(share, item)| std::iter::repeat_n(item, share));
        shares().nth(self.below(shares().count())).expect("it is below their count")
    }

    pub fn permutation(&mut self, len: usize) -> Vec<usize> {
        let mut left = Vec::from_iter(0..len);
        (0..len).map(|_| left.remove(self.below(left.len()))).collect()
    }
}
