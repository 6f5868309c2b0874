"""For each Triton kernel: its grid, and its arguments after the tensors, from shapes and a tile."""

import triton
from protocol import EPSILON, Tiling

Shapes = list[list[int]]
Launch = tuple[tuple[int, ...], list[float]]


def vector_add(shapes: Shapes, tile: list[int]) -> Launch:
    [n] = shapes[0]
    return (triton.cdiv(n, tile[0]),), [n, *tile]


def softmax(shapes: Shapes, _tile: list[int]) -> Launch:
    rows, cols = shapes[0]
    return (rows,), [cols, triton.next_power_of_2(cols)]


def layer_norm(shapes: Shapes, _tile: list[int]) -> Launch:
    rows, cols = shapes[0]
    return (rows,), [cols, EPSILON, triton.next_power_of_2(cols)]


def transpose(shapes: Shapes, tile: list[int]) -> Launch:
    rows, cols = shapes[0]
    return (triton.cdiv(cols, tile[0]), triton.cdiv(rows, tile[0])), [rows, cols, *tile]


def matmul(shapes: Shapes, tile: list[int]) -> Launch:
    (m, k), (_, n), _ = shapes
    ragged = any(extent % side for extent, side in zip((m, n, k), tile, strict=True))
    return (triton.cdiv(m, tile[0]) * triton.cdiv(n, tile[1]),), [m, n, k, *tile, ragged]


def options(tiling: Tiling) -> dict[str, int]:
    chosen = {"num_warps": tiling["warps"], "num_stages": tiling["stages"]}
    return {name: value for name, value in chosen.items() if value is not None}
