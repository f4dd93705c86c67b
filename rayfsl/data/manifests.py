"""A manifest: a table of paths and labels, and perhaps of groups and splits."""

import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from rayfsl.config.locations import is_s3
from rayfsl.data.listing import Item, Listing, listing_of
from rayfsl.data.tables import read_table
from rayfsl.errors import RayfslError, some_of
from rayfsl.store import REQUEST_THREADS, Entry, locate, open_store, split_location
from rayfsl.store.base import is_clutter

SUFFIXES = (".csv", ".tsv", ".parquet")
PATH_NAMES = ("path", "file", "filename", "filepath", "image", "image_path", "image_name", "img", "img_path")
LABEL_NAMES = ("label", "class", "class_name", "category", "labels")
LISTED_FROM = 2000  # objects, from which one listing is cheaper than a request for each


@dataclass(frozen=True)
class Columns:
    """Names that the user gave."""

    path: str | None = None
    label: str | None = None
    group: str | None = None


def is_manifest(location: str) -> bool:
    return location.lower().endswith(SUFFIXES)


def read_manifest(location: str, columns: Columns, split: str | None = None) -> Listing:
    """Relative paths start at the manifest's folder."""
    required = {
        "path": [columns.path] if columns.path else PATH_NAMES,
        "label": [columns.label] if columns.label else LABEL_NAMES,
    }
    group = {"group": [columns.group or "group"]}
    table = read_table(location, required | (group if columns.group else {}), group | {"split": ["split"]})
    folder, repeats, splits = split_location(location)[0].location, [], set()
    found: dict[str, tuple[int, str, str]] = {}  # the row, label and group, by path
    if split not in (None, "all") and "split" not in table.columns:
        raise RayfslError(f"{location} has no column named split, so it has no {split}.")
    for number, row in table.rows:
        splits.add(own_split := row.get("split", "").lower())
        path = _tidy(row["path"], folder)
        if (split not in (None, "all") and own_split != split) or is_clutter(posixpath.basename(path)):
            continue
        if empty := [table.columns[role] for role in ("path", "label", "group") if row.get(role) == ""]:
            raise RayfslError(f"Row {number} of {location} has no {empty[0]}. Fill it in, or remove the row.")
        # p1 and P1 are one patient, while a and A may be two letters.
        values = [_as_it_looks(row["label"]), _as_it_looks(row.get("group", "")).casefold()]
        first, *known = found.setdefault(path, (number, values[0], values[1]))
        if known != values:
            raise RayfslError(
                f"Rows {first} and {number} of {location} both name {path}, as {' / '.join(filter(None, known))!r} "
                f"and as {' / '.join(filter(None, values))!r}. An image has one label and one group."
            )
        repeats += [str(number)] * (first != number)
    if (split is None and len(splits) > 1) or split not in (None, "all", *splits):
        raise RayfslError(
            f"{location} has the split(s) {some_of(map(repr, sorted(splits)))}. Take one, as in "
            f"manifest@{max(splits, default='') or 'train'}:{location}, or pool them with manifest@all."
        )
    folder, entries = _located(folder, list(found))
    items = [Item(*entry, label, group) for entry, (_, label, group) in zip(entries, found.values(), strict=True)]
    listing = listing_of(folder if items else location, items, group_name=table.columns.get("group"))
    missing = [f"{entry.path} (row {found[entry.path][0]})" for entry in entries if not entry.stamp]
    notes = [f"Read once, though repeated in row(s) {some_of(repeats)}"] if repeats else []
    spellings = defaultdict(list)
    for name in listing.images.class_names:
        spellings[name.casefold().removesuffix(".0")].append(name)
    if twins := [" and ".join(names) for names in spellings.values() if len(names) > 1]:
        notes.append(f"Kept apart, though spelt almost alike: {some_of(twins)}")
    notes += [f"Other columns: {some_of(table.others, 6)}"] if table.others else []
    return replace(listing, missing=missing, notes=notes)


def manifest_files(location: str, path_column: str | None) -> list[tuple[str, Entry]]:
    """Each row's path as it is written, and its file. Labels are not needed."""
    folder = split_location(location)[0].location
    written = [
        row["path"] for _, row in read_table(location, {"path": [path_column] if path_column else PATH_NAMES}, {}).rows
    ]
    folder, entries = _located(folder, [_tidy(path, folder) for path in written])
    return [
        (path, Entry(locate(folder, entry.path), entry.stamp)) for path, entry in zip(written, entries, strict=True)
    ]


def _as_it_looks(text: str) -> str:
    """One form for accents, and one for spaces."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def _tidy(written: str, folder: str) -> str:
    """One spelling for one file: with forward slashes, and relative where it lies under `folder`."""
    _, scheme, path = locate(folder.rstrip("/"), written.replace("\\", "/")).rpartition("s3://")
    whole = scheme + posixpath.normpath(path)
    return whole.removeprefix(f"{folder.rstrip('/')}/")


def _located(folder: str, paths: Sequence[str]) -> tuple[str, list[Entry]]:
    """Where the paths start, and their files. When none is in `folder`, one folder in it may have them."""
    entries = _entries(folder, paths)
    if not paths or any(entry.stamp for entry in entries) or locate(folder, paths[0]) == paths[0]:
        return folder, entries
    inside = sorted(
        first for first, _, rest in (each.path.partition("/") for each in open_store(folder).walk()) if rest == paths[0]
    )
    if len(inside) > 1:
        raise RayfslError(f"{paths[0]} is in each of {some_of(inside)}, under {folder}. Put the folder in the paths.")
    return (f"{folder}/{inside[0]}", _entries(f"{folder}/{inside[0]}", paths)) if inside else (folder, entries)


def _entries(folder: str, paths: Sequence[str]) -> list[Entry]:
    """macOS writes an accent as a character of its own, so a name is tried in both forms."""
    remote = [location for path in paths if is_s3(location := locate(folder, path))]
    listed = _listed(remote) if len(remote) >= LISTED_FROM else None

    def entry(path: str) -> Entry:
        for form in dict.fromkeys([path, unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path)]):
            location = locate(folder, form)
            store, name = split_location(location)
            if stamp := listed.get(location) if listed is not None and is_s3(location) else store.stamp(name):
                return Entry(form, stamp)
        return Entry(path, "")

    if not remote or listed is not None:
        return [entry(path) for path in paths]
    with ThreadPoolExecutor(REQUEST_THREADS) as threads:
        return list(threads.map(entry, paths))


def _listed(locations: list[str]) -> dict[str, str]:
    folders = defaultdict(set)
    for location in locations:
        folders[location.split("/")[2]].add(location.removeprefix("s3://").rpartition("/")[0])
    stores = [open_store(f"s3://{posixpath.commonpath(list(each))}") for each in folders.values()]
    return {store.locate(entry.path): entry.stamp for store in stores for entry in store.walk()}
