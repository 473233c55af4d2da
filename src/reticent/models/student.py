"""The model that is published. It answers without limit, because it was made from paid values alone."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from reticent.answers import ABSTAINED, ANSWERED, Answers, Extras, Labels, codes_at, require_threshold
from reticent.errors import InputError
from reticent.features.column_counts import ColumnCounts
from reticent.features.encoding import Encoder, expected_by
from reticent.features.made_up import Sketch
from reticent.features.unread_cells import Gaps, columns_of, usual_gaps
from reticent.ledger.counters import Ask
from reticent.ledger.layout import Session
from reticent.models.head import BaseHead, GradientEvidence, Legend
from reticent.models.model import Model
from reticent.models.odds_ratios import OddsRatios
from reticent.models.predictors import POINTS_IN_A_LOGIT, POINTS_TO_DOUBLE, KernelModel, LearnerModel
from reticent.models.reasons import logits_of, pushes_toward, reason_names, worded
from reticent.options.option import Location
from reticent.privacy import purposes
from reticent.runs.receipt import Receipt
from reticent.tables import EVERY_COLUMN, Column, Expected, Selection, Table, Target
from reticent.tables.schema.targets import is_cut, plain_order, unclear_threshold, with_positive_last

if TYPE_CHECKING:
    from reticent.guards.certificate import Certificate

_ROWS_AT_ONCE = 20_000
_ALMOST_NOBODY = 0.015
_SIGMAS_TO_SHOW, _MOST_UNSHOWN = 6, 0.25  # about what a category's count must reach, and a limit on that as a share
_USUAL_ROWS, _FEWEST_OTHERS = 1000, 25


@dataclass(frozen=True)
class Head(BaseHead):
    """The classifier for one target."""

    target: Target
    model: KernelModel | LearnerModel
    class_weights: np.ndarray  # the answer is the class with the most probability times weight
    evidence: GradientEvidence | None = None  # for pooling and continuing
    is_order_chosen: bool = False  # whether the user said which class comes last, and so matters
    risk_percentiles: np.ndarray | None = None  # of the second of two classes, over the people that it learnt from

    @property
    def threshold(self) -> float | None:
        """To 15 digits, which undoes the rounding in the class weights."""
        if len(self.class_weights) != 2:
            return None
        return float(f"{self.class_weights[0] / self.class_weights.sum():.15g}")

    @property
    def knows_positive(self) -> bool:
        return self.is_order_chosen or plain_order(self.target.classes) == self.target.classes

    def deciding(self, threshold: float | None, positive: object) -> "Head":
        """The same model, with another threshold or with its other class as the positive one."""
        head = self
        if positive is not None:
            if len(classes := self.target.classes) != 2:
                raise InputError(f"--positive is for two classes, and the model has {len(classes)}. Leave it out.")
            head = replace(
                self if with_positive_last(classes, positive) == classes else self._reversed(), is_order_chosen=True
            )
        if threshold is None:
            return head
        require_threshold(threshold, self.target.classes)
        if is_cut(threshold) and threshold != head.threshold and not head.knows_positive:
            raise unclear_threshold(f"the labels {' and '.join(map(repr, self.target.classes))}")
        return replace(head, class_weights=np.array([threshold, 1 - threshold], dtype=float))

    def _reversed(self) -> "Head":
        return replace(
            self,
            target=replace(self.target, classes=self.target.classes[::-1]),
            model=self.model.reversed(),
            class_weights=self.class_weights[::-1].copy(),
            evidence=self.evidence and self.evidence.reversed(),
            risk_percentiles=None if self.risk_percentiles is None else 1 - self.risk_percentiles[::-1],
        )

    def outputs(self, encoder: Encoder, table: Table) -> np.ndarray:
        return self.model.probabilities(encoder, table)

    def labels(self, outputs: np.ndarray) -> Labels:
        statuses = np.full(len(outputs), ANSWERED, dtype=object)
        return Labels(self.target.classes, self.decide(outputs), statuses, outputs)

    def decide(self, probabilities: np.ndarray, threshold: float | None = None) -> np.ndarray:
        if (threshold := self.threshold if threshold is None else threshold) is not None:
            return codes_at(threshold, probabilities)
        return (probabilities * self.class_weights).argmax(axis=1)

    def reasons(self, encoder: Encoder, table: Table, count: int, usual: Table) -> list[np.ndarray]:
        """The cells that set a row apart from usual rows that get another answer, and so led to its own."""
        codes, chances = self.decide(self.outputs(encoder, table)), self.outputs(encoder, usual)
        cells = np.full((count, len(table)), "", dtype=object)
        for code in np.unique(codes):
            others = np.flatnonzero(self.decide(chances) != code)
            if len(others) < _FEWEST_OTHERS:  # the model gives nearly everyone this answer
                others = np.argsort(chances[:, code], kind="stable")[:_FEWEST_OTHERS]
            rows = table.take(own := np.flatnonzero(codes == code))
            pushes = pushes_toward(code, self.model, encoder, rows, usual.take(others))
            ways = np.full((len(rows), 1), f"toward {self.target.classes[code]}", dtype=object)
            toward = np.tile(np.eye(len(self.target.classes))[code] - 1 / len(self.target.classes), (len(rows), 1))
            cells[:, own] = worded(pushes, self.model, encoder, rows, count, ways, toward)
        return list(cells)

    def require_extras(self, wanted: Extras) -> None:
        if isinstance(self.model, OddsRatios) and wanted.interval is not None:
            self.model.require_interval(wanted.interval)
            wanted = replace(wanted, interval=None)
        super().require_extras(wanted)

    def extras_of(self, encoder: Encoder, table: Table, labels: Labels, wanted: Extras) -> dict[str, np.ndarray]:
        assert isinstance(self.model, OddsRatios) and wanted.interval
        return self.model.risk_intervals(encoder, table, wanted.interval)

    def points(self, encoder: Encoder, table: Table) -> np.ndarray:
        logits = logits_of(self.model, encoder, table)
        return np.asarray(POINTS_IN_A_LOGIT * (logits[:, 1:] - logits[:, :1]))

    def legends(self) -> list[Legend]:
        (first, *others), odds = self.target.classes, f"2 ^ (total / {POINTS_TO_DOUBLE})"
        step = f"Every {POINTS_TO_DOUBLE} points double the odds."
        return [Legend(f"The odds of {label} against {first} are {odds}.", step, label, first) for label in others]

    def outputs_apart(self, encoder: Encoder, table: Table) -> np.ndarray:
        if isinstance(self.model, LearnerModel):
            return self.model.probabilities_apart(encoder, table)
        return self.model.probabilities(encoder, table)

    def decide_apart(self, encoder: Encoder, table: Table) -> np.ndarray:
        """Decisions on private rows, each of which depends on its own row alone; -1 where there is none."""
        probabilities = self.outputs_apart(encoder, table)
        return np.where(np.isnan(probabilities).any(axis=1), -1, self.decide(probabilities))


@dataclass(frozen=True)
class Decision:
    """How a model turns the probability of the class that matters into an answer."""

    target: str
    positive: str
    threshold: float
    flagged: float | None  # about what share of people like those that it learnt from get that answer

    def __str__(self) -> str:
        rule = f"{self.target} = {self.positive!r} from a probability of {self.threshold:.6g} up"
        return rule if self.flagged is None else f"{rule}, which flags {self.share_flagged}"

    @property
    def share_flagged(self) -> str:
        assert self.flagged is not None
        if self.is_one_sided:
            return "almost nobody" if self.flagged < 0.5 else "almost everybody"
        return f"about {self.flagged:.0%} of people"

    @property
    def is_one_sided(self) -> bool:
        return self.flagged is not None and min(self.flagged, 1 - self.flagged) < _ALMOST_NOBODY


@dataclass(frozen=True, repr=False)
class Student(Model):
    kind, is_secret = "student", False
    encoder: Encoder
    heads: tuple[BaseHead, ...]
    receipt: Receipt
    sketch: Sketch | None = None  # of the rows that its encoder was fitted on
    selection: Selection = EVERY_COLUMN
    copied_from: tuple[str, ...] = ()  # the checksums of folders that hold this model with another threshold
    column_counts: tuple[ColumnCounts, ...] = ()  # for `drift`

    def __repr__(self) -> str:
        guarantee = f"epsilon={self.receipt.epsilon:g}, delta={self.receipt.delta:g}"
        return f"Student({guarantee if self.receipt.private else 'not private'}, method={self.receipt.method!r})"

    @property
    def targets(self) -> tuple[Target, ...]:
        return tuple(head.target for head in self.heads)

    @property
    def band(self) -> OddsRatios | None:
        """The model of a private guard, which gives no answer near the threshold."""
        model = self.heads[0].model
        return model if isinstance(model, OddsRatios) and model.gamma else None

    def opened(self, ledger: Location | None) -> "Student":
        return self

    @property
    def stored(self) -> "Student":
        return self

    @cached_property
    def expected(self) -> Expected:
        return expected_by(self.columns, self.targets, self.receipt.layout, self.encoder)

    @cached_property
    def schema(self) -> dict[str, Column | None]:
        return columns_of(self.encoder)

    @cached_property
    def usual_gaps(self) -> Mapping[str, Gaps]:
        noise = max((paid.sigma for paid in self.receipt.slices if paid.purpose == purposes.CATEGORIES), default=0)
        return usual_gaps(self.encoder, min(_SIGMAS_TO_SHOW * noise / self.receipt.noisy_units, _MOST_UNSHOWN))

    def usual_rows(self) -> Table:
        """Made up, and like those that it learnt from. They are the same each time."""
        return (self.sketch or Sketch.guess(self.encoder)).draw(self.encoder, _USUAL_ROWS, np.random.default_rng(0))

    def deciding(self, threshold: float | None = None, positive: object = None) -> "Student":
        if threshold is None and positive is None:
            return self
        heads = tuple(head.deciding(threshold, positive) for head in self.heads)
        turned = {new.target.name for old, new in zip(self.heads, heads, strict=True) if old.target != new.target}
        estimates = tuple(one.reversed() if one.target in turned else one for one in self.receipt.estimates)
        return replace(self, heads=heads, receipt=replace(self.receipt, estimates=estimates))

    def decisions(self) -> list[Decision]:
        """One for each target with two classes."""
        found = []
        for head in self.heads:
            if isinstance(head, Head) and head.threshold is not None:
                risks = head.risk_percentiles
                if risks is None and not self.encoder.has_wide:
                    risks = head.outputs(self.encoder, self.usual_rows())[:, 1]
                flagged = None if risks is None else round(float(np.mean(risks >= head.threshold)), 3)
                found.append(Decision(head.target.name, head.target.classes[1], head.threshold, flagged))
        return found

    def prepare(self, table: Table) -> Answers:
        by_target = {}
        for head in self.heads:
            scores = np.empty((len(table), len(head.target.classes) or 1))
            for positions, block in table.blocks(_ROWS_AT_ONCE):
                scores[positions] = head.outputs(self.encoder, block)
            by_target[head.target.name] = labels = head.labels(scores)
            if self.band and self.band.has_band and head.threshold is not None:
                is_clear = self.band.is_clear(self.encoder, table, head.threshold)
                by_target[head.target.name] = labels.only(is_clear, ABSTAINED)
        return Answers(by_target)

    def draw(self, session: Session, prepared: Answers, asks: Sequence[Ask]) -> Answers:
        """A student has no budget, but its callers may have quotas."""
        is_granted, targets = np.zeros(len(prepared.statuses), dtype=bool), len(self.heads)
        for ask in asks:
            rows = ask.allowance.grant(targets * (ask.rows.stop - ask.rows.start)) // targets
            ask.charge(targets * rows)
            is_granted[ask.rows.start : ask.rows.start + rows] = True
        return Answers({name: labels.only(is_granted) for name, labels in prepared.by_target.items()})

    def require_reasons(self, count: int) -> None:
        if isinstance(count, bool) or not (isinstance(count, Integral) and 0 <= count <= len(self.columns)):
            raise InputError(f"This model reads {len(self.columns)} columns, so it cannot give {count!r} reasons.")

    def reasons(self, table: Table, count: int) -> dict[str, np.ndarray]:
        usual = self.usual_rows()
        cells = [column for head in self.heads for column in head.reasons(self.encoder, table, count, usual)]
        return dict(zip(reason_names([target.name for target in self.targets], count), cells, strict=True))

    def require_extras(self, wanted: Extras) -> list[str]:
        for head in self.heads:
            head.require_extras(wanted)
        return [caution for head in self.heads for caution in head.cautions(wanted)]

    def extras(self, table: Table, answers: Answers, wanted: Extras) -> dict[str, np.ndarray]:
        return {
            name + f"_{head.target.name}" * (len(self.heads) > 1): column
            for head in self.heads
            for name, column in head.extras_of(self.encoder, table, answers.by_target[head.target.name], wanted).items()
        }

    def summary(self) -> dict[str, Any]:
        name = getattr(self.heads[0].model, "name", "kernel")
        facts = {head.target.name: found for head in self.heads if (found := head.summary())}
        bought: dict[str, Any] = {"targets": facts} if facts else {}
        bought |= {"decisions": list(map(asdict, self.decisions())), **asdict(self.selection)}
        bought |= {"text_model": asdict(own)} if (own := self.encoder.text_model) else {}
        bought |= {"gate": "band", "gamma": self.band.gamma} if self.band else {}
        return self._summary(safe_to_publish=self.receipt.private, **asdict(self.receipt), model=name, **bought)

    def exact_scores(self, table: Table, target: int) -> np.ndarray:
        return self.heads[target].outputs(self.encoder, table)

    def certificate(self, nothing: "Certificate") -> "Certificate":
        if self.band:
            return self.band.certificate(nothing)
        return nothing.voided("a student is published whole, so an attacker needs no queries")

    def _answer(self, table: Table, caller: str) -> Answers:
        return self.prepare(table)
