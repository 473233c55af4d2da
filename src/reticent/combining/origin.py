"""A published model as a source of another. It may come from anywhere, so all that it says is checked."""

import math
import numbers
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from reticent.accounting.curves import mu_for
from reticent.accounting.guarantee import Guarantee
from reticent.errors import InputError, describe, listing
from reticent.features.columns import NumberEncoding
from reticent.features.embeddings import GradientOrientations
from reticent.features.made_up import Sketch
from reticent.features.text_model import TextModel
from reticent.features.vectors import TextEncoding, UnitLength, VectorEncoding
from reticent.models.predictors import KernelModel
from reticent.models.student import Head, Student
from reticent.runs.receipt import Source
from reticent.tables import Table, Target
from reticent.tables.names import renames

ROWS = 2000
_MOST_UNITS = 1e10
# Noise matters as much as sampling where units times μ² is about this, for each class after the first.
_EVEN_NOISE = 60


@dataclass(frozen=True)
class Origin:
    name: str
    student: Student

    @classmethod
    def checked(cls, name: str, student: Student) -> "Origin":
        origin = cls(name, student)
        try:
            origin._require_usable_kind()
            origin._try()
        except InputError as error:
            raise InputError(f"{name} cannot be built on. {error}") from error
        except Exception as error:
            raise InputError(f"{name} is damaged ({describe(error)}). Ask for a new copy.") from error
        return origin

    @cached_property
    def sources(self) -> tuple[Source, ...]:
        return tuple(replace(one, name=one.name or self.name) for one in self.student.receipt.runs)

    @property
    def learnt_from(self) -> tuple[Source, ...]:
        return tuple(one for one in self.sources if not one.is_profile)

    @property
    def signal(self) -> float:
        """The most units times μ of any of its runs."""
        return max(one.noisy_units * mu_for(one.epsilon, one.delta) for one in self.sources)

    @cached_property
    def rows(self) -> Table:
        """Made up, and like those that it learnt from. They are the same each time, so that pooling is repeatable."""
        encoder = self.student.encoder
        return (self.student.sketch or Sketch.guess(encoder)).draw(encoder, ROWS, np.random.default_rng(0))

    @property
    def passed_over(self) -> tuple[str, ...]:
        return tuple(map(str, self.student.sketch.passed_over)) if self.student.sketch else ()

    @property
    def heads(self) -> list[Head]:
        return [head for head in self.student.heads if isinstance(head, Head)]

    def spelled_as(self, names: Iterable[str]) -> "Origin":
        """With those of these names that are other spellings of its columns'."""
        new = renames(self.student.encoder.names, names)
        columns = (replace(c, name=new.get(c.name, c.name)) for c in self.student.encoder.columns)  # type: ignore[type-var]
        encoder = replace(self.student.encoder, columns=tuple(columns))
        return Origin(self.name, replace(self.student, encoder=encoder)) if new else self

    def head(self, target: Target) -> Head:
        return next(head for head in self.heads if head.target.name == target.name)

    def require_targets(self, wanted: dict[str, tuple[str, ...] | None], whose: str) -> None:
        """By name, with their classes where those are known. The order of either does not matter."""
        own = {target.name: target.classes for target in self.student.targets}
        if own.keys() != wanted.keys():
            raise InputError(
                f"{self.name} predicts {listing(own)}, and {whose} predicts {listing(wanted)}. The targets must be the "
                "same, and have the same names."
            )
        for name, classes in wanted.items():
            if classes is not None and set(classes) != set(own[name]):
                raise InputError(
                    f"The classes of {name!r} are {listing(own[name])} in {self.name}, and {listing(classes)} in "
                    f"{whose}. They must be the same: train every model with one list in --classes."
                )

    def _require_usable_kind(self) -> None:
        student = self.student
        if others := [head.target.kind for head in student.heads if not isinstance(head, Head)]:
            raise InputError(f"Only classifiers can be pooled or continued, and its task is {others[0]}.")
        for column in student.encoder.columns:
            stages = column.stages if isinstance(column, VectorEncoding) else ()
            is_fitted = not all(isinstance(stage, UnitLength | GradientOrientations | TextModel) for stage in stages)
            if is_fitted or (isinstance(column, VectorEncoding) and not column.is_wide):
                raise InputError(
                    f"Its column {column.name!r} goes through an extractor or features from public rows, and no rows "
                    "like those can be made up. Train it without --extractor and --public."
                )
        is_built_in = all(isinstance(head.model, KernelModel) for head in self.heads)
        is_narrowed = any(isinstance(column, TextEncoding) and not column.is_wide for column in student.encoder.columns)
        if is_narrowed or (student.encoder.has_wide and not is_built_in):
            raise InputError("It reads text or vectors, so it must be trained by descent, and without --model.")

    def _try(self) -> None:
        """Whatever would fail later, or quietly spoil the result, fails here."""
        for one in self.sources:
            Guarantee(one.epsilon, one.delta)
            if one.payer and one.payer.cap:
                Guarantee(*one.payer.cap)
            texts = (one.name, one.dataset, one.release, one.unit or "", one.payer.id if one.payer else "")
            if not all(isinstance(text, str) for text in texts) or not isinstance(one.private, bool):
                raise ValueError("a run's record has a field of the wrong type")
            if not (isinstance(one.noisy_units, numbers.Real) and 1 <= one.noisy_units <= _MOST_UNITS):
                raise ValueError(f"it claims {one.noisy_units!r} units")
        if self.student.receipt.private is not all(one.private for one in self.sources):
            raise ValueError("it disagrees with its own sources on whether it is private")
        encoder, releases = self.student.encoder, {one.release for one in self.sources}
        points = encoder.coordinates(rows := self.rows.take(np.arange(200)))
        arrays = [points, *(column.knots for column in encoder.columns if isinstance(column, NumberEncoding))]
        for head in self.heads:
            arrays += [head.model.probabilities(encoder, rows) @ np.log(head.class_weights)]
            if isinstance(head.model, KernelModel) and head.model.wide_weights is not None:
                arrays.append(head.model.wide_weights)
            for part in head.evidence.parts if head.evidence else ():
                if not part.releases or not releases.issuperset(part.releases) or len(head.target.classes) != 2:
                    raise ValueError("its evidence is not that of its runs")
                arrays += [part.features(points) @ part.response.T @ part.values, np.log([head.evidence.scale])]  # type: ignore[union-attr]
        if not all((np.abs(array) < 1e30).all() for array in arrays):
            raise ValueError("some of its numbers are not finite")


def knowledge(source: Source, classes: int) -> float:
    """What a run knows, as the number of units that would tell as much without noise."""
    units, mu = source.noisy_units, mu_for(source.epsilon, source.delta)
    return 0.0 if source.is_profile else units / (1 + _EVEN_NOISE * math.sqrt(classes - 1) / (units * mu**2))
