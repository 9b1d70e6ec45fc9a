"""Index maps as TVM saves them: a graph of numbered nodes, in JSON text inside the JSON."""

from __future__ import annotations

import json
import keyword
from typing import Any

from xtir.errors import ParseError
from xtir.schedule._evaluator import Lambda

_BINARY = {
    "Add": "({} + {})",
    "Sub": "({} - {})",
    "Mul": "({} * {})",
    "FloorDiv": "({} // {})",
    "FloorMod": "({} % {})",
    "Min": "min({}, {})",
    "Max": "max({}, {})",
}
_MAX_TEXT = 100_000


class _Graph:
    """Until 2025 a node had `type_key` and `attrs`, all strings. Since then it has `type` and `data`."""

    def __init__(self, graph: Any) -> None:
        self._nodes = graph["nodes"]
        root = self._fields(graph["root_index"] if "root_index" in graph else graph["root"])
        self.names: dict[int, str] = {}
        for node in self._items(root["initial_indices"]):
            self.names[node] = self._free_name(node)
        self.results = [self._text(node) for node in self._items(root["final_indices"])]

    def _kind(self, node: Any) -> str:
        found = self._nodes[int(node)]
        return (found["type"] if "type" in found else found["type_key"]).rpartition(".")[2]

    def _fields(self, node: Any) -> Any:
        found = self._nodes[int(node)]
        return next((found[key] for key in ("attrs", "data", "repr_str") if key in found), [])

    def _items(self, node: Any) -> list[int]:
        return list(map(int, self._fields(node)))

    def _free_name(self, node: int) -> str:
        name = str(self._fields(node).get("name", ""))
        name = str(self._fields(name)) if name.isdecimal() else name
        if not (name.isascii() and name.isidentifier()) or keyword.iskeyword(name):
            name = f"i{len(self.names)}"
        while name in self.names.values():
            name += "_"
        return name

    def _text(self, node: Any) -> str:
        kind, fields = self._kind(node), self._fields(node)
        if int(node) in self.names:
            return self.names[int(node)]
        if kind == "IntImm":
            # The newest form keeps the number in a node of its own.
            value = fields["value"]
            boxed = isinstance(value, int) and 0 <= value < int(node) and self._kind(value) == "int"
            return str(int(self._fields(value) if boxed else value))
        if kind == "FloatImm":
            return f'float("{float(fields["value"])}")'
        if kind == "Cast":
            return self._text(fields["value"])
        if kind not in _BINARY:
            raise ParseError(f"xtir cannot read an index map that holds TVM's {kind}")
        text = _BINARY[kind].format(self._text(fields["a"]), self._text(fields["b"]))
        if len(text) > _MAX_TEXT:
            raise ParseError("this index map is too large")
        return text


def read_map(text: str, parameter: str) -> Lambda | int | float:
    try:
        graph = _Graph(json.loads(text[1:-1] if text.startswith('"') else text))
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError):
        raise ParseError(f"{parameter} is not an index map as TVM saves them") from None
    results = graph.results
    if parameter == "gen_new_ranges":
        results = [f"({start}, {stop})" for start, stop in zip(results[::2], results[1::2])]
    found = Lambda(f"lambda {', '.join(graph.names.values())}: ({''.join(f'{x}, ' for x in results)})")
    constant = found.constant() if parameter == "pad_value" else None
    return found if constant is None else constant
