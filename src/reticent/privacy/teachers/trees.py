"""Tree and forest teachers flattened into arrays.

A batch is answered with one bit for each row: every distinct test becomes a bit string, and each node's rows are its
parent's and its test's, so a machine word moves 64 rows down a tree at once.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from reticent.privacy.teachers.columns import ParsedCells, TeacherColumns

_LEAF = -1
_FEW_ROWS = 3  # for so few, following pointers beats setting up bit strings


@dataclass(frozen=True)
class FlatTree:
    """A row goes right where low < cell <= high. Cells are the numbers twice (missing as -∞, then +∞), and words."""

    cells: np.ndarray
    lows: np.ndarray
    highs: np.ndarray
    children: np.ndarray  # nodes by (left, right); _LEAF at a leaf
    shares: np.ndarray  # nodes by classes

    @classmethod
    def of(cls, tree: Any, view: TeacherColumns, seen: np.ndarray, class_count: int, number_count: int) -> "FlatTree":
        """`tree` is a scikit-learn `tree_`, fitted on the view's unscaled matrix."""
        feature = np.maximum(tree.feature, 0)
        is_word = feature >= len(view.numbers)
        cells = np.concatenate([view.numbers, 2 * number_count + view.word_columns, [0]])[feature]
        marks = np.concatenate([view.means.astype(np.float32), view.words, [0]])[feature]
        cells += number_count * (~is_word & (marks > tree.threshold))  # a missing number goes where the mean would
        lows, highs = np.where(is_word, marks - 0.5, tree.threshold), np.where(is_word, marks + 0.5, np.inf)
        shares = np.zeros((tree.node_count, class_count))
        shares[:, seen] = tree.value[:, 0]
        return cls(cells, lows, highs, np.column_stack([tree.children_left, tree.children_right]), shares)


@dataclass(frozen=True)
class FusedTrees:
    """All nodes, level by level, with the roots first. The two children of a node are neighbours."""

    cells: np.ndarray  # of each distinct test
    lows: np.ndarray
    highs: np.ndarray
    tests: np.ndarray  # of each node
    lefts: np.ndarray  # a leaf's is itself
    levels: np.ndarray  # where each level starts, and where the last ends
    tree_of: np.ndarray
    shares: np.ndarray
    teachers: int

    @classmethod
    def of(cls, forests: Sequence[Sequence[FlatTree]]) -> "FusedTrees":
        """Every teacher has the same number of trees."""
        trees = [tree for forest in forests for tree in forest]
        sizes = [len(tree.cells) for tree in trees]
        roots = np.cumsum([0, *sizes[:-1]])
        is_leaf = np.concatenate([tree.children[:, 0] == _LEAF for tree in trees])
        children = np.concatenate([tree.children + root for tree, root in zip(trees, roots, strict=True)])
        by_level = [roots]
        while len(parents := by_level[-1][~is_leaf[by_level[-1]]]):
            by_level.append(children[parents].ravel())
        order = np.concatenate(by_level)
        lefts = np.arange(len(order))
        lefts[~is_leaf[order]] = np.arange(len(roots), len(order), 2)
        splits = np.concatenate([np.column_stack([tree.cells, tree.lows, tree.highs]) for tree in trees])
        splits[is_leaf] = 0  # a test that nothing passes
        distinct, tests = np.unique(splits[order], axis=0, return_inverse=True)
        return cls(
            cells=distinct[:, 0].astype(np.int64),
            lows=distinct[:, 1].copy(),
            highs=distinct[:, 2].copy(),
            tests=tests.ravel(),
            lefts=lefts,
            levels=np.cumsum([0, *map(len, by_level)]),
            tree_of=np.repeat(np.arange(len(trees)), sizes)[order],
            shares=np.concatenate([tree.shares for tree in trees])[order],
            teachers=len(forests),
        )

    def counts(self, readings: ParsedCells) -> np.ndarray:
        class_count = self.shares.shape[1]
        if self.levels[1] > self.teachers:
            votes = self.probabilities(readings).argmax(axis=2).T
        elif len(readings) <= _FEW_ROWS:
            votes = self._winners[self._leaves(readings)]
        else:
            votes = self._read_off(self._reached(readings), self._winner_planes, len(readings))
        return np.column_stack([(votes == code).sum(axis=0, dtype=np.int32) for code in range(class_count)])

    def probabilities(self, readings: ParsedCells) -> np.ndarray:
        """Rows by teachers by classes, added up in the order that scikit-learn uses."""
        leaves = self._leaves(readings).reshape(self.teachers, self.levels[1] // self.teachers, len(readings))
        total = self.shares.take(leaves[:, 0], axis=0)
        for tree in range(1, leaves.shape[1]):
            total += self.shares.take(leaves[:, tree], axis=0)
        return (total / leaves.shape[1]).swapaxes(0, 1)

    def _leaves(self, readings: ParsedCells) -> np.ndarray:
        """Trees by rows."""
        if len(readings) > _FEW_ROWS:
            leaves, firsts, planes = self._leaf_planes
            return np.asarray(leaves[firsts[:, None] + self._read_off(self._reached(readings), planes, len(readings))])
        found = np.empty((self.levels[1], len(readings)), dtype=np.int64)
        for row, cells in enumerate(_cells(readings)):
            tested = cells[self.cells]
            onward = self.lefts + ((tested > self.lows) & (tested <= self.highs))[self.tests]
            nodes = onward[: self.levels[1]]
            for _ in range(len(self.levels) - 3):
                nodes = onward[nodes]
            found[:, row] = nodes
        return found

    def _reached(self, readings: ParsedCells) -> np.ndarray:
        """Nodes by machine words: the rows that reach each node."""
        cells = _cells(readings).T
        passes = np.zeros((len(self.cells), -(-len(readings) // 64) * 8), dtype=np.uint8)
        for cell, tests in self._tests_by_cell:
            passed = np.ascontiguousarray(cells[cell]) > self.lows[tests, None]
            if np.isfinite(self.highs[tests]).any():
                passed &= np.ascontiguousarray(cells[cell]) <= self.highs[tests, None]
            passes[tests, : -(-len(readings) // 8)] = np.packbits(passed, axis=1)
        words = passes.view(np.uint64)
        reached = np.empty((len(self.tests), words.shape[1]), dtype=np.uint64)
        reached[: self.levels[1]] = ~np.uint64(0)
        for parents, (start, stop) in zip(self._parents, pairwise(self.levels[1:]), strict=True):
            above = reached[parents]
            np.bitwise_and(above, words[self.tests[parents]], out=reached[start + 1 : stop : 2])
            np.bitwise_xor(above, reached[start + 1 : stop : 2], out=reached[start:stop:2])
        return reached

    def _read_off(
        self, reached: np.ndarray, planes: list[list[tuple[np.ndarray, np.ndarray]]], rows: int
    ) -> np.ndarray:
        """Trees by rows: a number that each leaf carries, put together from its binary digits."""
        kind = np.min_scalar_type(2 ** len(planes) - 1)
        numbers = np.zeros((self.levels[1], rows), dtype=kind)
        for digit, rounds in enumerate(planes):
            plane = np.zeros((self.levels[1], reached.shape[1]), dtype=np.uint64)
            for trees, leaves in rounds:
                plane[trees] |= reached[leaves]
            bits = np.unpackbits(plane.view(np.uint8), axis=1, count=rows)
            numbers |= bits.astype(kind, copy=False) * kind.type(1 << digit)
        return numbers

    def _planes(self, leaves: np.ndarray, numbers: np.ndarray) -> list[list[tuple[np.ndarray, np.ndarray]]]:
        """For each digit, the leaves that have it, in rounds that hold at most one leaf of a tree."""
        planes = []
        for digit in range(max(1, int(numbers.max()).bit_length())):
            having = leaves[numbers >> digit & 1 == 1]
            trees = self.tree_of[having]
            turns = np.arange(len(having)) - np.searchsorted(trees, trees)
            planes.append([(trees[turns == turn], having[turns == turn]) for turn in range(turns.max(initial=-1) + 1)])
        return planes

    @cached_property
    def _leaves_by_tree(self) -> np.ndarray:
        leaves = np.flatnonzero(self.lefts == np.arange(len(self.lefts)))
        return leaves[np.argsort(self.tree_of[leaves], kind="stable")]

    @cached_property
    def _winners(self) -> np.ndarray:
        return np.asarray(self.shares.argmax(axis=1))

    @cached_property
    def _winner_planes(self) -> list[list[tuple[np.ndarray, np.ndarray]]]:
        return self._planes(self._leaves_by_tree, self._winners[self._leaves_by_tree])

    @cached_property
    def _leaf_planes(self) -> tuple[np.ndarray, np.ndarray, list[list[tuple[np.ndarray, np.ndarray]]]]:
        leaves = self._leaves_by_tree
        firsts = np.searchsorted(self.tree_of[leaves], np.arange(self.levels[1]))
        return leaves, firsts, self._planes(leaves, np.arange(len(leaves)) - firsts[self.tree_of[leaves]])

    @cached_property
    def _parents(self) -> list[np.ndarray]:
        spans = (np.arange(start, stop) for start, stop in pairwise(self.levels[:-1]))
        return [nodes[self.lefts[nodes] != nodes] for nodes in spans]

    @cached_property
    def _tests_by_cell(self) -> list[tuple[int, slice]]:
        cells, starts = np.unique(self.cells, return_index=True)
        return [(cell, slice(*span)) for cell, span in zip(cells, pairwise([*starts, len(self.cells)]), strict=True)]


def _cells(readings: ParsedCells) -> np.ndarray:
    numbers = readings.numbers.astype(np.float32)  # as scikit-learn's trees see them
    return np.concatenate(
        [np.fmax(numbers, -np.inf), np.fmin(numbers, np.inf), readings.words], axis=1, dtype=np.float64
    )
