"""Many cases on several workers, and what became of them."""

import threading
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field

from fuzz.case import Case, Failure
from fuzz.runner import SCHEDULES_PER_PROGRAM
from fuzz.shrink import shrink
from fuzz.worker import Worker

_SHRUNK_OF_A_KIND = 10


@dataclass(frozen=True)
class Finding:
    index: int
    case: Case | None
    failure: Failure


@dataclass
class Report:
    schedules: int = 0
    seconds: float = 0.0
    findings: list[Finding] = field(default_factory=list)
    tried: Counter = field(default_factory=Counter)
    accepted: Counter = field(default_factory=Counter)
    slowest: dict[str, tuple[float, int]] = field(default_factory=lambda: defaultdict(lambda: (0.0, 0)))
    """For each primitive, the CPU time of its slowest step, and that step's case."""

    def add(self, index, outcome):
        self.schedules += 1
        self.seconds += outcome.seconds
        for attempt in outcome.attempts:
            self.tried[attempt.name] += 1
            self.accepted[attempt.name] += attempt.accepted
            self.slowest[attempt.name] = max(self.slowest[attempt.name], (attempt.seconds, index))

    def table(self):
        lines = [f"{'primitive':26} {'tried':>6} {'accepted':>8} {'share':>5} {'slowest':>9} {'in case':>7}"]
        for name, tried in sorted(self.tried.items()):
            accepted, (seconds, index) = self.accepted[name], self.slowest[name]
            lines.append(
                f"{name:26} {tried:6} {accepted:8} {accepted / tried:5.0%} {seconds * 1e3:6.0f} ms {index:7}"
            )
        return "\n".join(lines)

    def summary(self):
        each = self.seconds / max(self.schedules, 1)
        return (
            f"{self.schedules} schedules, {len(self.findings)} failures "
            f"({self.tried.total()} steps, {self.accepted.total()} accepted; {each:.3f} CPU seconds each)"
        )


def run_campaign(settings, indices, jobs=1, max_failures=None, shrinking=True, found=None):
    """Run the cases `indices`. `found` is told of each finding as soon as it is shrunk."""
    report, lock, stop, seen = Report(), threading.Lock(), threading.Event(), Counter()
    batches = defaultdict(list)
    for index in indices:
        batches[index // SCHEDULES_PER_PROGRAM].append(index)
    queue = iter(batches.values())

    def run_case(worker, index):
        outcome = worker.generate(settings, index)
        case, failure = outcome.case, outcome.failure
        with lock:
            report.add(index, outcome)
            if failure is None:
                return
            seen[failure.signature] += 1
            common = seen[failure.signature] > _SHRUNK_OF_A_KIND
        if shrinking and case is not None and not common:
            budget = 8 if failure.kind == "hang" else 120
            case, failure = shrink(case, failure, lambda smaller: worker.repeat(smaller).failure, budget)
        with lock:
            report.findings.append(Finding(index, case, failure))
            if found:
                found(report.findings[-1])
            if len(report.findings) == max_failures:
                stop.set()

    def work():
        with closing(Worker(settings.without)) as worker:
            for index in (index for batch in queue for index in batch):
                if stop.is_set():
                    return
                run_case(worker, index)

    with ThreadPoolExecutor(jobs) as pool:
        try:
            for future in [pool.submit(work) for _ in range(jobs)]:
                future.result()
        finally:
            stop.set()
    return report
