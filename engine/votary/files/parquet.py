"""Rows from Parquet. Needs the extra `parquet`."""

from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from votary.errors import InputError
from votary.files.tables import Row, check_width

_BATCH_ROWS = 4096


def parquet_rows(path: Path) -> Iterator[Row]:
    try:
        with path.open("rb") as file:
            source = parquet.ParquetFile(file)
            columns, numbers = tuple(source.schema_arrow.names), count(1)
            check_width(path, len(columns))
            for batch in source.iter_batches(_BATCH_ROWS):
                values = _BatchValues(batch)
                for index in range(batch.num_rows):
                    yield next(numbers), columns, _BatchRow(values, index)
    except (pa.ArrowException, OSError) as error:
        problem = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {path} as Parquet: {problem}") from None


class _BatchValues(dict[int, list[Any]]):
    """A column becomes Python values when it is first used, so images or embeddings never do."""

    def __init__(self, batch: pa.RecordBatch) -> None:
        self.batch = batch
        self.width: int = batch.num_columns

    def __missing__(self, position: int) -> list[Any]:
        if position >= self.width:
            raise IndexError(position)
        column = self.batch.column(position)
        if pa.types.is_float32(column.type):  # by way of its digits, so that 0.1 stays 0.1
            column = column.cast(pa.string()).cast(pa.float64())
        elif pa.types.is_decimal(column.type) or pa.types.is_temporal(column.type):
            column = column.cast(pa.string())
        self[position] = column.to_pylist()
        return self[position]


class _BatchRow(Sequence[Any]):
    __slots__ = ("_index", "_values")

    def __init__(self, values: _BatchValues, index: int) -> None:
        self._values, self._index = values, index

    def __len__(self) -> int:
        return self._values.width

    def __getitem__(self, position: Any) -> Any:
        return self._values[position][self._index]
