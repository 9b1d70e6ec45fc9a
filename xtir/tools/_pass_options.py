"""A pass's options: from pipeline text to the fields of its dataclass."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any, Literal, get_args, get_origin, get_type_hints

from xdsl.passes import ModulePass
from xdsl.utils.arg_spec import ArgSpec

from xtir.errors import ParseError
from xtir.tools._pipeline_text import Option, PassText, Reading


def suggestion(name: str, choices: Iterable[str]) -> list[str]:
    """A note that offers the closest choices, if any are close."""
    close = get_close_matches(name, list(choices))
    return [f"did you mean {' or '.join(close)}?"] if close else []


def _fields(kind: type[ModulePass]) -> dict[str, dataclasses.Field[Any]]:
    # The pass's own name is a field too, if it was annotated.
    fields = (
        field for field in dataclasses.fields(kind) if (field.name, field.default) != ("name", kind.name)
    )
    return {field.name: field for field in fields if field.init}


def _type_text(hint: Any) -> str:
    text = hint.__name__ if isinstance(hint, type) else re.sub(r"\b[a-z_.]+\.(?=\w)", "", str(hint))
    # In a pipeline, an op is given by its name.
    return text.replace("ForOp", "loop").replace("BlockOp", "block")


def describe_options(kind: type[ModulePass]) -> list[str]:
    """Each option as `name: type = default`."""
    return [
        f"{name.replace('_', '-')}: {_type_text(field.type)}"
        + ("" if field.default is dataclasses.MISSING else f" = {field.default!r}")
        for name, field in _fields(kind).items()
    ]


def _leaf_types(hint: Any) -> set[Any]:
    if get_origin(hint) is Literal:
        return set(map(type, get_args(hint)))
    # A callable's parameters come as a list.
    args = (arg for arg in get_args(hint) if not isinstance(arg, list))
    return {leaf for arg in args for leaf in _leaf_types(arg)} or {hint}


def _values(option: Option, hint: Any) -> tuple[Reading, ...]:
    """Read each value as a type that the field takes: `block=0` names a block, and `scale=2` is a float."""
    types = _leaf_types(hint)
    if not option.values:
        return (True,) if bool in types else ()
    return tuple(
        next((value for value in readings if type(value) in types or Any in types), readings[-1])
        for readings in option.values
    )


def _fits(values: tuple[Reading, ...], hint: Any) -> bool:
    from xdsl.utils.hints import isa

    if not values:
        return isa(None, hint) or isa((), hint)
    return (len(values) == 1 and isa(values[0], hint)) or isa(values, hint)


def instantiate(kind: type[ModulePass], text: PassText) -> ModulePass:
    fields, hints = _fields(kind), get_type_hints(kind)
    options = {option.name.replace("-", "_"): option for option in text.options}
    values: dict[str, Any] = {name: _values(option, hints.get(name, Any)) for name, option in options.items()}
    listing = f"the options are {'; '.join(describe_options(kind))}" if fields else "it takes no options"

    def unknown(name: str) -> ParseError:
        close = suggestion(name, (field.replace("_", "-") for field in fields))
        message = f'{text.name} has no option "{options[name].name}"'
        return ParseError(message, options[name].location, [*close, listing])

    # The pass has the first word, since it may accept more spellings than its fields.
    try:
        return kind.from_spec(ArgSpec(text.name, values))
    except ParseError as error:
        for name in options:
            if name not in fields and f"no option '{name}'" in error.message:
                raise unknown(name) from None
        raise
    except ValueError:
        # xDSL does not say which option is at fault.
        for name, option in options.items():
            if name not in fields:
                raise unknown(name) from None
            if not _fits(values[name], hints[name]):
                given = ",".join(str(readings[-1]) for readings in option.values) or "nothing"
                message = f'the option "{option.name}" of {text.name} takes {_type_text(hints[name])}'
                raise ParseError(f"{message}, but got {given}", option.location) from None
        for name in fields:
            if name in kind.required_fields() - options.keys():
                message = f'{text.name} needs the option "{name.replace("_", "-")}"'
                raise ParseError(message, text.location, [listing]) from None
        raise
