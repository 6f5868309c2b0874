//! Shares a stream and memory with cudarc, as a program that calls cuBLAS or NCCL would.

mod kernel;

use tile_kernel::interop::cudarc::driver::CudaContext;
use tile_kernel::{Device, Queue, Tensor, View};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // cudarc panics where there is no driver, so ask first.
    let device = Device::cuda(0)?;
    let stream = CudaContext::new(0)?.new_stream()?;
    let (input, mut output) = ([1.0_f32, 2.0, 3.0, 4.0], [0.0; 4]);
    let theirs = stream.clone_htod(&input)?;

    let queue = Queue::from_cudarc(&stream)?;
    let mut ours = queue.scope(|| Tensor::zeros(&device, [2, 2]))?;
    queue.scope(|| View::with_cuda_slice(&theirs, [2, 2], |x| kernel::double(&x, &mut ours)))?;

    ours.with_cuda_view(&stream, |view| stream.memcpy_dtoh(&view, &mut output))??;
    stream.synchronize()?;
    assert_eq!(output, [2.0, 4.0, 6.0, 8.0]);
    println!("{ours:?}");
    Ok(())
}
