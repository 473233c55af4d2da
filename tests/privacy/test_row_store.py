from contextlib import closing

import numpy as np

from reticent.privacy.workers.scratch import RowStore
from reticent.tables import Table, text_array


def batch(rows, *, as_text):
    numbers = text_array([str(row) for row in rows]) if as_text else rows
    return Table({"a": rows / 2, "b": text_array([f"b{row}" for row in rows]), "c": numbers, "d": -rows / 2}, len(rows))


def test_pieces_come_back_in_order_though_a_column_changes_type_between_batches():
    with closing(RowStore()) as store:
        pieces = [
            store.put(batch(np.arange(start, start + 4), as_text=start == 4), [np.r_[1, 3], np.r_[0], np.arange(0)])
            for start in (0, 4, 8)
        ]
        table, rows = store.get(piece for own in pieces for piece in own), [0, 1, 3, 4, 5, 7, 8, 9, 11]
        assert len(store.get(own[2] for own in pieces)) == 0
    assert table.names == list("abcd")
    assert (
        (2 * table.numbers("a")).tolist() == table.numbers("c").tolist() == (-2 * table.numbers("d")).tolist() == rows
    )
    assert table.text("b").to_pylist() == [f"b{row}" for row in rows]
