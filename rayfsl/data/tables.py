"""Columns by name, from a CSV, TSV or Parquet file as people save it. Every value is text."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from rayfsl.errors import RayfslError, some_of
from rayfsl.store import split_location

DELIMITERS = ",;\t|"
HEADER_WITHIN = 20  # lines, since a title may stand above it
Wanted = Mapping[str, Sequence[str]]  # the names that a column may have, the surest first, by its role


@dataclass(frozen=True)
class Table:
    columns: dict[str, str]  # the heading that was taken, by role
    others: list[str]  # the headings that were not
    rows: Iterator[tuple[int, dict[str, str]]]  # each row's number as a spreadsheet shows it, and its values by role


def read_table(location: str, required: Wanted, optional: Wanted) -> Table:
    store, name = split_location(location)
    content = store.read(name)
    header, rows = (
        _parquet(content, location) if name.lower().endswith(".parquet") else _text(content, location, required)
    )
    positions = {role: _position(header, role, names, location) for role, names in {**required, **optional}.items()}
    if absent := [role for role in required if positions[role] is None]:
        raise RayfslError(
            f"{location} has no column named {required[absent[0]][0]}: its header has "
            f"{some_of(map(repr, header), 8) or 'nothing'}. Start the file with the names of its columns, "
            f"or give this one with --{absent[0]}-column."
        )
    found = {role: position for role, position in positions.items() if position is not None}

    def values() -> Iterator[tuple[int, dict[str, str]]]:
        for number, cells in rows:
            cells = [cell.strip() for cell in cells]
            if any(cells[len(header) :]):
                raise RayfslError(
                    f"Row {number} of {location} has {len(cells)} cells, and the header {len(header)}. "
                    "Put quotes around a value that holds the separator."
                )
            if not any(cells) or ((cells[0].lstrip("\ufeff"), *cells[1 : len(header)]) == tuple(header)):
                continue  # joined files repeat their header
            row = {role: cells[at] if at < len(cells) else "" for role, at in found.items()}
            if any("\n" in value or "\r" in value for value in row.values()):
                raise RayfslError(f"Row {number} of {location} runs over several lines. Check its quotes.")
            yield number, row

    others = [heading for at, heading in enumerate(header) if heading and at not in found.values()]
    return Table({role: header[at] for role, at in found.items()}, others, values())


def _text(content: bytes, location: str, required: Wanted) -> tuple[list[str], Iterator[tuple[int, Sequence[str]]]]:
    """The header is the first line in which some separator gives the most of the required columns."""
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        row = content.count(b"\n", 0, error.start) + 1
        raise RayfslError(f'Row {row} of {location} is not UTF-8. Save the file as "CSV UTF-8".') from error

    def rows(delimiter: str, strict: bool) -> Iterator[tuple[int, Sequence[str]]]:
        lines = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=strict)
        number = 0
        try:
            for number, cells in enumerate(lines, 1):
                yield number, cells
        except csv.Error as error:
            raise RayfslError(f"Row {number + 1} of {location} is not valid CSV: {error}. Check its quotes.") from error

    def merit(candidate: tuple[str, int, Sequence[str]]) -> tuple[int, bool, int, int]:
        _, number, cells = candidate
        headings = {*map(_plain, cells)}
        return (
            sum(not headings.isdisjoint(map(_plain, names)) for names in required.values()),
            any(cells),
            -number,
            len(cells),
        )

    candidates = ((each, *row) for each in DELIMITERS for row in islice(rows(each, strict=False), HEADER_WITHIN))
    delimiter, number, header = max(candidates, key=merit, default=(",", 0, []))
    return [heading.strip() for heading in header], islice(rows(delimiter, strict=True), number, None)


def _parquet(content: bytes, location: str) -> tuple[list[str], Iterator[tuple[int, Sequence[str]]]]:
    try:
        table = pq.read_table(pa.BufferReader(content))
        table = table.select(
            [
                at
                for at, field in enumerate(table.schema)
                if not pa.types.is_nested(field.type) and not pa.types.is_binary(field.type)
            ]
        )
        known = (pc.if_else(pc.is_null(each, nan_is_null=True), "", each.cast(pa.string())) for each in table.columns)
        columns = [column.to_pylist() for column in known]
    except (pa.ArrowException, OSError) as error:
        raise RayfslError(f"{location} is not a Parquet file of paths and labels: {error}") from error
    return table.column_names, enumerate(zip(*columns, strict=True), 1)


def _position(header: list[str], role: str, names: Sequence[str], location: str) -> int | None:
    for tier in (names[:1], names[1:]):
        found = [at for at, heading in enumerate(header) if _plain(heading) in {*map(_plain, tier)}]
        if len(found) > 1:
            raise RayfslError(
                f"In {location}, each of {some_of(repr(header[at]) for at in found)} could be the {role}. "
                f"Choose with --{role}-column, or rename the others."
            )
        if found:
            return found[0]
    return None


def _plain(heading: str) -> str:
    return re.sub(r"[\s_-]", "", heading).casefold()
