"""Tables and values of pandas, polars, numpy and pyarrow, recognised without importing those."""

from collections.abc import Iterable, Mapping
from typing import Any, Protocol

from kuntur.errors import KunturError

MAX_EXACT = 2**53  # Up to here, a float holds every whole number.


class Frame(Protocol):
    """A data frame of any library."""

    @property
    def columns(self) -> Any: ...


def columns(items: Any) -> dict[str, list[Any]] | None:
    """Return the cells of each column, or None if `items` is not a table.

    A table is read by columns, because a row of mixed numbers would turn into floats.
    """
    if hasattr(type(items), "collect"):
        cause = f"items is a {type(items).__name__}, which has not computed its rows"
        raise KunturError(cause, "give what its collect() returns")
    if hasattr(items, "to_pydict"):
        items = items.to_pydict()
    if isinstance(items, Mapping):
        return _from_lists(items)
    if getattr(items, "ndim", 1) == 1 and hasattr(items, "dtype"):
        names = getattr(items.dtype, "names", None)
        return {name: _cells(items[name]) for name in names} if names else _from_series(items)
    if not hasattr(items, "columns"):
        return None
    if any(getattr(getattr(items, "index", None), "names", ())):  # As after groupby or set_index.
        names = [name for name in items.index.names if name and name not in items.columns]
        items = items.reset_index(names)
    names = list(items.columns)
    if len(set(names)) < len(names):
        raise KunturError(f"two columns of items have one name, in {names}", "rename one")
    if hasattr(items, "__getitem__"):
        return {str(name): _cells(items[name]) for name in names}
    rows = items.to_dict("records")
    return {str(name): [row[name] for row in rows] for name in names}


def unwrapped(value: Any) -> Any:
    """Convert an array to a list, and a numpy scalar to a Python one."""
    if isinstance(value, tuple) or not hasattr(value, "dtype"):  # A tuple may have such a field.
        return value
    if getattr(value, "ndim", 1):
        return list(map(unwrapped, value))
    kind = value.dtype.kind
    if kind == "f":
        return float(str(value))  # As a float32 prints: 0.1, and not 0.10000000149011612.
    if kind in "mM" and str(value.dtype).endswith("[ns]"):  # It would become a bare number.
        value = value.astype(str(value.dtype).replace("[ns]", "[us]"))
    return value.item()


def plain(value: Any) -> Any:
    """Convert as `unwrapped` does, and turn every kind of missing value into None."""
    value = unwrapped(value)
    is_nan = isinstance(value, float) and value != value
    return None if is_nan or type(value).__name__ in ("NAType", "NaTType") else value


def _from_lists(table: Mapping[Any, Any]) -> dict[str, list[Any]]:
    fix = 'give a list of dicts, or a dict of lists of one length: {"size": [1, 2]}'
    for name, column in table.items():
        if isinstance(column, str | bytes | Mapping) or not isinstance(column, Iterable):
            raise KunturError(f"items is one dict, and its {name!r} is not a list", fix)
    found = {str(name): _cells(column) for name, column in table.items()}
    lengths = {name: len(column) for name, column in found.items()}
    if len(set(lengths.values())) > 1:
        raise KunturError(f"the lists in items differ in length: {lengths}", fix)
    return found


def _from_series(series: Any) -> dict[str, list[Any]] | None:
    """Read a series as the column $(Item), and also as a column with the series' own name."""
    cells = _cells(series)
    if any(isinstance(cell, Mapping | tuple) for cell in cells):
        return None
    name = getattr(series, "name", None)
    is_named = isinstance(name, str) and name.lower() not in ("", "item")
    return {"Item": cells} | ({str(name): cells} if is_named else {})


def _cells(column: Any) -> list[Any]:
    kind = str(getattr(column, "dtype", ""))
    cells = list(map(plain, column.to_numpy() if _is_narrow(kind, column) else column))
    # pandas turns whole numbers into floats to make a place for a missing one.
    if kind == "float64" and None in cells:
        numbers = [cell for cell in cells if cell is not None]
        if all(number.is_integer() and abs(number) < MAX_EXACT for number in numbers):
            return [None if cell is None else int(cell) for cell in cells]
    return cells


def _is_narrow(kind: str, column: Any) -> bool:
    """Whether going through the column would widen its floats, and so change how they print."""
    return kind.lower() in ("float16", "float32") and hasattr(column, "to_numpy")
