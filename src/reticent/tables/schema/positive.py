"""Which of two classes matters. It is always the second: thresholds, points and constraints are on it."""

from collections.abc import Sequence

from reticent.errors import InputError, suggestion
from reticent.tables.cells.categories import codes_among, word_keys
from reticent.tables.cells.values import spell, text_array

_NO, _YES = ("0", "n", "f"), ("1", "y", "t")  # as `word_keys` spells them


def plain_order(labels: Sequence[str]) -> tuple[str, str] | None:
    """The no and then the yes, if that is what the two labels are, as with 0 and 1, or false and true."""
    keys = word_keys(text_array(labels)).to_pylist()
    no, yes = ([label for label, key in zip(labels, keys, strict=True) if key in side] for side in (_NO, _YES))
    return (no[0], yes[0]) if len(labels) == 2 and no and yes else None


def with_positive_last(classes: Sequence[str], positive: object) -> tuple[str, ...]:
    place = int(codes_among(text_array([spell(positive)]), tuple(classes))[0])
    if place < 0:
        raise InputError(f"The positive label {positive!r} is not a class. {suggestion(spell(positive), classes)}")
    return (*classes[:place], *classes[place + 1 :], classes[place])


def in_order(classes: Sequence[str], declared: Sequence[str] | None, positive: object) -> tuple[str, ...]:
    """The `positive` class goes last. Without one, the order is the declared one; or else a no goes before a yes."""
    if positive is not None:
        return with_positive_last(classes, positive)
    if declared and set(places := codes_among(text_array(declared), tuple(classes))) == set(range(len(classes))):
        return tuple(classes[place] for place in dict.fromkeys(places))
    return plain_order(classes) or tuple(classes)


def other_side(threshold: float) -> float:
    """The same threshold, on the other of two classes. It is rounded, so that it can be typed."""
    return float(f"{1 - threshold:.15g}")


def is_cut(threshold: float | None) -> bool:
    """Whether it matters which class the threshold is on."""
    return threshold is not None and threshold != 0.5


def unclear_threshold(labels: str) -> InputError:
    return InputError(
        f"A threshold is on the probability of one class, and {labels} do not say which. "
        "Name that class with --positive."
    )
