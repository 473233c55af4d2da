"""A target that is one of several classes: buying the class list, and the logistic loss."""

import functools
import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import scipy

from reticent.errors import InputError, listing
from reticent.privacy import PrivateDataset, purposes
from reticent.tables import Table, Target, Task, codes_among, parse_numbers, text_array
from reticent.tables.cells.categories import merged_spellings
from reticent.tables.cells.values import NO_LABEL
from reticent.tables.limits import require_few_classes
from reticent.tables.reading.roles import USE_REGRESSION
from reticent.tables.schema.targets import plain_order, with_positive_last
from reticent.targets.outcome import Count
from reticent.targets.weights import WEIGHT, buy_weight_counts, row_weights

_MOST_NUMBERED_CLASSES = 50  # more distinct numbers than this, with many of them rare, are a measurement
_MANY_NUMBERS = 5  # from which numbered classes may well be amounts
_CLIPPED_CHANCE = 0.87  # of a residual that reaches the clip, for each unit of the clip, on a row of usual length
_CLASSES_FOR_A_TAIL = 6
_KEY_SHARE = 0.499  # half of the δ for keys goes to class lists, and the other half is left for categories


@dataclass(frozen=True)
class Classes:
    target: Target
    counts: np.ndarray  # noisy, and at least 1
    unlisted: float = 0.0  # about how many units have a label that is too rare to show; 0 if that is lost in the noise
    was_found: bool = False  # and not declared
    unweighted: np.ndarray | None = None  # the counts, if those above have been shared out by weight
    heaviest: np.ndarray | None = None  # the limit on the weights in each class, where that of all classes is 1
    calibration_need = 1.0

    @classmethod
    def buy(cls, data: PrivateDataset, task: Task, name: str, units: Count) -> "Classes":
        part = 1 / len(task.targets)
        found = (
            _counted(data, Target(name, task.classes), part)
            if task.classes
            else _found(data, name, units, part, task.positive)
        )
        return found if task.weight is None else _weighed(data, found, units, part)

    @staticmethod
    def share_set_apart(units: float) -> float:
        return 0.0

    @property
    def shares_of_units(self) -> np.ndarray:
        counts = self.counts if self.unweighted is None else self.unweighted
        return np.asarray(counts / counts.sum())

    def thinned(self, chance: float) -> "Classes":
        return replace(self, counts=np.maximum(self.counts * chance, 1))

    def strata(self, rows: Table) -> np.ndarray:
        return self.target.codes(rows)

    @property
    def notes(self) -> list[str]:
        rare = (
            f"About {self.unlisted:.0f} units have a label in {self.target.name!r} that is too rare to publish, and it "
            "will never be predicted. Declare the classes with --classes to keep it."
        )
        values = parse_numbers(text_array(self.target.classes))
        is_ordered = self.was_found and len(values) >= _MANY_NUMBERS and not np.isnan(values).any()
        unordered = (
            f"The {len(values)} numbers in {self.target.name!r} are learnt as unordered classes. {USE_REGRESSION}"
        )
        return [rare] * bool(self.unlisted) + [unordered] * is_ordered

    @property
    def outputs(self) -> int:
        """Two classes share one, the difference of their logits over √2."""
        return 1 if len(self.counts) == 2 else len(self.counts)

    @property
    def baseline(self) -> np.ndarray:
        logs = np.log(self.counts) - np.log(self.counts).mean()
        return logs[1:] * math.sqrt(2) if len(logs) == 2 else logs

    def as_logits(self, outputs: np.ndarray) -> np.ndarray:
        return by_class(outputs)

    def curvature(self, outputs: np.ndarray) -> np.ndarray:
        return 1 - (scipy.special.softmax(by_class(outputs), axis=1) ** 2).sum(axis=1)

    def clipping_bias(self, outputs: np.ndarray, clip: float) -> np.ndarray:
        """Clipping weakens surprises. Most are the rarer class's, so that class looks rarer still."""
        if self.outputs > 1:
            return np.zeros(self.outputs)
        chances = scipy.special.softmax(by_class(outputs), axis=1)
        kept = np.minimum(1, _CLIPPED_CHANCE * clip / np.maximum(chances, 1e-9))
        return np.average(np.diff(np.log(kept)), 0, chances.prod(axis=1) + 1e-9) / math.sqrt(2)

    def examples(self, rows: Table) -> tuple[np.ndarray, np.ndarray]:
        codes = self.target.codes(rows)
        return codes, codes >= 0

    def loss(self, logits: np.ndarray, targets: np.ndarray) -> np.ndarray:
        root_two = np.float32(math.sqrt(2))
        if len(logits) == 1:
            return root_two * (1 / (1 + np.exp(-np.clip(root_two * logits, -30, 30))) - (targets == 1))
        chances = np.exp(np.maximum(logits - logits.max(axis=0), -30))
        chances /= functools.reduce(np.add, chances)  # NumPy's own sum changes its order with the number of rows
        return chances - (targets == np.arange(len(logits))[:, None])


def by_class(outputs: np.ndarray) -> np.ndarray:
    """From rows by outputs to rows by classes."""
    return outputs if outputs.shape[1] > 1 else np.hstack([-outputs, outputs]) / math.sqrt(2)


def _counted(data: PrivateDataset, target: Target, part: float) -> Classes:
    size = len(target.classes) + 1
    found, sigma = data.histogram(
        purposes.CLASS_COUNTS.of(target.name),
        purposes.CLASS_COUNTS.most * part,
        lambda rows: target.codes(rows) + 1,
        size,
    )
    others, counts = found[0], found[1:]
    if counts.sum() < 4 * sigma * math.sqrt(len(counts)) < others / 5:
        raise InputError(
            f"Hardly any label in {target.name!r} is among the declared classes ({listing(target.classes)}). "
            "Spell the classes as the file does."
        )
    return Classes(target, np.maximum(counts, 1))


def _weighed(data: PrivateDataset, classes: Classes, units: Count, part: float) -> Classes:
    """The same number of units, shared between the classes as their weight is."""
    groups, purpose = (classes.target.codes, len(classes.counts)), purposes.CLASS_WEIGHTS.of(classes.target.name)
    heaviest = buy_weight_counts(data, WEIGHT, units.value, part, groups).limits.clip(max=1)
    weights = partial(balanced_weights, classes.target, heaviest)
    totals, sigma = data.clipped_sum(
        purpose, purposes.CLASS_WEIGHTS.most * part, lambda rows: weights(rows)[WEIGHT][:, None], 1.0, groups
    )
    totals = np.maximum(totals[:, 0], sigma / 2) * heaviest
    counts = np.maximum(totals / totals.sum() * classes.counts.sum(), 1)
    return replace(classes, counts=counts, unweighted=classes.counts, heaviest=heaviest)


def balanced_weights(target: Target, heaviest: np.ndarray, rows: Table) -> dict[str, np.ndarray]:
    """The heaviest rows of each class count in full, so that a class of light rows is not lost in the noise."""
    return {WEIGHT: np.minimum(row_weights(rows) / heaviest[target.codes(rows)], 1).astype(np.float32)}


def _found(data: PrivateDataset, name: str, units: Count, part: float, positive: str | None) -> Classes:
    """Show the labels that enough units hold. A second, dearer look follows if the first misses too many."""
    # The threshold is about five sigma. A small table needs the budget to show its common classes; a large one can
    # spare it to show its rare ones.
    first, labels = (
        float(np.clip(units.value * data.budget.mu / 150_000, purposes.CLASS_LIST.least, 0.08)),
        partial(Table.text, name=name),
    )
    spelled: dict[str, int] = {}
    has_tail = False
    for is_second in (False, True):
        share = (purposes.CLASS_LIST.most if has_tail else 0.15) if is_second else first
        spelled |= data.common_keys(purposes.CLASS_LIST.of(name), share * part, _KEY_SHARE * part / 2, [labels])[0]
        shown = merged_spellings(spelled)
        classes = sorted(label for label in shown if label not in NO_LABEL)
        unlisted = units.value - sum(shown.values())
        if unlisted < 3 * math.hypot(units.sigma, data.budget.events[-1].sigma * math.sqrt(len(shown))):
            unlisted = 0.0
        if positive and (codes_among(text_array([positive]), tuple(classes)) < 0).all():
            # The user has named it, so it needs no threshold. Most likely it is what the other labels leave over.
            shown[positive], classes, unlisted = (
                max(1, round(units.value - sum(shown.values()))),
                [*classes, positive],
                0.0,
            )
        # Many classes that thin out toward the threshold are likely to go on below it.
        thin = min(15 * data.budget.events[-1].sigma, units.value / max(len(classes), 1) / 4)
        has_tail = len(classes) >= _CLASSES_FOR_A_TAIL and min(shown.values()) < thin
        if len(classes) >= 2 and unlisted < 0.03 * units.value and not has_tail:
            break
    values = parse_numbers(text_array(classes))
    are_numbers = not np.isnan(values).any()
    if len(classes) < 2 or unlisted > 0.5 * units.value:
        raise _diagnosis(data, name, units, classes)
    if are_numbers and len(classes) > 10 and (values != np.floor(values)).any():
        raise _continuous(name)
    if (
        are_numbers
        and unlisted > 0.03 * units.value
        and _has_more_than(data, name, _MOST_NUMBERED_CLASSES, 0.02 * part)
    ):
        raise _continuous(name)
    require_few_classes(len(classes), repr(name))
    if are_numbers:
        classes = [classes[position] for position in np.argsort(values, kind="stable")]
    classes = list(with_positive_last(classes, positive) if positive else plain_order(classes) or classes)
    counts = np.array([shown[label] for label in classes], dtype=float)
    return Classes(Target(name, tuple(classes)), counts, unlisted, was_found=True)


def _has_more_than(data: PrivateDataset, name: str, labels: int, share: float) -> int:
    """The noisy number of different labels, if it is surely more than so many, and otherwise 0."""
    (count,), sigma = data.spread(
        purposes.DISTINCT_LABELS.of(name), share, "distinct values", [partial(Table.text, name=name)]
    )
    return int(count) if count > labels + 3 * sigma else 0


def _diagnosis(data: PrivateDataset, name: str, units: Count, classes: list[str]) -> InputError:
    """The run cannot go on, so the rest of its budget buys the reason."""
    if distinct := _has_more_than(data, name, 10, data.budget.share_left / 2):
        purpose, share = purposes.DISTINCT_LABELS.of(name), data.budget.share_left
        numeric, _ = data.histogram(purpose, share, lambda rows: np.isnan(parse_numbers(rows.text(name))), 1)
        if numeric[0] > units.value / 2:
            return _continuous(name)
        return InputError(
            f"{name!r} has about {distinct} different labels, most of them too rare to show privately. "
            "Merge them, or declare the ones to predict with --classes."
        )
    found = f"only one class, {classes[0]!r}" if len(classes) == 1 else f"{len(classes)} classes"
    return InputError(
        f"Too few rows to find the classes of {name!r} privately: about {units.value:.0f} units show {found}. "
        "Declare them with --classes, or use more rows or a larger epsilon."
    )


def _continuous(name: str) -> InputError:
    return InputError(
        f"The target {name!r} is continuous, and a classifier needs classes. {USE_REGRESSION} "
        "Or cut it into bands first, or declare its values with --classes if they really are labels."
    )
