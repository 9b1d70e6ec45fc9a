"""Python names for values: their own wherever that is legal, and hides no other."""

from __future__ import annotations

import keyword
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager

_RESERVED = frozenset((*keyword.kwlist, "T", "range", "__debug__"))


class Names:
    def __init__(self) -> None:
        self._visible: dict[str, None] = {}

    def claim(self, wanted: str) -> str:
        base = "".join(c if f"_{c}".isidentifier() else "_" for c in unicodedata.normalize("NFKC", wanted))
        base = base if base.isidentifier() else f"v{base}"
        name, suffix = base, 0
        while name in self._visible or name in _RESERVED:
            suffix += 1
            name = f"{base}_{suffix}"
        self._visible[name] = None
        return name

    @contextmanager
    def scope(self) -> Iterator[None]:
        count = len(self._visible)
        yield
        while len(self._visible) > count:
            self._visible.popitem()
