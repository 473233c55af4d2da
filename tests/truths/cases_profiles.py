"""The intervals of `describe`, and the false alarms of `drift`, at ε = 1. The truth is that of a finite population."""

from functools import cache, partial

import numpy as np
import pandas as pd
from truths.harness import Case, stretch

import reticent

SIZE = 400_000
SHAPES = {
    "normal": lambda generator: generator.normal(50, 10, SIZE).round(1),
    "lognormal": lambda generator: generator.lognormal(5, 1.5, SIZE).round(2),
    "Pareto": lambda generator: generator.pareto(2.5, SIZE).round(4),
    "95% zero": lambda generator: (generator.random(SIZE) < 0.05) * generator.lognormal(7, 1, SIZE).round(),
    "tied": lambda generator: generator.poisson(2, SIZE),
    "half missing": lambda generator: np.where(
        generator.random(SIZE) < 0.5, np.nan, generator.gamma(2, 3, SIZE).round(2)
    ),
}


@cache
def population():
    generator = np.random.default_rng(0)
    rows = pd.DataFrame({name: draw(generator) for name, draw in SHAPES.items()})
    return rows.assign(ward=np.where(rows.normal > 58, "x", generator.choice(list("yz"), SIZE, p=[0.96, 0.04])))


@cache
def truths(group):
    rows = population() if group is None else population().query("ward == @group")
    numbers = rows[list(SHAPES)]
    return (
        numbers.mean(),
        numbers.quantile([0.25, 0.5, 0.75], interpolation="lower"),
        numbers.isna().mean(),
        rows.ward.value_counts(normalize=True),
    )


def sample(people, rows_each, seed):
    """A person's rows are all alike, which is the worst case."""
    rows = population().sample(people, replace=True, random_state=seed).assign(person=np.arange(people))
    return rows.iloc[np.repeat(np.arange(people), rows_each)]


def profile_of(rows, seed, **options):
    return reticent.describe(rows, epsilon=1, unit="person", dataset="d", insecure_seed=seed, **options)


def trial(people, rows_each, group, seed):
    found = profile_of(sample(people, rows_each, seed), seed, by=group and "ward").summary()
    columns, (means, quartiles, missing, wards) = (found["groups"][group] if group else found)["columns"], truths(group)
    for name in SHAPES.keys() & columns.keys():
        claims = {
            f"mean, {name}": (means[name], columns[name]["mean"]),
            "missing": (missing[name], columns[name]["missing"]),
        }
        claims["quartile"] = quartiles[name].iloc[seed % 3], columns[name]["quartiles"][seed % 3]
        yield from (
            (claim, stretch(truth, **figure))
            for claim, (truth, figure) in claims.items()
            if figure["value"] is not None
        )
    if not group:
        yield "share", stretch(wards["x"], **columns["ward"]["frequencies"]["x"])


def unchanged(seed):
    rows = sample(4000, 1, seed)
    model = reticent.train(rows, target="ward", epsilon=1, unit="person", dataset="d", insecure_seed=seed)
    for claim, earlier in {"no change from a profile": profile_of(rows, seed), "no change from a model": model}.items():
        found = reticent.drift(earlier, data=sample(6000, 1, seed + 10**6), epsilon=0.5, insecure_seed=seed)
        yield claim, np.inf if found.changed else 0


CASES = [
    Case("describe: 15,000 rows", partial(trial, 15_000, 1, None), 6),
    Case("describe: 2,000 people with three rows", partial(trial, 2000, 3, None), 25, tight=("missing",)),
    Case("describe: a group of a fifth", partial(trial, 8000, 1, "x"), 6),
    Case("drift", unchanged, 4, 0.02),
]
