"""What all settings share."""

from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)


def as_list(value: Any) -> Any:
    """Accept `5` and `"1,5"` where a list is expected."""
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return value if isinstance(value, list | tuple | range) else [value]


Item = TypeVar("Item")
Several = Annotated[
    tuple[Item, ...],
    BeforeValidator(as_list),
    AfterValidator(lambda items: tuple(dict.fromkeys(items))),
    Field(min_length=1),
]
