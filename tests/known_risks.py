"""Populations whose outcomes and predictions are given, and evaluations of them that need no model, file or ledger.

A population is a dict of columns. Its true figures come from scikit-learn and NumPy, and from the exact concordance,
which has a test against its definition.
"""

import numpy as np
from scipy.special import expit, softmax
from sklearn import metrics

from reticent.accounting.guarantee import Guarantee
from reticent.evaluation import MEASURES
from reticent.evaluation.exact import concordance
from reticent.evaluation.measures import EvaluationSettings
from reticent.evaluation.sample import buy_sample
from reticent.models.numeric_heads import NumberHead, TimeHead
from reticent.models.student import Head
from reticent.privacy import PrivateDataset
from reticent.privacy.budget import PrivacyBudget
from reticent.privacy.noise import SeededEntropy
from reticent.tables import NumberTarget, Table, Target, TimeTarget, text_array
from reticent.targets.conformal import Intervals
from reticent.targets.distribution import Warp
from reticent.targets.weights import Weighting

# From a standard normal signal to the true logit, and to the model's risk.
SHAPES = {
    "rare": (lambda x: 0.7 * x - 2.3, lambda x: expit(0.7 * x - 2.3)),
    "very rare": (lambda x: 0.9 * x - 3.3, lambda x: expit(0.9 * x - 3.3)),
    "common": (lambda x: 1.2 * x - 1.5, lambda x: expit(1.2 * x - 1.5)),
    "sharp": (lambda x: 5 * x - 8, lambda x: expit(5 * x - 8)),
    "narrow": (lambda x: x - 2, lambda x: expit(0.01 * x - 2)),
    "tied": (lambda x: x - 1.5, lambda x: expit(np.round(x) - 1.5)),
    "overconfident": (lambda x: 2 * x - 1, lambda x: expit(40 * x - 20)),
    "useless": (lambda x: 0 * x - 1.5, lambda x: expit(x - 2)),
}
# From a generator and a size to what multiplies the mean cost.
FACTORS = {
    "gamma": lambda generator, size: generator.gamma(2, 0.5, size),
    "lognormal": lambda generator, size: generator.lognormal(-0.32, 0.8, size),
    "very skewed lognormal": lambda generator, size: generator.lognormal(-1.125, 1.5, size),
    "Pareto": lambda generator, size: 1.5 * generator.pareto(2.5, size),
    "80% zero": lambda generator, size: 5 * (generator.random(size) < 0.2) * generator.lognormal(-0.5, 1, size),
    "99% zero": lambda generator, size: 100 * (generator.random(size) < 0.01) * generator.lognormal(-0.5, 1, size),
}
# From a generator and a size to the times at which people leave, and from a time to how it is written down.
FOLLOW_UPS = {
    "even dropout": (lambda generator, size: generator.uniform(0, 10, size), np.asarray),
    "whole years": (lambda generator, size: generator.uniform(0, 8, size), np.ceil),
    "years in days": (lambda generator, size: generator.uniform(0, 8, size), lambda t: np.ceil(t / 0.73) * 0.73),
    "early dropout": (lambda generator, size: np.where(generator.random(size) < 0.6, 0.02, 9.0), np.asarray),
    "heavy dropout": (lambda generator, size: generator.exponential(1.5, size), np.asarray),
    "many at time 0": (lambda generator, size: generator.uniform(0, 10, size), lambda t: t * (t > 0.5)),
}
AT = 3.0  # the time of the risks


def people(shape, count, generator):
    """Each one's probabilities, by class, and true class."""
    if isinstance(shape, int):
        risks = softmax(1.5 * generator.standard_normal((count, shape)) + np.linspace(0, 1, shape), axis=1)
        labels = (generator.random(count)[:, None] > risks.cumsum(axis=1)).sum(axis=1).clip(max=shape - 1)
        return {"outputs": risks, "y": labels}
    signal, (truth, model) = generator.standard_normal(count), SHAPES[shape]
    risks = model(signal)
    return {"outputs": np.c_[1 - risks, risks], "y": (generator.random(count) < expit(truth(signal))).astype(int)}


def amounts(shape, count, generator):
    """Values with normal errors, or costs with one of the FACTORS."""
    signal = generator.standard_normal(count).clip(-3.5, 3.5)
    if shape == "normal":
        return {"outputs": (50 + 8 * signal)[:, None], "y": 50 + 8 * signal + generator.normal(1, 10, count)}
    means = 100 * np.exp(0.6 * signal)
    return {"outputs": means[:, None], "y": means * FACTORS[shape](generator, count)}


def lifetimes(shape, count, generator, strength=1.0, rate=0.25):
    """The model's score is the true log hazard ratio."""
    scores, (leaving, written) = strength * generator.standard_normal(count), FOLLOW_UPS[shape]
    times, ends = written(generator.exponential(np.exp(-scores) / rate)), written(leaving(generator, count))
    return {"outputs": scores[:, None], "y": np.minimum(times, ends), "event": times <= ends, "uncensored": times}


def head_for(rows, bounds=None):
    """One that could have given the population's outputs."""
    outputs, values = rows["outputs"], rows["y"]
    if "event" in rows:
        times = np.linspace(0, 8, 5)
        return TimeHead(TimeTarget("y", event="event"), None, None, times, times / 4, np.exp(-times / 4))
    if outputs.shape[1] > 1:
        return Head(Target("y", tuple(map(str, range(outputs.shape[1])))), None, np.ones(outputs.shape[1]))
    warp = Warp.fit(np.quantile(values, np.linspace(0.005, 0.995, 200)), may_curve=True)
    radius = np.quantile(np.abs(warp(values) - warp(outputs[:, 0])), [0.9])
    intervals = Intervals(warp, 0, radius, np.array(bounds or (-np.inf, np.inf)), np.zeros(1), 0, 1000)
    link = np.array([[0, 1], [outputs.min(), 2 * outputs.max()]])
    return NumberHead(NumberTarget("y", bounds=bounds), None, link, intervals)


def measures(head, column="outputs", **wishes):
    return MEASURES[head.target.kind](
        head, column, EvaluationSettings(at=AT if isinstance(head, TimeHead) else None, **wishes)
    )


def private(rows, head, epsilon, seed, rows_each=1):
    """A sample of the rows. Columns named `id` and `weight` are those."""
    budget = PrivacyBudget(Guarantee(epsilon, 1e-6), SeededEntropy(seed), shows_keys=True)
    budget.rehearse()
    columns = dict(rows)
    for name in ("y",) if head.target.classes else {"event"} & rows.keys():
        columns[name] = text_array(list(map(str, range(10)))).take(rows[name].astype(int))
    data = PrivateDataset(Table(columns, len(rows["y"])), "id" if "id" in rows else None, budget)
    units = len(np.unique(rows.get("id", np.arange(len(rows["y"])))))
    return buy_sample(data, units, Weighting(rows_each, "weight" if "weight" in rows else None), head.target)[0]


def exact_figures(rows, head, threshold=0.5):
    return exact_first(rows, head) | exact_others(rows, head, threshold)


def exact_first(rows, head):
    """The figure that models are compared on."""
    outputs, values, weights = rows["outputs"], rows["y"], rows.get("weight")
    if isinstance(head, NumberHead):
        return {"rmse": np.sqrt(np.average((outputs[:, 0] - values) ** 2, weights=weights))}
    if isinstance(head, TimeHead):
        return {"concordance": concordance(values, rows["event"], outputs[:, 0])}
    risks = outputs if outputs.shape[1] > 2 else outputs[:, 1]
    return {"auc": metrics.roc_auc_score(values, risks, multi_class="ovr", sample_weight=weights)}


def exact_others(rows, head, threshold=0.5):
    outputs, values, weights = rows["outputs"], rows["y"], rows.get("weight", np.ones(len(rows["y"])))

    def mean(of, among=True):
        return np.sum(of * among * weights) / max(np.sum(among * weights), 1e-300)

    if isinstance(head, TimeHead):
        return {"mean_risk": mean(head.risks(outputs[:, 0], AT)), "prevalence": mean(rows["uncensored"] <= AT)}
    if isinstance(head, NumberHead):
        errors, (lower, upper) = outputs[:, 0] - values, head.intervals.around(outputs[:, 0], head.intervals.radii[0])
        return {
            "mae": mean(np.abs(errors)),
            "r2": metrics.r2_score(values, outputs[:, 0], sample_weight=weights),
            "coverage": mean((lower <= values) & (values <= upper)),
            "bias": mean(errors),
            "mean_prediction": mean(outputs[:, 0]),
        }
    if (classes := outputs.shape[1]) > 2:
        answers = outputs.argmax(axis=1)
        return {
            "accuracy": mean(answers == values),
            "recall": np.mean([mean(answers == code, values == code) for code in range(classes)]),
            "precision": np.mean([mean(values == code, answers == code) for code in range(classes)]),
            "brier": mean(((outputs - np.eye(classes)[values]) ** 2).mean(axis=1)),
        }
    flagged = outputs[:, 1] >= threshold
    return {
        "recall": mean(flagged, values == 1),
        "false_positive_rate": mean(flagged, values == 0),
        "accuracy": mean(flagged == values),
        "brier": mean((outputs[:, 1] - values) ** 2),
        "prevalence": mean(values),
        "mean_risk": mean(outputs[:, 1]),
    } | ({"precision": mean(values, flagged)} if flagged.any() else {})
