"""The pydantic base class and number types with which task, cluster and algorithm files are validated."""

from typing import Annotated, Literal, Self, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from synclab._checks import unknown
from synclab.lab.errors import UsageError


def _whole(number: object) -> object:
    """A float without a fraction as an int, since YAML reads 1e4 as a float."""
    return int(number) if isinstance(number, float) and number.is_integer() else number


Whole = Annotated[int, Field(ge=0, strict=True), BeforeValidator(_whole)]
"""0, 1, 2 and so on."""
Count = Annotated[int, Field(ge=1, strict=True), BeforeValidator(_whole)]
"""1, 2, 3 and so on."""
Positive = Annotated[float, Field(gt=0, strict=True)]


class Description(BaseModel):
    """A frozen section of the config. An unknown key or choice is refused with the nearest valid one."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_names(cls, given: object) -> object:
        """Check the keys and the choices, which may be written in any case and are stored in lower case."""
        if not isinstance(given, dict):
            return given
        given = dict(given)
        for key, value in given.items():
            if key not in cls.model_fields:
                raise ValueError(unknown("key", key, cls.model_fields))
            annotation = cls.model_fields[key].annotation
            if get_origin(annotation) is Literal and isinstance(value, str):
                given[key] = value.lower()
                if given[key] not in get_args(annotation):
                    raise ValueError(unknown(key, value, get_args(annotation)))
        return given

    @classmethod
    def checked(cls, given: object, files: dict[str, str] | None = None) -> Self:
        """Validate, or raise a UsageError. ``files`` names the file behind each top-level key."""
        try:
            return cls.model_validate(given)
        except ValidationError as errors:
            error = errors.errors()[0]
            path = [str(part) for part in error["loc"]]
            if error["type"] == "value_error":
                message = str(error["ctx"]["error"])
            elif error["type"] == "missing":
                message = "This key is required."
            elif error["type"] == "model_type":
                message = f"Write keys and values here, not {error['input']!r}."
            else:
                message = f"{error['msg']}, not {error['input']!r}."
            origin = f" ({files[path[0]]})" if files and path and path[0] in files else ""
            raise UsageError(f"{'.'.join(path) or 'config'}{origin}: {message}") from None
