"""The examples' kernels in Triton, for contiguous tensors."""

import triton
import triton.language as tl


@triton.jit
def vector_add(a: tl.tensor, b: tl.tensor, c: tl.tensor, n: tl.tensor, TILE: tl.constexpr) -> None:
    at = tl.program_id(0) * TILE + tl.arange(0, TILE)
    inside = at < n
    tl.store(c + at, tl.load(a + at, inside) + tl.load(b + at, inside), inside)


@triton.jit
def softmax(x: tl.tensor, y: tl.tensor, cols: tl.tensor, TILE: tl.constexpr) -> None:
    col = tl.arange(0, TILE)
    at, inside = tl.program_id(0) * cols + col, col < cols
    row = tl.load(x + at, inside, float("-inf"))
    e = tl.exp(row - tl.max(row, 0))
    tl.store(y + at, e / tl.sum(e, 0), inside)


@triton.jit
def layer_norm(
    x: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    y: tl.tensor,
    cols: tl.tensor,
    epsilon: tl.tensor,
    TILE: tl.constexpr,
) -> None:
    col = tl.arange(0, TILE)
    at, inside = tl.program_id(0) * cols + col, col < cols
    row = tl.load(x + at, inside, 0.0)
    centred = tl.where(inside, row - tl.sum(row, 0) / cols, 0.0)
    normal = centred * tl.rsqrt(tl.sum(centred * centred, 0) / cols + epsilon)
    tl.store(y + at, normal * tl.load(weight + col, inside) + tl.load(bias + col, inside), inside)


@triton.jit
def transpose(
    x: tl.tensor, y: tl.tensor, rows: tl.tensor, cols: tl.tensor, TILE: tl.constexpr
) -> None:
    row = (tl.program_id(1) * TILE + tl.arange(0, TILE))[:, None]
    col = (tl.program_id(0) * TILE + tl.arange(0, TILE))[None, :]
    inside = (row < rows) & (col < cols)
    tl.store(y + col * rows + row, tl.load(x + row * cols + col, inside), inside)


@triton.jit
def matmul(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    RAGGED: tl.constexpr,
) -> None:
    # Blocks go down bands of eight tiles, so that neighbours share their inputs in the L2 cache.
    per_band = 8 * tl.cdiv(n, BN)
    top, within = tl.program_id(0) // per_band * 8, tl.program_id(0) % per_band
    height = tl.minimum(tl.cdiv(m, BM) - top, 8)
    row = ((top + within % height) * BM + tl.arange(0, BM))[:, None]
    col = (within // height * BN + tl.arange(0, BN))[None, :]
    depth = tl.arange(0, BK)
    left, right = a + row * k + depth[None, :], b + depth[:, None] * n + col
    total = tl.zeros((BM, BN), tl.float32)
    for done in range(0, k, BK):
        if RAGGED:
            x = tl.load(left, (row < m) & (depth[None, :] < k - done), 0.0)
            y = tl.load(right, (depth[:, None] < k - done) & (col < n), 0.0)
        else:
            x, y = tl.load(left), tl.load(right)
        total = tl.dot(x, y, total, input_precision="ieee")
        left += BK
        right += BK * n
    tl.store(c + row * n + col, total.to(c.dtype.element_ty), (row < m) & (col < n))


@triton.jit
def matmul_tma(
    a: tl.tensor_descriptor,
    b: tl.tensor_descriptor,
    c: tl.tensor_descriptor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    BLOCKS: tl.constexpr,
) -> None:
    """Persistent: each of the blocks takes tiles in turn, in the order of `matmul`."""
    down, across = tl.cdiv(m, BM), tl.cdiv(n, BN)
    for tile in tl.range(tl.program_id(0), down * across, BLOCKS, flatten=True):
        top, within = tile // (8 * across) * 8, tile % (8 * across)
        height = tl.minimum(down - top, 8)
        row, col = (top + within % height) * BM, within // height * BN
        total = tl.zeros((BM, BN), tl.float32)
        for step in range(tl.cdiv(k, BK)):
            total = tl.dot(a.load([row, step * BK]), b.load([step * BK, col]), total)
        c.store([row, col], total.to(c.dtype))


@triton.jit
def attention(
    q: tl.tensor_descriptor,
    k: tl.tensor_descriptor,
    v: tl.tensor_descriptor,
    out: tl.tensor_descriptor,
    length: tl.tensor,
    scale: tl.tensor,
    BQ: tl.constexpr,
    BK: tl.constexpr,
    D: tl.constexpr,
    CAUSAL: tl.constexpr,
) -> None:
    """The heads' rows are in one matrix. BK divides BQ, which divides the length."""
    start, head = tl.program_id(0) * BQ, tl.program_id(1) * length
    queries, scale = q.load([head + start, 0]), scale * 1.4426950408889634
    greatest = tl.full((BQ,), float("-inf"), tl.float32)
    total, result = tl.zeros((BQ,), tl.float32), tl.zeros((BQ, D), tl.float32)
    # Only the keys beside the diagonal are masked, in a loop of their own.
    for masked in tl.static_range(1 + CAUSAL):
        if masked:
            first, end = start, start + BQ
        else:
            first, end = 0, start if CAUSAL else length
        for key in range(first, end, BK):
            scores = tl.dot(queries, k.load([head + key, 0]).T)
            if masked:
                seen = (key + tl.arange(0, BK))[None, :] <= (start + tl.arange(0, BQ))[:, None]
                scores = tl.where(seen, scores, float("-inf"))
            new_greatest = tl.maximum(greatest, tl.max(scores, 1) * scale)
            weights = tl.exp2(scores * scale - new_greatest[:, None])
            decay = tl.exp2(greatest - new_greatest)
            total = total * decay + tl.sum(weights, 1)
            values = v.load([head + key, 0])
            result = tl.dot(weights.to(tl.float16), values, result * decay[:, None])
            greatest = new_greatest
    out.store([head + start, 0], (result / total[:, None]).to(tl.float16))
