"""When a dataset has too many images that cannot be read."""

from rayfsl.data.index import ImageIndex
from rayfsl.errors import some_of


def too_many_unreadable(images: ImageIndex, reasons: dict[int, str], tried: int, share: float) -> str | None:
    """The message for the user, or None while `reasons`, by row, are within that share of the images tried."""
    if len(reasons) <= share * tried and len(reasons) < len(images):
        return None
    examples = some_of(f"{images.paths[row]} ({reason})" for row, reason in sorted(reasons.items()))
    return (
        f"{len(reasons):,} of {tried:,} images cannot be read: {examples}. "
        "Convert or remove them, or raise --max-unreadable."
    )
