"""What the vote rules that may abstain cost."""

import heapq
import math
from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache

# What one abstention of the stable vote costs. docs/proofs/stable-vote.md has the proof.
#
# Class j is drawn with weight base^votes_j, and "abstain" with weight base^θ. When a vote moves from a class of
# weight A to one of weight B, the total weight goes from Z to Z', and the charge κ must satisfy
#
# (1 - e^-κ) base^θ ≥ F = A base^λ + B base^-λ + O - Z (Z / Z')^λ
#
# where O is the weight of everything else. F grows with each of A, B and O, so its value at the corner of a box of
# counts bounds it on the whole box. Boxes are split, largest bound first, until a single count is on top. All of this
# is in integers, with every rounding upward.

_GUARD_BITS = 96


def weights(base: Fraction, teachers: int) -> Callable[[int], int]:
    """An integer in proportion to base^votes, for -1 to teachers + 1 votes."""

    @lru_cache(maxsize=4096)
    def weight(votes: int) -> int:
        return int(base.numerator ** (votes + 1) * base.denominator ** (teachers + 1 - votes))

    return weight


def abstention_weight(weight: Callable[[int], int], teachers: int) -> int:
    """base^θ for θ half the teachers. For an odd number it is rounded, alike in the draw and in the accounts."""
    return math.isqrt(weight(teachers // 2) * weight(teachers - teachers // 2))


def kappa(teachers: int, class_count: int, base: Fraction, lam: int) -> float | None:
    """The least κ for Rényi order λ + 1, rounded up; None if no κ is enough."""
    weight = weights(base, teachers)
    abstention = abstention_weight(weight, teachers)
    up, down = base.numerator**lam, base.denominator**lam

    def bound(a_low: int, a_high: int, b_low: int, b_high: int) -> int:
        """F / base^θ over these votes for the two classes, in units of 2^-_GUARD_BITS."""
        others = abstention
        if class_count > 2:  # they weigh the most when all their votes go to one class
            others += weight(teachers - a_low - b_low) + (class_count - 3) * weight(0)
        total = weight(a_high) + weight(b_high) + others
        moved = weight(a_high - 1) + weight(b_high + 1) + others
        bits = _GUARD_BITS + lam.bit_length() + max(0, total.bit_length() - abstention.bit_length())
        bits += up.bit_length() - down.bit_length() + 1
        excess = _ceiling(weight(a_high) * up << bits, down) + _ceiling(weight(b_high) * down << bits, up)
        excess += (others << bits) - total * _power_below((total << bits) // moved, lam, bits)
        return _ceiling(excess, abstention << (bits - _GUARD_BITS))

    boxes: list[tuple[int, int, int, int, int]] = []

    def add(a_low: int, a_high: int, b_low: int, b_high: int) -> None:
        if class_count == 2:
            b_low, b_high = teachers - a_high, teachers - a_low
        a_high, b_high = min(a_high, teachers - b_low), min(b_high, teachers - a_low)
        if a_low <= a_high and b_low <= b_high:
            heapq.heappush(boxes, (-bound(a_low, a_high, b_low, b_high), a_low, a_high, b_low, b_high))

    add(1, teachers, 0, teachers - 1)
    while True:
        negated, a_low, a_high, b_low, b_high = heapq.heappop(boxes)
        if a_low == a_high and b_low == b_high:
            return _charge(Fraction(-negated, 2**_GUARD_BITS))
        if class_count == 2 or a_high - a_low >= b_high - b_low:
            middle = (a_low + a_high) // 2
            add(a_low, middle, b_low, b_high)
            add(middle + 1, a_high, b_low, b_high)
        else:
            middle = (b_low + b_high) // 2
            add(a_low, a_high, b_low, middle)
            add(a_low, a_high, middle + 1, b_high)


def _charge(loss: Fraction) -> float | None:
    rounded = math.nextafter(float(loss), math.inf)
    return -math.log1p(-rounded) * (1 + 1e-12) if rounded < 1 else None


def _ceiling(numerator: int, denominator: int) -> int:
    return -(-numerator // denominator)


def _power_below(value: int, exponent: int, bits: int) -> int:
    """A lower bound on a power, both in units of 2^-bits."""
    result = 1 << bits
    for digit in bin(exponent)[2:]:
        result = result * result >> bits
        if digit == "1":
            result = result * value >> bits
    return result


# The sparse-vector rule's constants, as corrected by Liu, Zhu, Chaudhuri and Wang (JMLR 2021).

_SAFETY = 1 + 1e-9


def noise_scale(epsilon: float, delta: float, abstentions: int) -> float:
    """λ: the threshold has Laplace noise of this scale, and each query twice it."""
    log_term = math.log(2 / delta)
    return math.sqrt(2 * abstentions) * (math.sqrt(epsilon + log_term) + math.sqrt(log_term)) / epsilon * _SAFETY


def threshold(scale: float, delta: float, abstentions: int, tests: int) -> float:
    """w: so high that, but for a chance of δ/2, no vote that one unit could overturn passes any of so many tests."""
    return 3 * scale * math.log(2 * (tests + abstentions) / delta) * _SAFETY
