"""Each data-frame library's way in and out.

narwhals recognises the frames. Their cells are read natively, because it cannot hand over
categorical codes without a copy.
"""

from typing import Any

import narwhals.stable.v2 as nw

from treesketch.table.frames.arrow import Arrow
from treesketch.table.frames.library import Library
from treesketch.table.frames.pandas import Pandas
from treesketch.table.frames.polars import Polars

LIBRARIES: dict[str, Library] = {"pandas": Pandas(), "polars": Polars(), "pyarrow": Arrow()}


def recognise(data: Any) -> tuple[str, Any] | None:
    """The library that reads a data frame, and the frame in its terms; None for anything else."""
    modules = nw.dependencies
    if modules.is_pandas_dataframe(data):
        return "pandas", data
    if modules.is_polars_dataframe(data):
        return "polars", data
    if (pa := modules.get_pyarrow()) and isinstance(data, pa.Table | pa.RecordBatch):
        return "pyarrow", data if isinstance(data, pa.Table) else pa.Table.from_batches([data])
    if modules.is_dask_dataframe(data):  # Where it is wanted whole, as `valid=` is.
        return recognise(data.compute())
    frame = nw.from_native(data, eager_only=True, pass_through=True)
    return ("pyarrow", frame.to_arrow()) if isinstance(frame, nw.DataFrame) else None
