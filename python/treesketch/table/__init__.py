"""Tables in and out. Labels become codes here, once; the rest of the library sees `Rows`."""

from treesketch.table.dataset import Dataset, InMemory, read_dataset
from treesketch.table.labels import Column, Labels
from treesketch.table.rows import Rows
from treesketch.table.schema import Missing, Schema, Unknown
from treesketch.table.schema_builder import Categories, Continuous

__all__ = [
    "Categories",
    "Column",
    "Continuous",
    "Dataset",
    "InMemory",
    "Labels",
    "Missing",
    "Rows",
    "Schema",
    "Unknown",
    "read_dataset",
]
