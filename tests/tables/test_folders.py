"""A folder of Parquet files as one table."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import reticent
from reticent.errors import InputError
from reticent.tables import read_table

ROWS = pd.DataFrame({"x": [1.5, 2.5], "word": ["a", "b"]})


def folder(*frames):
    os.mkdir("parts")
    for number, frame in enumerate(frames):
        frame.to_parquet(f"parts/{number}.parquet")
    return "parts"


def test_files_are_read_in_order_past_empty_ones_and_the_writers_notes():
    data = folder(ROWS[:0], ROWS, ROWS.astype({"word": "category"})[::-1], ROWS.assign(word=None))
    Path("parts/_SUCCESS").touch(), Path("parts/.0.parquet.crc").touch()
    assert read_table(data).text("word").to_pylist() == ["a", "b", "b", "a", "", ""]


def test_partitions_in_the_path_are_columns():
    ROWS.assign(word=["a/b", None]).to_parquet("parts", partition_cols=["word"])
    table = read_table("parts")
    assert dict(zip(table.numbers("x"), table.text("word").to_pylist(), strict=True)) == {1.5: "a/b", 2.5: ""}


def test_vectors_take_their_shape_from_all_the_files():
    vectors = pd.DataFrame({"v": [np.ones(3), None]})
    assert read_table(folder(vectors, vectors)).columns["v"].tolist() == [[1, 1, 1], [0, 0, 0]] * 2


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (ROWS[["x"]], "only one of them has 'word'"),
        (ROWS.astype({"x": "float32"}), "'x' holds double in the first and float in the second"),
        (ROWS[["word", "x"]], "another order"),
    ],
)
def test_files_with_other_columns_are_refused(other, cause):
    with pytest.raises(InputError, match=cause):
        read_table(folder(ROWS, other))


@pytest.mark.usefixtures("private_logs")
def test_no_file_settles_the_dates_of_another():
    with pytest.raises(InputError, match=r"1\.parquet has '01/02/2024'"):
        read_table(folder(pd.DataFrame({"day": ["25/02/2024"] * 3}), pd.DataFrame({"day": ["01/02/2024"]})))


def test_an_empty_folder_a_stray_file_and_a_file_that_is_there_twice_are_refused():
    with pytest.raises(InputError, match="folder with no files"):
        read_table(folder())
    ROWS.to_parquet("parts/rows.parquet"), os.symlink("rows.parquet", "parts/again.parquet")
    with pytest.raises(InputError, match="count twice"):
        read_table("parts")
    os.remove("parts/again.parquet"), ROWS.to_csv("parts/rows.csv")
    with pytest.raises(InputError, match=r"rows\.csv is not a whole Parquet file"):
        read_table("parts")


@pytest.mark.parametrize(("private", "public"), [("parts", "parts/1.parquet"), ("parts/1.parquet", "parts")])
def test_public_rows_may_share_no_file_with_the_private_ones(private, public):
    folder(ROWS, ROWS)
    with pytest.raises(InputError, match="would be published"):
        reticent.train(private, target="word", epsilon=1, public=public)
