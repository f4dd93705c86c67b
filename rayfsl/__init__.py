"""Few-shot image classification across domains and thousands of classes, on Ray."""

from typing import TYPE_CHECKING, Any

from rayfsl.errors import IncompleteJobError, RayfslError

if TYPE_CHECKING:
    from rayfsl.api import chain, compare, demo, manyway, metatrain, pretrain, run

__all__ = ["IncompleteJobError", "RayfslError", "chain", "compare", "demo", "manyway", "metatrain", "pretrain", "run"]


def __getattr__(name: str) -> Any:
    """Load the jobs on first use, so that importing one module does not import the rest."""
    if name not in __all__:
        raise AttributeError(f"module 'rayfsl' has no attribute {name!r}")
    from rayfsl import api

    return getattr(api, name)
