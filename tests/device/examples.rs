//! The examples' kernels.

#[path = "../../examples/attention/kernel.rs"]
mod attention;
#[path = "../../examples/layer_norm/kernel.rs"]
mod layer_norm;
#[path = "../../examples/matmul/kernel.rs"]
mod matmul;
#[path = "../../examples/softmax/kernel.rs"]
mod softmax;
#[path = "../../examples/transpose/kernel.rs"]
mod transpose;
#[path = "../../examples/vector_add/kernel.rs"]
mod vector_add;

pub use attention::attention;
pub use layer_norm::layer_norm;
pub use matmul::matmul;
pub use softmax::softmax;
pub use transpose::transpose;
pub use vector_add::vector_add;
