"""The error for a part of PySpark that lakebed lacks."""

from typing import TYPE_CHECKING, Any

from .errors import MissingMethodError

_AS_FRAMES = "write it with DataFrames, as docs/pyspark.md shows"
_IN_ARROW = "to run Python on rows, use DataFrame.mapInArrow"
_WAYS_OUT = {
    **dict.fromkeys(["rdd", "sparkContext", "map", "flatMap"], _AS_FRAMES),
    **dict.fromkeys(["udf", "pandas_udf", "applyInPandas", "foreachPartition"], _IN_ARROW),
    **dict.fromkeys(["orc", "jdbc"], "go through pyarrow or ADBC, as docs/python.md shows"),
    "readStream": "to follow a table, use Table.follow_changes",
}


def missing(owner: str, name: str, advice: str = "") -> MissingMethodError:
    advice = _WAYS_OUT.get(name, advice or "docs/pyspark.md lists what there is")
    return MissingMethodError(f"{owner}.{name} is not supported by lakebed; {advice}")


class SaysWhatItLacks:
    # Hidden from type checkers, which would otherwise accept any name.
    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            raise missing(type(self).__name__, name)
