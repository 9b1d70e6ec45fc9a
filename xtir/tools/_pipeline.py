"""Running a pipeline: verification after each pass, and whose fault a failure is."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from xtir.dialects.mlir import verify
from xtir.errors import Error, Note
from xtir.tools._formats import mlir_text
from xtir.tools._pass_options import instantiate
from xtir.tools._passes import Passes
from xtir.tools._pipeline_text import PassText, parse_pipeline
from xtir.tools._timing import Timer


class Pipeline:
    def __init__(self, texts: Sequence[str], passes: Passes) -> None:
        self._passes = passes
        self._steps: list[tuple[PassText, ModulePass]] = []
        for step in (step for text in texts for step in parse_pipeline(text)):
            with self._attributed_to(step):
                self._steps.append((step, instantiate(passes.find(step).load(), step)))

    def run(
        self, context: Context, module: ModuleOp, timer: Timer, show: Callable[[str], None] | None
    ) -> None:
        """`show` gets the IR after each pass."""
        for step, instance in self._steps:
            with self._attributed_to(step):
                with timer.step(step.name):
                    instance.apply(context, module)
                with timer.step("verify"):
                    self._verify(module, step)
                if show is not None:
                    show(f"// IR after {step.name}\n{mlir_text(module)}")

    def _is_ours(self, step: PassText) -> bool:
        return self._passes.find(step).author == "xtir"

    @contextmanager
    def _attributed_to(self, step: PassText) -> Iterator[None]:
        culprit = f"the pass {step.name}"
        try:
            with nullcontext() if self._is_ours(step) else self._passes.blaming(culprit, step.location):
                yield
        except Error as error:
            if error.location is None:
                error.location = step.location
            elif len(self._steps) > 1 and error.location.file != step.location.file:
                error.notes.append(Note(f"in {culprit}", step.location))
            raise

    def _verify(self, module: ModuleOp, step: PassText) -> None:
        try:
            verify(module)
        except Error as error:
            message = f"the pass {step.name} left invalid IR: {error.message}"
            if self._is_ours(step):
                raise AssertionError(message) from error
            raise Error(message, error.location, error.notes) from None
