//! The reference: arrays of `f64` on the host.

use std::ops::Index;

/// Elements in row-major order.
#[derive(Clone, Debug)]
pub struct Array<const N: usize> {
    pub shape: [usize; N],
    pub data: Vec<f64>,
}

impl<const N: usize> Array<N> {
    pub fn new(shape: [usize; N], data: impl Into<Vec<f64>>) -> Array<N> {
        let data = data.into();
        assert_eq!(data.len(), shape.iter().product::<usize>());
        Array { shape, data }
    }

    pub fn from_fn(shape: [usize; N], mut element: impl FnMut([usize; N]) -> f64) -> Array<N> {
        let data = (0..shape.iter().product()).map(|at| element(index_of(at, shape))).collect();
        Array { shape, data }
    }

    /// 1, 2, 3 and so on, so that no element can pass for another.
    pub fn counting(shape: [usize; N]) -> Array<N> {
        let mut count = 0.0;
        Array::from_fn(shape, |_| {
            count += 1.0;
            count
        })
    }

    /// Whole numbers from `-limit` to `limit`, whose sums and products floats hold exactly.
    pub fn integers(shape: [usize; N], limit: i32, seed: u64) -> Array<N> {
        let mut rng = fastrand::Rng::with_seed(seed);
        Array::from_fn(shape, |_| rng.i32(-limit..=limit).into())
    }

    pub fn map(&self, function: impl Fn(f64) -> f64) -> Array<N> {
        Array { shape: self.shape, data: self.data.iter().copied().map(function).collect() }
    }

    /// The elements along `axis` through `index`.
    pub fn line(&self, mut index: [usize; N], axis: usize) -> Vec<f64> {
        let element = |step| {
            index[axis] = step;
            self[index]
        };
        (0..self.shape[axis]).map(element).collect()
    }

    /// `function` of each line along `axis`, which stays with extent 1.
    pub fn reduce(&self, axis: usize, function: impl Fn(&[f64]) -> f64) -> Array<N> {
        let mut shape = self.shape;
        shape[axis] = 1;
        Array::from_fn(shape, |index| function(&self.line(index, axis)))
    }
}

impl Array<2> {
    pub fn transposed(&self) -> Array<2> {
        Array::from_fn([self.shape[1], self.shape[0]], |[i, j]| self[[j, i]])
    }

    /// The matrix product.
    pub fn times(&self, other: &Array<2>) -> Array<2> {
        let ([rows, inner], [_, cols]) = (self.shape, other.shape);
        let mut data = vec![0.0; rows * cols];
        for (at, &left) in self.data.iter().enumerate() {
            let (from, to) = (at % inner * cols, at / inner * cols);
            for j in 0..cols {
                data[to + j] += left * other.data[from + j];
            }
        }
        Array::new([rows, cols], data)
    }

    /// The softmax of each row.
    pub fn softmax(&self) -> Array<2> {
        let max = self.reduce(1, |row| row.iter().copied().fold(f64::NEG_INFINITY, f64::max));
        let e = Array::from_fn(self.shape, |[i, j]| (self[[i, j]] - max[[i, 0]]).exp());
        let total = e.reduce(1, |row| row.iter().sum());
        Array::from_fn(self.shape, |[i, j]| e[[i, j]] / total[[i, 0]])
    }
}

impl<const N: usize> Index<[usize; N]> for Array<N> {
    type Output = f64;

    fn index(&self, index: [usize; N]) -> &f64 {
        &self.data[(0..N).fold(0, |at, axis| at * self.shape[axis] + index[axis])]
    }
}

/// The index of the element that is number `at` in row-major order.
pub fn index_of<const N: usize>(mut at: usize, shape: [usize; N]) -> [usize; N] {
    let mut index = [0; N];
    for axis in (0..N).rev() {
        (at, index[axis]) = (at / shape[axis], at % shape[axis]);
    }
    index
}
