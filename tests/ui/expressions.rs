use tile_kernel::prelude::*;

fn mistakes(x: &Tensor<f32, 1>, n: &Tensor<i32, 1>, out: &mut Tensor<f32, 1>) {
    let _ = x + n;
    let _ = n.exp();
    let _ = n.mean_axis(0);
    let _ = out.assign(n);
    let _ = x / x.sum();
}

fn in_place(x: &mut Tensor<f32, 1>) {
    let _ = x.assign(&*x * 2.0);
}

fn main() {}
