"""What `check` reports."""

from collections.abc import Iterable
from typing import Any, Literal

from rayfsl.errors import some_of
from rayfsl.report.results import Record
from rayfsl.report.tables import SHOWN_CLASSES, Table, entries

SHOWN_FILES = 10


class Fit(Record):
    shots: int
    queries: int
    ways: int  # the most that an episode can have


class DatasetCheck(Record):
    name: str
    location: str
    images: int
    classes: dict[str, int]  # readable images, by name
    groups: int | None
    unreadable: dict[str, str]  # the reason, by path
    left_out: list[str]  # files that are not images, or are in no class folder
    duplicates_within_classes: list[list[str]]
    duplicates_across_classes: list[list[str]]
    images_in_source: dict[str, str]  # the source's path, by the dataset's
    classes_in_source: list[str]
    fits: list[Fit]


class CheckResults(Record):
    format: Literal[1] = 1
    job: Literal["check"] = "check"
    datasets: list[DatasetCheck]
    config: dict[str, Any]

    def tables(self) -> list[Table]:
        tables = []
        for each in self.datasets:
            smallest = sorted(each.classes.items(), key=lambda pair: pair[1])[:SHOWN_CLASSES]
            rest = len(each.classes) - len(smallest)
            note = f"And {rest:,} more, with up to {max(each.classes.values()):,} images." if rest else ""
            lines = [entries(name, f"{count:,}") for name, count in smallest]
            tables.append(Table(f"{each.name}: classes, the smallest first", ["class", "images"], lines, note))
            ways = {(fit.shots, fit.queries): f"{fit.ways:,}" if fit.ways > 1 else "-" for fit in each.fits}
            shots, queries = self.config["shots"], self.config["queries"]
            lines = [entries(count, *(ways[count, other] for other in queries)) for count in shots]
            header = ["shots", *(f"{count} {'query' if count == 1 else 'queries'}" for count in queries)]
            tables.append(Table(f"{each.name}: the most ways that fit", header, lines))
        return tables

    def summary(self) -> list[str]:
        lines = []
        for each in self.datasets:
            groups = f" and {each.groups:,} groups" if each.groups else ""
            lines.append(f"{each.name}: {each.images:,} images in {len(each.classes):,} classes{groups}.")
            findings: dict[str, Iterable[str]] = {
                "Unreadable": (f"{path} ({reason})" for path, reason in each.unreadable.items()),
                "Not images, or in no class": each.left_out,
                "Duplicates within a class": map(_copies, each.duplicates_within_classes),
                "Duplicates across classes": map(_copies, each.duplicates_across_classes),
            }
            if self.config["source"]:
                findings["Images also in the source"] = (
                    f"{ours} = {theirs}" for ours, theirs in each.images_in_source.items()
                )
                findings["Classes named like the source's"] = each.classes_in_source
            for title, found in findings.items():
                found = list(found)
                lines += [f"  {title}: {len(found):,}", *(f"    {text}" for text in found[:SHOWN_FILES])]
        out = self.config["out"]
        return [
            *lines,
            f"In full: {out}/check.json" if out else f"Up to {SHOWN_FILES} of each are shown. --out writes them all.",
        ]


def _copies(paths: list[str]) -> str:
    return f"{paths[0]} = {some_of(paths[1:])}"
