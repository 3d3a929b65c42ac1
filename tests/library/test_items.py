"""`items=` with the tables of pandas, polars and numpy."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

import kuntur
from kuntur.submit.words import job_arguments

COLUMNS = {"Learning rate": [0.1, 1.0], "n": [2**53 + 1, 2], "output": ["Bo's a", "$(n)"]}
ROWS = [["0.1", "9007199254740993", "Bo's a"], ["1.0", "2", "$(n)"]]


def words(api, items, arguments, **commands):
    batch = api.submit(
        executable="/bin/true", arguments=arguments, items=items, hold=True, **commands
    )
    ads = [kuntur.classad.Ad(dict(job)) for job in batch.jobs(columns=["Args", "Arguments", "Out"])]
    api.remove(batch)
    assert {ad["Out"] for ad in ads} == {commands.get("output", "/dev/null")}
    return list(map(job_arguments, ads))


@pytest.mark.parametrize(
    "items",
    [
        COLUMNS,
        pd.DataFrame(COLUMNS),
        pd.DataFrame(COLUMNS).set_index("output"),
        pd.DataFrame(COLUMNS).astype({"Learning rate": "float32"}),
        pd.DataFrame(COLUMNS).to_dict("records"),
        pd.DataFrame(COLUMNS).to_records(index=False),
        pl.DataFrame(COLUMNS),
        pl.DataFrame(COLUMNS).cast({"Learning rate": pl.Float32}),
    ],
)
def test_a_table_makes_a_job_of_each_row(api, items):
    assert words(api, items, "$(Learning_rate) $(n) $(output)") == ROWS


@pytest.mark.parametrize(
    ("items", "given"),
    [
        (pd.DataFrame({"x": [1, None]}), ["1", ""]),
        (pd.DataFrame({"x": [1.5, None, 2]}), ["1.5", "", "2.0"]),
        (pd.DataFrame({"x": [1, None]}, dtype="Int64"), ["1", ""]),
        (pd.DataFrame({"x": ["a", None]}), ["a", ""]),
        (pd.DataFrame({"x": pd.to_datetime(["2026-05-01", None])}), ["2026-05-01T00:00:00", ""]),
        (pl.DataFrame({"x": [datetime.date(2026, 5, 1), None]}), ["2026-05-01", ""]),
        (pl.DataFrame({"x": [1, None]}), ["1", ""]),
        (pd.Series([3, 4], index=["a", "b"], name="x"), ["3", "4"]),
        (pl.Series("x", [True, False]), ["true", "false"]),
        ({"x": np.array([True])}, ["true"]),
        ([{"x": np.float32(0.1)}, {"x": np.nan}], ["0.1", ""]),
    ],
)
def test_cells_keep_their_types_and_missing_ones_are_empty(api, items, given):
    assert words(api, items, ["$(x)"]) == [[word] for word in given]


def test_an_array_gives_plain_items(api):
    assert words(api, np.arange(2), "$(Item)") == [["0"], ["1"]]
    assert words(api, pd.Series(["a b"]), "$(Item)") == [["a b"]]


def test_a_keyword_overrules_a_key_of_its_name(api):
    assert words(api, [{"output": "a.json"}], "$(output)", output="log") == [["a.json"]]


@pytest.mark.parametrize(
    ("items", "said"),
    [
        (np.zeros((2, 2)), "have no names"),
        ({"a": 1}, "is not a list"),
        ({"a": [1], "b": [1, 2]}, "differ in length"),
        (pl.DataFrame(COLUMNS).lazy(), "has not computed its rows"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "have one name"),
    ],
)
def test_what_has_no_clear_rows_is_refused(api, items, said):
    with pytest.raises(kuntur.KunturError, match=said):
        words(api, items, "x")
