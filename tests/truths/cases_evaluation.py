"""The intervals of `evaluate` and `--estimate`. The truth is the exact figure of a very large sample."""

from functools import cache, partial

import known_risks as known
import numpy as np
from scipy.special import expit
from truths.harness import Case, stretch

from reticent.evaluation.measures import buy_comparisons
from reticent.evaluation.sample import Groups

EVERYONE = 400_000


def drawn(make, count, seed):
    return make(count, np.random.default_rng([seed, count]))


@cache
def population(make, bounds=None):
    rows = drawn(make, EVERYONE, 0)
    head = known.head_for(rows, bounds)
    return rows, head, known.exact_figures(rows, head)


def stretches(figures, truth, prefix=""):
    """A figure that is withheld claims nothing."""
    for name, figure in figures.items():
        if figure.value is not None and name in truth:
            yield prefix + name, stretch(truth[name], figure.value, figure.low, figure.high)


def figures_trial(make, count, epsilon, seed, copies=1):
    (everyone, head, truth), rows = population(make), drawn(make, count, seed)
    if copies > 1:
        people = np.repeat(np.arange(count), copies)
        rows = {name: cells[people] for name, cells in rows.items()} | {"id": people}
    sample = known.private(rows, head, epsilon, seed, copies)
    found = known.measures(head).buy(sample, 0.99 * sample.data.budget.share_left)
    yield from stretches(found.figures, truth)
    if found.curve and found.calibration and not found.classes:
        cut, band = (parts[seed % len(parts)] for parts in (found.curve, found.calibration))
        on_the_curve = {name: getattr(cut, name) for name in ("recall", "precision", "false_positive_rate")}
        yield from stretches(on_the_curve, known.exact_others(everyone, head, cut.risk), "curve: ")
        if (is_in := (band.start <= everyone["outputs"][:, 1]) & (everyone["outputs"][:, 1] < band.end)).any():
            inside = known.exact_others({name: cells[is_in] for name, cells in everyone.items()}, head)
            yield from stretches({"prevalence": band.observed, "mean_risk": band.predicted}, inside, "calibration: ")


def groups_trial(make, seed):
    """The small group is a twentieth of the rows, and like the rest."""
    (_, head, truth), rows = population(make), drawn(make, 20_000, seed)
    sample, own = (
        known.private(rows | {"group": (np.arange(20_000) < 1000).astype(int)}, head, 1, seed),
        known.measures(head),
    )
    own.buy(sample, 0.6)
    large, small = own.buy_groups(sample, Groups(lambda rows: rows.columns["group"], 2), 0.39)
    yield from stretches(large.figures, truth, "large group: ")
    yield from stretches(small.figures, truth, "small group: ")


def with_second_model(make, blur, count, generator):
    rows = make(count, generator)
    outputs, noise = rows["outputs"], blur * generator.standard_normal(count)
    if outputs.shape[1] == 2:
        risks = expit(np.log(outputs[:, 1] / outputs[:, 0]) + noise)
        return rows | {"second": np.c_[1 - risks, risks]}
    return rows | {"second": outputs + noise[:, None] * outputs.std()}


@cache
def true_gap(make):
    everyone, head, truth = population(make)
    ((name, second),) = known.exact_first(everyone | {"outputs": everyone["second"]}, head).items()
    return truth[name] - second


def comparison_trial(make, seed):
    head = population(make)[1]
    sample = known.private(drawn(make, 10_000, seed), head, 1, seed)
    models = {column: known.measures(head, column) for column in ("outputs", "second")}
    for_comparison = models["outputs"].comparison_share
    for one in models.values():
        one.buy(sample, (0.99 - for_comparison) / 2)
    (found,) = buy_comparisons(sample, models, for_comparison)
    yield from stretches({"difference": found.difference}, {"difference": true_gap(make)})


def sampled_by_outcome(count, generator):
    """Every case was kept, and one in ten of the others, who each stand for ten."""
    rows = known.people("very rare", 6 * count, generator)
    is_kept = (rows["y"] == 1) | (generator.random(6 * count) < 0.1)
    return {name: cells[is_kept] for name, cells in (rows | {"weight": np.where(rows["y"], 1.0, 10.0)}).items()}


def case(name, make, count=6000, epsilon=1, trials=30, tight=(), **options):
    return Case(f"evaluate: {name}", partial(figures_trial, make, count, epsilon, **options), trials, tight=tight)


def classes(shape):
    return partial(known.people, shape)


def amounts(shape):
    return partial(known.amounts, shape)


def times(shape):
    return partial(known.lifetimes, shape)


CASES = [
    case("rare outcome", classes("rare"), trials=80, tight=("auc", "prevalence", "curve: recall")),
    *(case(f"{shape} risks", classes(shape), trials=15) for shape in known.SHAPES if shape != "rare"),
    case("four classes", classes(4), trials=10),
    case("few people, small epsilon", classes("rare"), 2000, 0.3),
    case("three equal rows each", classes("common"), copies=3, trials=15),
    case("sampled by outcome, with weights", sampled_by_outcome, trials=15),
    case("normal errors", amounts("normal"), trials=80, tight=("coverage", "bias")),
    *(case(f"{shape} costs", amounts(shape), 10_000) for shape in known.FACTORS),
    case("even dropout", times("even dropout"), trials=80, tight=("concordance", "prevalence")),
    *(case(shape, times(shape), 10_000, trials=20) for shape in known.FOLLOW_UPS if shape != "even dropout"),
    *(
        Case(f"evaluate: groups of {name}", partial(groups_trial, make), 15)
        for name, make in {"risks": classes("common"), "costs": amounts("gamma"), "times": times("whole years")}.items()
    ),
    *(
        Case(f"evaluate: two models of {name}", partial(comparison_trial, partial(with_second_model, make, 0.4)), 20)
        for name, make in {
            "risks": classes("common"),
            "costs": amounts("lognormal"),
            "times": times("whole years"),
        }.items()
    ),
]
