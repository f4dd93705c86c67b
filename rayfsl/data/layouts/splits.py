"""Which protocol a benchmark is read under, and the classes of its splits.

`splits.json` lists the published classes. Where it has no training list, that is all the others.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from rayfsl.data.listing import Item, Listing, listing_of
from rayfsl.data.loaders import FILES, Loader
from rayfsl.data.tree import NotThereError, Tree


@dataclass(frozen=True)
class Protocol:
    benchmark: str
    is_meta_dataset: bool  # otherwise as the DCS paper uses it
    split: str  # or "all"
    seed: int

    def keeps(self, key: str | int) -> bool:
        """Whether a class, by its name or number, is in the split."""
        if self.split == "all":
            return True
        lists = _lists(self.benchmark)
        return key in lists[self.split] if self.split in lists else all(key not in each for each in lists.values())


@cache
def _lists(benchmark: str) -> dict[str, set[str | int]]:
    lists = json.loads((files(__package__) / "splits.json").read_text())[benchmark]
    return {split: set(keys) for split, keys in lists.items()}


def found(tree: Tree, items: Iterable[Item], loader: Loader = FILES, group_name: str | None = None) -> Listing:
    if not (items := list(items)):
        raise NotThereError(f"{tree.location} has no images of this benchmark and split.")
    return listing_of(tree.location, items, loader, group_name)
