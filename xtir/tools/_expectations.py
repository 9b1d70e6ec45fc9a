"""`--verify-diagnostics`: the diagnostics that a test's comments expect, against those that came."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xtir.errors import Diagnostic, Error, Location, ParseError, SourceFile
from xtir.tools._source import Source, is_blank_or_comment

_START = re.compile(r"(?://|#)\s*(?P<word>expected-(?P<severity>error|warning|note|remark)(?P<regex>-re)?)")
_PLACE = r"\s*(?:@(?P<place>[-+]\d{1,9}|below|above|unknown))?\s*"
_REST = re.compile(_PLACE + r"\{\{(?P<text>.*?)\}\}(?!\})")
_REST_WITH_REGEX = re.compile(_PLACE + r"\{\{(?P<text>.*)\}\}")


@dataclass(frozen=True)
class _Expectation:
    severity: str
    text: str
    pattern: re.Pattern[str]
    line: int | None
    """None for a diagnostic that has no place in this file."""
    comment: Location


def _expectations(source: Source) -> Iterator[_Expectation]:
    file, lines = SourceFile(source.name, source.text), source.text.split("\n")
    code = [number for number, line in enumerate(lines, 1) if not is_blank_or_comment(line)]
    for number, line in enumerate(lines, 1):
        for start in _START.finditer(line):
            comment = Location(file, number, start.start("word") + 1)
            if (rest := (_REST_WITH_REGEX if start["regex"] else _REST).match(line, start.end())) is None:
                places = "after the word may come @+N, @-N, @below, @above or @unknown"
                raise ParseError(f"write this as {start['word']} {{{{text}}}}", comment, [places])
            match rest["place"]:
                case "unknown":
                    target = None
                case "below":
                    target = min((n for n in code if n > number), default=number + 1)
                case "above":
                    target = max((n for n in code if n < number), default=number - 1)
                case offset:
                    target = number + int(offset or 0)
            text = rest["text"].strip()
            pattern = _with_regexes(text, comment) if start["regex"] else re.compile(re.escape(text))
            yield _Expectation(start["severity"], text, pattern, target, comment)


def _with_regexes(text: str, comment: Location) -> re.Pattern[str]:
    """As in MLIR, the parts between double braces are regular expressions, and the rest is literal."""
    parts = re.split(r"\{\{(.*?)\}\}(?!\})", text)
    try:
        return re.compile(
            "".join(f"(?:{part})" if n % 2 else re.escape(part) for n, part in enumerate(parts))
        )
    except (re.error, OverflowError) as error:
        raise ParseError(f"bad regular expression: {error}", comment) from None


def mismatches(source: Source, diagnostics: Sequence[Diagnostic]) -> list[Error]:
    """An error for each error or warning that no comment expects, and for each comment that nothing met."""
    # The longest text first, so that a vaguer one does not take its diagnostic.
    waiting = sorted(_expectations(source), key=lambda expectation: -len(expectation.text))

    def line_of(location: Location | None) -> int | None:
        return location.line if location is not None and location.file == source.name else None

    def meet(severity: str, message: str, *lines: int | None) -> bool:
        for expectation in waiting:
            if (
                expectation.severity == severity
                and expectation.line in lines
                and expectation.pattern.search(message)
            ):
                waiting.remove(expectation)
                return True
        return False

    errors = []
    for found in diagnostics:
        if not meet(found.severity, found.message, line_of(found.location)):
            errors.append(Error(f"unexpected {found.severity}: {found.message}", found.location, found.notes))
        for note in found.notes:
            # A note with no place of its own may also be expected at its diagnostic's.
            meet("note", note.message, line_of(note.location), line_of(note.location or found.location))
    for missed in sorted(waiting, key=lambda expectation: expectation.comment.line):
        errors.append(Error(f'expected {missed.severity} "{missed.text}" was not produced', missed.comment))
    return errors
