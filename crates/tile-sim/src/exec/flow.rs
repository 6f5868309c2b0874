//! Divergence and reconvergence within a warp.
//!
//! The lanes at one instruction form a *path*. The path earliest in the text runs first, and paths
//! merge when they meet. A path that reaches an instruction which needs absent lanes parks there,
//! so lanes reconverge by then however the code is laid out.

use super::Lanes;
use crate::program::Pc;

#[derive(Clone, Copy)]
pub(super) struct Path {
    pub pc: Pc,
    pub lanes: Lanes,
    parked: bool,
}

#[derive(Default)]
pub(super) struct Flow {
    /// The lanes that have not exited.
    pub live: Lanes,
    paths: Vec<Path>,
}

impl Flow {
    pub fn start(&mut self, lanes: Lanes) {
        self.live = lanes;
        self.paths.clear();
        self.go_to(0, lanes);
    }

    /// Takes out the path to run next. Its lanes must each go on, park or exit.
    pub fn take(&mut self) -> Option<Path> {
        let runnable = self.paths.iter().enumerate().filter(|(_, path)| !path.parked);
        let (index, _) = runnable.min_by_key(|(_, path)| path.pc)?;
        Some(self.paths.swap_remove(index))
    }

    pub fn go_to(&mut self, pc: Pc, lanes: Lanes) {
        if lanes == 0 {
            return;
        }
        match self.paths.iter_mut().find(|path| path.pc == pc) {
            Some(path) => *path = Path { pc, lanes: path.lanes | lanes, parked: false },
            None => self.paths.push(Path { pc, lanes, parked: false }),
        }
    }

    pub fn park(&mut self, path: Path) {
        self.paths.push(Path { parked: true, ..path });
    }

    /// Parked paths look again, since these may be the lanes that they wait for.
    pub fn exit(&mut self, lanes: Lanes) {
        self.live &= !lanes;
        self.unpark();
    }

    pub fn unpark(&mut self) {
        self.paths.iter_mut().for_each(|path| path.parked = false);
    }

    pub fn paths(&self) -> &[Path] {
        &self.paths
    }
}
