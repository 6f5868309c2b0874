"""The work of src/ops/applications.rs in whole arrays, for NumPy and PyTorch alike.

A function takes the library and the inputs, and returns the work to time, which gives the outputs.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

Array: TypeAlias = Any
Library: TypeAlias = Any
Work: TypeAlias = Callable[[], Sequence[Array]]


def exponential(xp: Library, a: Array, b: Array, out: Array) -> Array:
    """`exp(2 a + b)`, with no temporary."""
    xp.multiply(a, 2, out=out)
    out += b
    return xp.exp(out, out=out)


def expression(xp: Library, a: Array, b: Array, c: Array) -> Work:
    out = xp.empty_like(a)
    return lambda: [xp.subtract(xp.multiply(exponential(xp, a, b, out), c, out=out), a, out=out)]


def expression_sum(xp: Library, a: Array, b: Array) -> Work:
    out = xp.empty_like(a)
    return lambda: [exponential(xp, a, b, out).sum(1)]


def ocean(xp: Library, constants: Array, depth: Array, water: Array, flow: Array) -> Work:
    """One step. Each field has a rim and is flat, so that its neighbours are contiguous slices."""
    dx, dy, dt, gravity, coriolis, viscosity, bottom_drag = constants.tolist()
    rows, cols = depth.shape
    east, north = 1, cols + 2

    def wrap(fields: Array) -> Array:
        """Fills the east and west rims, and gives what is inside."""
        grid = fields.reshape(-1, rows + 2, cols + 2)
        grid[..., 0], grid[..., -1] = grid[..., -2], grid[..., 1]
        return grid[:, 1:-1, 1:-1]

    fields = xp.zeros((7, (rows + 2) * north), dtype=depth.dtype, device=depth.device)
    wrap(fields)[:4] = xp.stack([depth, water, *flow])
    wrap(fields)
    floor, h, u, v, next_h, next_u, next_v = fields

    def at(field: Array, step: int = 0, more: int = 0) -> Array:
        """The neighbours `step` away, with `more` of them in front."""
        return field[north + 1 + step - more : len(field) - north - 1 + step]

    is_open = {step: (at(floor) > 0) & (at(floor, step) > 0) for step in (east, north)}
    shut = {step: xp.asarray(~mask, dtype=depth.dtype) for step, mask in is_open.items()}
    free = {step: 1 - mask for step, mask in shut.items()}

    def outflow(speed: Array, step: int, width: float) -> Array:
        flux = at(h, 0, step) + at(h, step, step)
        flux *= at(speed, 0, step)
        net = flux[step:] - flux[:-step]
        net *= 0.5 * dt / width
        return net

    def times(term: Array, *factors: Array) -> Array:
        for factor in factors:
            term *= factor
        return term

    def accelerate(own: Array, other: Array, surface: Array, step: int, out: Array) -> None:
        here, side, is_east = at(own), east + north - step, step == east
        across = at(other) + at(other, step)
        across += at(other, -side)
        across += at(other, step - side)
        across *= 0.25
        spread_x, spread_y = dt * viscosity / dx**2, dt * viscosity / dy**2
        kept = here * here
        kept += across * across
        xp.sqrt(kept, out=kept)
        thickness = at(next_h) + at(next_h, step)
        thickness += shut[step]
        kept /= thickness
        kept *= -2 * dt * bottom_drag
        kept += 1 - 2 * (spread_x + spread_y)
        kept *= here
        kept += times(at(surface) - at(surface, step), dt * gravity / (dx if is_east else dy))
        kept += times(at(own, east) + at(own, -east), spread_x)
        kept += times(at(own, north) + at(own, -north), spread_y)
        eastward, northward = (here, across) if is_east else (across, here)
        kept -= times(at(own, east) - at(own, -east), eastward, 0.5 * dt / dx)
        kept -= times(at(own, north) - at(own, -north), northward, 0.5 * dt / dy)
        kept += times(across, dt * (coriolis if is_east else -coriolis))
        xp.multiply(kept, free[step], out=at(out))

    def work() -> Sequence[Array]:
        lost = outflow(u, east, dx)
        lost += outflow(v, north, dy)
        xp.subtract(at(h), lost, out=at(next_h))
        moved, surface = wrap(next_h), next_h - floor
        accelerate(u, v, surface, east, next_u)
        accelerate(v, u, surface, north, next_v)
        return moved, wrap(fields[5:])

    return work


def quantum(xp: Library, pairs: Array, gates: Array, start: Array) -> Work:
    """Complex numbers come and go as pairs of floats."""
    gates, start = gates.view(xp.complex64).reshape(-1, 2, 2, 2, 2), start.view(xp.complex64)
    steps = list(zip(gates, pairs.tolist(), strict=True))

    def work() -> Sequence[Array]:
        state = start
        for gate, (first, second) in steps:
            high, low = sorted((first, second))
            axes = (1, 3) if first < second else (3, 1)
            state = state.reshape(1 << high, 2, 1 << (low - high - 1), 2, -1)
            state = xp.moveaxis(xp.tensordot(gate, state, ((2, 3), axes)), (0, 1), axes)
        return [state.reshape(-1).view(xp.float32)]

    return work
