"""Scheduling from Python: `Schedule`, its handles and its trace."""

from xtir.schedule.handles import BlockHandle, LoopHandle, Sample
from xtir.schedule.instruction import Instruction
from xtir.schedule.schedule import Schedule
from xtir.schedule.trace import Trace

__all__ = ["BlockHandle", "Instruction", "LoopHandle", "Sample", "Schedule", "Trace"]
