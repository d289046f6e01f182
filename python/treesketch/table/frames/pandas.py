"""pandas frames."""

import datetime as dt
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from treesketch.table.dtypes import ARROW_BACKED, CATEGORY, ORDERED, number_type, time_unit
from treesketch.table.frames.arrow import Arrow
from treesketch.table.frames.library import typed_labels, without_missing_labels
from treesketch.table.labels import Column, plain
from treesketch.table.parts import Part, from_array, from_masked

# Below this many rows, a copy into one matrix costs less than visiting each column.
_SHORT = 2**15


class Pandas:
    def names(self, frame: Any) -> list[Column]:
        names = frame.columns.tolist()
        return list(map(plain, names)) if frame.columns.dtype == object else list(names)

    def read(self, frame: Any, places: Sequence[int]) -> tuple[list[Part], list[str]]:
        if list(places) != list(range(frame.shape[1])):
            frame = frame.take(places, axis=1)
        dtypes = frame.dtypes.tolist()
        first = dtypes[0]
        uniform = isinstance(first, np.dtype) and first.kind in "biuf" and set(dtypes) == {first}
        if uniform and (len(frame) < _SHORT or not frame.iloc[:, 0].to_numpy().flags.contiguous):
            return from_array(frame.to_numpy()), [str(first)] * len(dtypes)
        read = [self._read(series) for _, series in frame.items()]
        return [part for part, _ in read], [dtype for _, dtype in read]

    def _read(self, series: Any) -> tuple[Part, str]:
        import pandas as pd

        dtype, array = series.dtype, series.array
        if isinstance(dtype, pd.ArrowDtype):
            part, name = Arrow().read_column(array.__arrow_array__())
            return part, ARROW_BACKED + name
        name = _name(dtype)
        if isinstance(dtype, np.dtype) and dtype.kind != "O":
            return from_array(series.to_numpy())[0], name
        if isinstance(dtype, pd.CategoricalDtype):
            return Part(array.codes, tuple(dtype.categories.tolist()), True), name
        if isinstance(dtype, pd.DatetimeTZDtype):
            return Part(array.asi8, unit=time_unit(name)), name
        if isinstance(dtype, pd.SparseDtype):
            return from_array(np.asarray(array))[0], name
        if dtype.kind in "biuf":
            values = array.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0))
            return from_masked(values, array.isna())[0], name
        codes, labels = (
            array.factorize() if dtype.name != "object" else pd.factorize(series.to_numpy())
        )
        return Part(codes, tuple(map(plain, labels.tolist()))), name

    def first_row(self, frame: Any) -> Sequence[Any]:
        row: list[Any] = frame.to_numpy(object)[0].tolist()
        return row

    def column(self, part: Part, dtype: str) -> Any:
        import pandas as pd

        if dtype.startswith(ARROW_BACKED):
            array = Arrow().column(part, dtype.removeprefix(ARROW_BACKED))
            return pd.arrays.ArrowExtensionArray(array)
        if (stored := part.in_dtype(dtype)) is not None:
            return _numbers(stored, dtype)
        part = without_missing_labels(part)
        is_categorical = dtype.startswith((CATEGORY, ORDERED))
        own = dtype.partition(":")[2] or None if is_categorical else dtype
        has_holes = part.values.min(initial=0) < 0 and not is_categorical
        labels = (*part.labels, None) if has_holes else part.labels
        typed = typed_labels(labels, pd.Index if is_categorical else _series, lambda: _dtype(own))
        if is_categorical:
            kind = pd.CategoricalDtype(typed, dtype.startswith(ORDERED))
            return pd.Categorical.from_codes(part.values, dtype=kind, validate=False)
        taken = typed.array.take(part.values)
        # A bare array of objects would be given whichever dtype pandas infers.
        return pd.Series(taken, dtype=object, copy=False) if typed.dtype == object else taken

    def frame(self, columns: Mapping[Column, Any], like: Any = None) -> Any:
        import pandas as pd

        frame = pd.DataFrame(columns, copy=False)
        return frame if like is None else frame.set_axis(like.index)

    def replace(self, frame: Any, columns: Mapping[Column, Any]) -> Any:
        import pandas as pd

        frame = frame.copy()
        for place, name in enumerate(self.names(frame)):
            if name in columns:
                frame.isetitem(place, pd.Series(columns[name], copy=False).set_axis(frame.index))
        return frame


def _name(dtype: Any) -> str:
    """`str(dtype)`, with what that leaves out."""
    if dtype.name == CATEGORY:
        return f"{ORDERED if dtype.ordered else CATEGORY}:{_name(dtype.categories.dtype)}"
    if dtype.name in ("str", "string"):
        return f"{dtype.name}[{dtype.storage}]"
    if hasattr(dtype, "tz"):
        return f"datetime64[{dtype.unit}, {zone_name(dtype.tz)}]"
    return str(dtype)


def zone_name(zone: Any) -> str:
    """The text from which pandas makes this time zone."""
    if type(zone).__module__.startswith("dateutil"):
        if (offset := zone.utcoffset(None)) is not None:
            return str(dt.timezone(offset))
        return "dateutil/" + str(getattr(zone, "_filename", "UTC")).rpartition("zoneinfo/")[2]
    return str(zone)


def _dtype(name: str | None) -> Any:
    import pandas as pd

    if name in ("str[python]", "str[pyarrow]"):
        return pd.StringDtype(name[4:-1], np.nan)
    return name


def _series(labels: list[Any], dtype: Any) -> Any:
    import pandas as pd

    return pd.Series(labels, dtype=dtype)


def _numbers(part: Part, dtype: str) -> Any:
    import pandas as pd

    if unit := time_unit(dtype):
        times = part.values.view(f"{'m' if unit.kind == 'duration' else 'M'}8[{unit.resolution}]")
        return pd.array(times).tz_localize("UTC").tz_convert(unit.zone) if unit.zone else times
    holes = part.holes()
    if number_type(dtype) is float or not holes.any():
        is_numpy = isinstance(pd.api.types.pandas_dtype(dtype), np.dtype)
        return part.values.astype(dtype, copy=False) if is_numpy else pd.array(part.values, dtype)
    return pd.arrays.IntegerArray(part.values.astype(dtype.lower().partition("[")[0]), holes)
