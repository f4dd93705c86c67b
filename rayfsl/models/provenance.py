"""Compare a dataset's classes with those that the backbone was trained on."""

import re
from collections.abc import Sequence

from rayfsl.models.spec import BackboneSpec


def seen_classes(spec: BackboneSpec, class_names: Sequence[str]) -> list[str]:
    """The classes named like a training class, by its folder (`n01532829`) or in words (`014.Indigo_Bunting`)."""
    known = {_plain(word) for folder, words in spec.training_classes.items() for word in (folder, *words.split(","))}
    return [name for name in class_names if _plain(name) in known]


def source_warning(spec: BackboneSpec, source_name: str, class_names: Sequence[str]) -> str | None:
    """DCS takes the source for the backbone's training data. Say so when it is known not to be."""
    seen, total = len(seen_classes(spec, class_names)), len(spec.training_classes)
    if not total or seen == total == len(class_names):
        return None
    return (
        f"The source {source_name} is not the backbone's training data, as DCS assumes: {seen:,} of its "
        f"{len(class_names):,} classes are among the {total:,} of {spec.training_data}."
    )


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", re.sub(r"^\d+[._ ]", "", name.rpartition("/")[2])).strip().lower()
