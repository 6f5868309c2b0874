//! Streams of work that is put off for as long as it may be, and then run in a seeded order that
//! respects only each stream's own order and the waits that were asked for.

use std::collections::{BTreeMap, VecDeque};

/// The work that may be put off in one stream. A GPU's queues are finite too.
const DEPTH: u64 = 1024;

/// The end of the first `count` things that a stream was given.
#[derive(Clone, Copy)]
pub struct Point {
    stream: usize,
    count: u64,
}

enum Item<W> {
    Work(W),
    Wait(Point),
}

struct Stream<W> {
    done: u64,
    items: VecDeque<Item<W>>,
}

pub struct Timeline<W> {
    streams: BTreeMap<usize, Stream<W>>,
    rng: fastrand::Rng,
    /// The stream that ran last. It usually goes on, so that one can get far ahead of another.
    running: usize,
}

impl<W> Timeline<W> {
    pub fn new(seed: u64) -> Timeline<W> {
        Timeline { streams: BTreeMap::new(), rng: fastrand::Rng::with_seed(seed), running: 0 }
    }

    pub fn push(&mut self, stream: usize, work: W) {
        self.items(stream).push_back(Item::Work(work));
    }

    /// Holds back what `stream` is given from now on until `point`.
    pub fn wait(&mut self, stream: usize, point: Point) {
        self.items(stream).push_back(Item::Wait(point));
    }

    fn items(&mut self, stream: usize) -> &mut VecDeque<Item<W>> {
        let empty = || Stream { done: 0, items: VecDeque::new() };
        &mut self.streams.entry(stream).or_insert_with(empty).items
    }

    /// The end of all that `stream` has been given.
    pub fn end(&self, stream: usize) -> Point {
        let count = self.streams.get(&stream).map_or(0, |own| own.done + own.items.len() as u64);
        Point { stream, count }
    }

    /// What must be reached for `stream` not to be too long.
    pub fn overdue(&self, stream: usize) -> Point {
        Point { stream, count: self.end(stream).count.saturating_sub(DEPTH) }
    }

    pub fn is_reached(&self, point: Point) -> bool {
        self.streams.get(&point.stream).is_none_or(|stream| stream.done >= point.count)
    }

    /// The next work to run, unless `goal` has been reached. It counts as done.
    pub fn next_before(&mut self, goal: Point) -> Option<W> {
        while !self.is_reached(goal) {
            let is_ready = |stream: &Stream<W>| match stream.items.front() {
                Some(Item::Wait(point)) => self.is_reached(*point),
                front => front.is_some(),
            };
            let ready = self.streams.iter().filter(|(_, stream)| is_ready(stream));
            let ready: Vec<usize> = ready.map(|(&stream, _)| stream).collect();
            if !ready.contains(&self.running) || self.rng.u8(..4) == 0 {
                self.running = self.rng.choice(ready).expect("a wait is only for earlier work");
            }
            let stream = self.streams.get_mut(&self.running)?;
            stream.done += 1;
            if let Some(Item::Work(work)) = stream.items.pop_front() {
                return Some(work);
            }
        }
        None
    }
}
