"""Random bits, and exact samplers that draw noise from them."""

import hashlib
import math
import os
from collections.abc import Sequence
from fractions import Fraction
from typing import NoReturn

import numpy as np
from numpy.typing import ArrayLike

from reticent.errors import InputError

# Where random bits come from.


class Entropy:
    """The operating system's entropy. It holds no state, so a fork, a clone or a pickle has nothing to repeat."""

    private = True

    def bytes(self, count: int) -> bytes:
        return os.urandom(count)

    def words(self, count: int) -> np.ndarray:
        return np.frombuffer(self.bytes(8 * count), dtype="<u8")

    def bits(self, count: int) -> int:
        return int.from_bytes(self.bytes((count + 7) // 8), "little") >> (-count % 8)

    def below(self, bound: int, count: int) -> np.ndarray:
        """Exactly uniform integers in [0, bound)."""
        last_fair_word = np.uint64(2**64 - 2**64 % bound - 1)
        words = self.words(count).copy()
        while (unfair := words > last_fair_word).any():
            words[unfair] = self.words(int(unfair.sum()))
        return (words % np.uint64(bound)).astype(np.int64)

    def generator(self) -> np.random.Generator:
        """A fresh generator for choices that need no secrecy, such as made-up rows. Never use it for noise."""
        return np.random.default_rng(self.bits(128))


class SeededEntropy(Entropy):
    """Repeatable bits for tests and benchmarks. Anyone with the seed can subtract the noise."""

    private = False

    def __init__(self, seed: int) -> None:
        self._generator, self._unread = np.random.default_rng(seed), bytearray()

    def bytes(self, count: int) -> bytes:
        """What `Generator.bytes` gives, which uses up four bytes at a time. Reading ahead saves its many slow calls."""
        used = 4 * max(-(-count // 4), 1)
        if len(self._unread) < used:
            self._unread += self._generator.bytes(max(used, 4096))
        drawn = bytes(self._unread[:count])
        del self._unread[:used]
        return drawn

    def __reduce__(self) -> NoReturn:
        raise TypeError("A copy of seeded entropy would repeat its noise. Pass the seed instead.")


class KeyedEntropy(Entropy):
    """Bits that a secret key settles, for draws that must be the same if lost work is done again. Never for noise."""

    private = False

    def __init__(self, key: bytes) -> None:
        self._key, self._blocks, self._unread = key, 0, bytearray()

    def bytes(self, count: int) -> bytes:
        """The stream is the same however it is cut into calls."""
        while len(self._unread) < count:
            self._unread += hashlib.shake_256(self._key + self._blocks.to_bytes(8)).digest(2**16)
            self._blocks += 1
        taken, self._unread = self._unread[:count], self._unread[count:]
        return bytes(taken)


def entropy_for(insecure_seed: int | None) -> Entropy:
    if insecure_seed is None:
        return Entropy()
    if insecure_seed < 0:
        raise InputError(f"A seed must be 0 or more, not {insecure_seed}.")
    return SeededEntropy(insecure_seed)


# The one Gaussian primitive: round(centre + sigma * Z) for an exact, continuous standard normal Z.
#
# |Z| = k + x is drawn by rejection. The whole part k has probability 2^-(k+1), the fraction x is uniform, and the
# pair is kept if a uniform u lies below 0.8 * 2^k * exp(-(k + x)^2 / 2), which never exceeds 1. The kept density is
# then proportional to exp(-(k + x)^2 / 2).
#
# x and u are real numbers of which only the first digits have been read. Floating point settles the comparison and
# the rounding when the answer is the same across a margin far wider than its error. The few other draws read more
# digits and are settled in rational arithmetic, so no draw depends on how floating point rounds.

_X_BITS = 53
_U_BITS = 32
_K_BITS = 31
_KEEP_MARGIN = 2.0**-30  # covers u's unread digits, and an `exp` that is right to only 10 places
_ROUND_MARGIN = 2.0**-49  # relative; covers x's unread digits and three roundings
_BATCH = 1 << 15  # stays in the processor's cache
_LARGEST = 2.0**52


def rounded_normal(centres: ArrayLike, sigma: float, entropy: Entropy) -> np.ndarray:
    """Add independent N(0, sigma^2) noise to each centre and round the exact sum to the nearest integer."""
    exact = np.asarray(centres, dtype=np.float64)
    if not 0 < sigma < _LARGEST:
        raise ValueError(f"sigma must be positive and below 2^52, not {sigma}")
    if not (np.abs(exact) < _LARGEST).all():
        raise ValueError("centres must be finite and below 2^52 in size")
    flat = exact.ravel()
    noisy = np.empty(flat.size, dtype=np.int64)
    filled = 0
    while filled < flat.size:
        drawn = _draw_some(flat[filled : filled + _BATCH], sigma, entropy)
        noisy[filled : filled + drawn.size] = drawn
        filled += drawn.size
    return noisy.reshape(exact.shape)


def _draw_some(centres: np.ndarray, sigma: float, entropy: Entropy) -> np.ndarray:
    """Noisy values for the first so many centres; about half of the proposals are kept."""
    x_words, mixed = entropy.words(2 * (2 * centres.size + 16)).reshape(2, -1)
    x_digits = x_words >> np.uint64(64 - _X_BITS)
    u_digits = mixed >> np.uint64(64 - _U_BITS)
    whole = _leading_zeros((mixed >> np.uint64(1)) & np.uint64(2**_K_BITS - 1), entropy)
    size = whole + x_digits * 2.0**-_X_BITS

    room = 0.8 * np.exp(whole * math.log(2) - size * size / 2) - u_digits * 2.0**-_U_BITS
    keep = room > _KEEP_MARGIN
    refined: dict[int, _LazyUniform] = {}
    for i in np.flatnonzero(np.abs(room) <= _KEEP_MARGIN).tolist():
        refined[i] = _LazyUniform(int(x_digits[i]), _X_BITS, entropy)
        keep[i] = _keep_exactly(int(whole[i]), refined[i], _LazyUniform(int(u_digits[i]), _U_BITS, entropy))

    kept = np.flatnonzero(keep)[: centres.size]
    centres = centres[: kept.size]
    scale = np.where(mixed[kept] & np.uint64(1), sigma, -sigma)
    base = np.floor(centres)  # set aside, so that a large centre costs no precision
    offset = (centres - base) + scale * size[kept]
    nearest = np.rint(offset)
    noisy = base.astype(np.int64) + nearest.astype(np.int64)
    unsure = 0.5 - np.abs(offset - nearest) <= _ROUND_MARGIN * (1 + sigma * (1 + size[kept]))
    for j in np.flatnonzero(unsure).tolist():
        i = int(kept[j])
        x = refined.get(i) or _LazyUniform(int(x_digits[i]), _X_BITS, entropy)
        noisy[j] = _round_exactly(Fraction(centres[j]), Fraction(scale[j]), int(whole[i]), x)
    return noisy


def _leading_zeros(digits: np.ndarray, entropy: Entropy) -> np.ndarray:
    """The number of zeros before the first one, reading on where all the given digits are zero."""
    zeros = _K_BITS - np.frexp(digits.astype(np.float64))[1]
    for i in np.flatnonzero(digits == 0):
        while not entropy.bits(1):
            zeros[i] += 1
    return zeros


class _LazyUniform:
    """A uniform real in [0, 1], known so far to lie between `low` and `high`."""

    def __init__(self, digits: int, count: int, entropy: Entropy) -> None:
        self._entropy = entropy
        self.low, self.high = Fraction(digits, 1 << count), Fraction(digits + 1, 1 << count)

    def refine(self) -> None:
        width = (self.high - self.low) / 2**32
        self.low += width * self._entropy.bits(32)
        self.high = self.low + width


def _keep_exactly(whole: int, x: _LazyUniform, u: _LazyUniform) -> bool:
    ceiling = Fraction(4, 5) * 2**whole
    terms = 24
    while True:
        if u.high * _exp_bounds((whole + x.high) ** 2 / 2, terms)[1] < ceiling:
            return True
        if u.low * _exp_bounds((whole + x.low) ** 2 / 2, terms)[0] > ceiling:
            return False
        x.refine()
        u.refine()
        terms *= 2


def _exp_bounds(power: Fraction, terms: int) -> tuple[Fraction, Fraction]:
    """Bounds on exp(power), for power >= 0, from at least `terms` terms of its series."""
    total, term, index = Fraction(0), Fraction(1), 0
    while index < terms or index < 2 * power:
        total += term
        index += 1
        term *= power / index
    return total, total + 2 * term  # from here on each term is under half of the one before


def _round_exactly(centre: Fraction, scale: Fraction, whole: int, x: _LazyUniform) -> int:
    while True:
        one_end, other_end = (math.floor(centre + scale * (whole + end) + Fraction(1, 2)) for end in (x.low, x.high))
        if one_end == other_end:
            return one_end
        x.refine()


# Exact draws in integer arithmetic: weighted choices, and the discrete Laplace law (Canonne, Kamath and Steinke).


def integer_below(bound: int, entropy: Entropy) -> int:
    while (drawn := entropy.bits((bound - 1).bit_length())) >= bound:
        pass
    return drawn


def weighted_choice(weights: Sequence[int], entropy: Entropy) -> int:
    """A position, with a chance exactly in proportion to its weight."""
    drawn, position = integer_below(sum(weights), entropy), 0
    while (drawn := drawn - weights[position]) >= 0:
        position += 1
    return position


def discrete_laplace(scale: Fraction, entropy: Entropy) -> int:
    """An integer x with a chance in proportion to exp(-|x| / scale)."""
    while True:
        remainder = integer_below(scale.numerator, entropy)
        if not _exp_coin(remainder, scale.numerator, entropy):
            continue
        wholes = 0
        while _exp_coin(1, 1, entropy):
            wholes += 1
        size = (remainder + wholes * scale.numerator) // scale.denominator
        is_negative = entropy.bits(1)
        if size or not is_negative:  # or zero would come up twice as often
            return -size if is_negative else size


def _exp_coin(numerator: int, denominator: int, entropy: Entropy) -> bool:
    """True with chance exp(-numerator / denominator), for a ratio of at most 1."""
    turn = 1
    while integer_below(denominator * turn, entropy) < numerator:
        turn += 1
    return turn % 2 == 1
