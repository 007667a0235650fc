"""What a job's process needs to guard a user's model against leaks."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.errors import LeakError
from bench.protocol.problem import Problem
from bench.registry.watching import FileWatch
from bench.run.memory import uncounted_memory
lazy from bench.evaluate.leaks.guard import LeakGuard


@dataclass(frozen=True)
class Guarding:
    checkins_files: Sequence[Path] = ()
    """The files that the data was read from. They hold the test rows."""

    def start(self, problem: Problem, device: str, file_watch: FileWatch) -> LeakGuard:
        return LeakGuard(problem, file_watch.modules, device, uncounted_memory)

    def check_files(self, file_watch: FileWatch) -> None:
        if opened := [file for file in self.checkins_files if file_watch.has_read(file)]:
            raise LeakError(
                f"it opens {opened[0]}, which holds the check-ins that it is fitted and tested on. "
                "Put any side data that it needs in a file of its own."
            )
