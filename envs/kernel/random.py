"""Random draws inside kernels: NumPy's own stream for episodes, and keyed draws for everything else."""

import math

import numpy as np
from llvmlite import ir
from numba import types, uint64
from numba.extending import intrinsic
from numba.np.random._constants import fi_double, ki_double, wi_double, ziggurat_nor_inv_r, ziggurat_nor_r

from hitl.envs.kernel.jit import Record, Records, part

_MULTIPLIER_HIGH = np.uint64(0x2360ED051FC65DA4)
_MULTIPLIER_LOW = np.uint64(0x4385DF649FCCF645)
_LOW_32 = np.uint64(0xFFFFFFFF)


def seed_world(worlds: Records, row: int, seed: int) -> None:
    """Give a world the generator that Gymnasium makes from `seed`."""
    state = np.random.PCG64(seed).state["state"]
    world = worlds[row]
    world["state_high"], world["state_low"] = divmod(state["state"], 1 << 64)
    world["step_high"], world["step_low"] = divmod(state["inc"], 1 << 64)
    world["has_spare"] = False
    world["seed"] = seed % (1 << 64)


@intrinsic
def _product_high(context: Record, a: Record, b: Record) -> Record:
    def build(context: Record, builder: Record, signature: Record, arguments: Record) -> Record:
        wide = ir.IntType(128)
        product = builder.mul(builder.zext(arguments[0], wide), builder.zext(arguments[1], wide))
        return builder.trunc(builder.lshr(product, wide(64)), ir.IntType(64))

    return types.uint64(types.uint64, types.uint64), build


@part
def next_64(world: Record) -> int:
    """One step of PCG64 (XSL-RR)."""
    low = world.state_low * _MULTIPLIER_LOW + world.step_low
    high = _product_high(world.state_low, _MULTIPLIER_LOW) + world.step_high + uint64(low < world.step_low)
    high += world.state_high * _MULTIPLIER_LOW + world.state_low * _MULTIPLIER_HIGH
    world.state_high, world.state_low = high, low
    folded, turn = high ^ low, high >> uint64(58)
    return (folded >> turn) | (folded << ((uint64(64) - turn) & uint64(63)))


@part
def next_32(world: Record) -> int:
    if world.has_spare:
        world.has_spare = False
        return world.spare
    both = next_64(world)
    world.has_spare, world.spare = True, both >> uint64(32)
    return uint64(both & _LOW_32)


@part
def uniform(world: Record, low: float, high: float) -> float:
    return low + (high - low) * ((next_64(world) >> uint64(11)) * 2.0**-53)


@part
def _normal_tail(world: Record) -> float:
    while True:
        beyond = -ziggurat_nor_inv_r * math.log1p(-uniform(world, 0.0, 1.0))
        if -2.0 * math.log1p(-uniform(world, 0.0, 1.0)) > beyond * beyond:
            return ziggurat_nor_r + beyond


@part
def normal(world: Record) -> float:
    """`Generator.normal()`: Marsaglia and Tsang's ziggurat, on NumPy's tables."""
    while True:
        bits = next_64(world)
        layer, magnitude = bits & uint64(0xFF), (bits >> uint64(9)) & uint64((1 << 52) - 1)
        value = magnitude * wi_double[layer] * (-1.0 if bits & uint64(0x100) else 1.0)
        if magnitude < ki_double[layer]:
            return value
        if layer == 0:
            return _normal_tail(world) * (-1.0 if magnitude & uint64(0x100) else 1.0)
        if uniform(world, fi_double[layer], fi_double[layer - uint64(1)]) < math.exp(-value * value / 2):
            return value


@part
def integer(world: Record, count: int) -> int:
    """`Generator.integers(count)`, by Lemire's method."""
    if count == 1:
        return 0
    span = uint64(count)
    scaled = next_32(world) * span
    while (scaled & _LOW_32) < (uint64(1 << 32) - span) % span:
        scaled = next_32(world) * span
    return np.int64(scaled >> uint64(32))  # type: ignore[return-value]


@part
def shuffle_index(world: Record, last: int) -> int:
    """The index in [0, last] that `Generator.shuffle` swaps with `last`."""
    mask = 1
    while mask < last:
        mask = 2 * mask + 1
    while True:
        index = np.int64(next_32(world)) & mask
        if index <= last:
            return index  # type: ignore[return-value]


@part
def mix(key: int, value: int) -> int:
    """A new key from a key and a number (SplitMix64). Keyed draws do not depend on batch size or order."""
    z = uint64(key) + (uint64(value) + uint64(1)) * uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> uint64(27))) * uint64(0x94D049BB133111EB)
    return z ^ (z >> uint64(31))


@part
def keyed_uniform(key: int, draw: int) -> float:
    return (mix(key, draw) >> uint64(11)) * 2.0**-53


@part
def keyed_normal(key: int, draw: int) -> float:
    inner = mix(key, draw)
    radius = math.sqrt(-2.0 * math.log(1.0 - keyed_uniform(inner, 0)))
    return radius * math.cos(2.0 * math.pi * keyed_uniform(inner, 1))
