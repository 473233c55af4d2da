"""A few noisy shares of each column, with their errors. New rows are compared with them."""

from dataclasses import dataclass

import numpy as np

from reticent.tables import Table, codes_among


@dataclass(frozen=True)
class ColumnCounts:
    """A number's shares are of the rows below each of its `edges`, and a category's of each of its `values`.

    The last share is of missing numbers, or of all other values.
    """

    name: str
    shares: np.ndarray
    errors: np.ndarray  # standard deviations, from noise and sampling
    slack: np.ndarray  # a bound on the bias of each
    edges: np.ndarray | None = None
    values: tuple[str, ...] = ()
    unit: str = ""
    is_date: bool = False
    codes: tuple[str, ...] = ()  # numbers that are counted as missing

    @property
    def sums(self) -> np.ndarray:
        """Shares by cells: which cells each share adds up."""
        if self.edges is None:
            return np.eye(len(self.values) + 1)
        return np.vstack([np.tri(len(self.edges), len(self.edges) + 2), np.eye(len(self.edges) + 2)[-1]])

    def cell(self, rows: Table) -> np.ndarray:
        """A row function."""
        if self.edges is None:
            return codes_among(rows.text(self.name), self.values) % (len(self.values) + 1)
        numbers = rows.numbers(self.name, self.unit)
        is_missing = np.isnan(numbers) | np.isin(numbers, list(map(float, self.codes)))
        return np.where(is_missing, len(self.edges) + 1, np.searchsorted(self.edges, numbers, side="right"))


def share_errors(sums: np.ndarray, counts: np.ndarray, sigma: float) -> tuple[np.ndarray, np.ndarray]:
    """The shares that noisy counts give, and their standard deviations."""
    total = max(float(counts.sum()), sigma)
    shares = (sums @ counts / total).clip(0, 1)
    noise = sigma**2 * ((sums - shares[:, None]) ** 2).sum(axis=1)
    return shares, np.sqrt(noise + total * shares * (1 - shares)) / total
