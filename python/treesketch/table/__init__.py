"""Tables in and out. Labels and numbers become codes here; the rest of the library sees `Rows`."""

from treesketch.table.cell_map import CellMap, coarsened, finest
from treesketch.table.conditions import Condition
from treesketch.table.dataset import Dataset, InMemory, transformed
from treesketch.table.intervals import between, is_condition
from treesketch.table.labels import Column, Labels
from treesketch.table.numbers import Numbers
from treesketch.table.reading import read_dataset
from treesketch.table.rows import Rows
from treesketch.table.schema import Missing, Schema, Unknown
from treesketch.table.schema_builder import Categories, Continuous

__all__ = [
    "Categories",
    "CellMap",
    "Column",
    "Condition",
    "Continuous",
    "Dataset",
    "InMemory",
    "Labels",
    "Missing",
    "Numbers",
    "Rows",
    "Schema",
    "Unknown",
    "between",
    "coarsened",
    "finest",
    "is_condition",
    "read_dataset",
    "transformed",
]
