"""Delta Lake tables and PySpark's DataFrames, without a JVM."""

import atexit
import os

from . import _native, errors, functions, types
from ._polars import scan_polars
from .column import Column
from .dataframe import DataFrame
from .errors import LakebedError
from .grouped import GroupedData
from .merge import MergeBuilder
from .reader import DataFrameReader
from .row import Row
from .session import Session
from .table import Table
from .transaction import Transaction
from .window import Window, WindowSpec
from .writer import DataFrameWriter

__version__ = _native.VERSION
__all__ = [
    "Column",
    "DataFrame",
    "DataFrameReader",
    "DataFrameWriter",
    "GroupedData",
    "LakebedError",
    "MergeBuilder",
    "Row",
    "Session",
    "Table",
    "Transaction",
    "Window",
    "WindowSpec",
    "errors",
    "functions",
    "scan_polars",
    "types",
]

atexit.register(_native.stop_idle_threads)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_native.stop_idle_threads)
