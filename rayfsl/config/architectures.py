"""The names of the networks that are not timm's."""

from rayfsl.errors import RayfslError

VARIANTS = {"conv4": ("baseline", "rfs"), "resnet12": ("deepbdc", "rfs", "frn")}  # the default comes first


def own_architecture(name: str) -> str | None:
    """The name with its variant, or None when it is not one of ours."""
    family, _, variant = name.partition(".")
    if family not in VARIANTS:
        return None
    if variant and variant not in VARIANTS[family]:
        raise RayfslError(f"There is no file {name}, and the variants of {family} are {', '.join(VARIANTS[family])}.")
    return f"{family}.{variant or VARIANTS[family][0]}"
