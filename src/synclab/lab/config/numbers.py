"""Turns a quoted number of a settings file into the number, where its argument takes one."""

import inspect
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any


def with_numbers(target: Callable[..., Any], arguments: dict[str, Any]) -> dict[str, Any]:
    """The keyword arguments, with text turned into numbers where ``target`` takes a number and no text."""
    try:
        parameters = inspect.signature(target).parameters
    except ValueError:
        return arguments
    converted = dict(arguments)
    for name in arguments.keys() & parameters.keys():
        kinds = _kinds_of(parameters[name])
        if kinds & {"int", "float"} and not kinds & {"str", "Any", "object"}:
            converted[name] = _number(arguments[name])
    return converted


def _kinds_of(parameter: inspect.Parameter) -> set[str]:
    """The type names in a parameter's annotation, or else the type of its default."""
    if parameter.annotation is inspect.Parameter.empty:
        return {type(parameter.default).__name__}
    return set(re.findall(r"\w+", str(parameter.annotation)))


def _number(value: object) -> object:
    if isinstance(value, list):
        return [_number(item) for item in value]
    if isinstance(value, str):
        for kind in (int, float):
            with suppress(ValueError):
                return kind(value)
    return value
