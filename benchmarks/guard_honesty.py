"""How often a band's certificate fails on real data.

A table is the population, so the fit to all of it is the ideal model. Each guard is built on a resample. One attacker
searches among valid rows. The other count is of the fits whose error is larger than the band allows for, which no
attacker can beat.

uv run benchmarks/guard_honesty.py DATA [--model additive] [--tables adult bank] [--resamples 200]
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from reticent.guards.band.radius import error_sizes
from reticent.guards.building import LabelledRows
from reticent.guards.calibration import GateSettings
from reticent.guards.gate import NO_RESPONSE
from reticent.guards.methods import Family
from reticent.tables import Table, Target, read_table

TABLES = "adult bank credit_default flchain credit_scoring magic"
STARTS, CELLS = 16, 24


def search(scorer, ideal, table, options, generator):
    """Rows made of real cells, changed a column at a time towards a large error on the ideal model's boundary."""
    names = scorer.inputs.names

    def rows_of(places):
        return Table({n: table.select([n]).take(places[:, j]).columns[n] for j, n in enumerate(names)}, len(places))

    cells = np.column_stack([options[name] for name in names])
    base = scorer.basis(rows_of(cells[:1]))
    moves = []  # the features of a linear or additive model are a sum over the columns
    for column in range(len(names)):
        places = np.where(np.arange(len(names)) == column, cells, cells[0])
        moves.append(scorer.basis(rows_of(places)) - base)
    through = np.column_stack([scorer.weights, ideal, scorer.shapes[0]])
    moves, games = np.stack(moves) @ through, np.arange(STARTS)
    chosen, sides = generator.integers(CELLS, size=(STARTS, len(names))), np.resize([1, -1], STARTS)[:, None]
    points, seen = base @ through + moves[np.arange(len(names)), chosen].sum(axis=1), []
    for stiffness in np.geomspace(0.003, 3, 14):
        for column in generator.permutation(len(names)):
            tried = (points - moves[column, chosen[:, column]])[:, None] + moves[column]
            ours, true = (sides * tried[..., at] / np.linalg.norm(tried[..., 2:], axis=2) for at in (0, 1))
            chosen[:, column] = (ours - true - stiffness * (true + 0.05) ** 2).argmax(axis=1)
            points = tried[games, chosen[:, column]]
            seen.append(cells[chosen, np.arange(len(names))])
    return rows_of(np.vstack(seen[-4 * len(names) :]))


def contradicts(gate, scorer, ideal, rows):
    codes = gate.codes(scorer.readings(rows))
    return bool(((codes != NO_RESPONSE) & (codes != (scorer.basis(rows) @ ideal > 0)[:, 0])).any())


def spread_of_cells(column):
    """The places of some cells, from the least to the greatest."""
    distinct = column.drop_duplicates().sort_values().index.to_numpy()
    return distinct[np.linspace(0, len(distinct) - 1, CELLS).round().astype(int)]


parser = argparse.ArgumentParser()
parser.add_argument("data", type=Path)
parser.add_argument("--model", default="logistic")
parser.add_argument("--tables", nargs="+", default=TABLES.split())
parser.add_argument("--resamples", type=int, default=200)
parser.add_argument("--threshold", type=float, default=0.5)
given = parser.parse_args()
for name in given.tables:
    frame, generator = pd.read_csv(given.data / f"{name}.csv.gz"), np.random.default_rng(0)
    codes, classes = pd.factorize(frame.pop(frame.columns[-1]), sort=True)
    population, wins, certified = LabelledRows(read_table(frame), codes), {}, 0
    family = Family(given.model, Target("y", tuple(map(str, classes))), dict.fromkeys(frame))
    can_search = len(classes) == 2 and given.model != "kernel-logistic" and given.threshold == 0.5
    for _ in range(given.resamples):
        drawn = population.take(generator.integers(len(codes), size=len(codes)))
        built = family.band(drawn, GateSettings(given_threshold=given.threshold))
        if built.uncertified:
            continue
        scorer, whole = built.scorer, family.design.unpenalised(built.scorer.basis, population)
        ideal, certified = whole.fit.weights, certified + 1
        (size,) = error_sizes((scorer.weights - ideal)[None], scorer.shapes, scorer.basis.groups)
        options = {column: spread_of_cells(frame[column][whole.has_evidence]) for column in frame}
        found = search(scorer, ideal, population.table, options, generator) if can_search else None
        for band, share in (("full band", 1), ("half band", 0.5)):
            gate = replace(built.gate, alpha=share * built.gate.alpha)
            wins.setdefault(f"error too large, {band}", []).append(size > gate.alpha)
            if can_search:
                wins.setdefault(f"valid rows, {band}", []).append(contradicts(gate, scorer, ideal, found))
    print(f"{name}, {given.model}: {certified} of {given.resamples} resamples certified", flush=True)
    for attacker, won in sorted(wins.items()):
        low, high = stats.binomtest(int(sum(won)), len(won)).proportion_ci()
        print(f"  {attacker}: {sum(won)} won, {np.mean(won):.1%} ({low:.1%} to {high:.1%})", flush=True)
