"""What a job's process needs to guard a user's model against leaks."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from bench.errors import LeakError
from bench.protocol.problem import Problem
from bench.registry.watching import FileWatch
from bench.run.memory import uncounted_memory

if TYPE_CHECKING:
    from bench.evaluate.leaks.guard import LeakGuard


@dataclass(frozen=True)
class Guarding:
    checkins_file: Path | None = None
    """The file that the data was read from. It holds the test period."""

    def start(self, problem: Problem, device: str, file_watch: FileWatch) -> "LeakGuard":
        from bench.evaluate.leaks.guard import LeakGuard  # It imports torch, which the command's process does without.

        return LeakGuard(problem, file_watch.modules, device, uncounted_memory)

    def check_files(self, file_watch: FileWatch) -> None:
        if self.checkins_file and file_watch.has_read(self.checkins_file):
            raise LeakError(
                f"it opens {self.checkins_file}, which holds the check-ins of the test period. "
                "Put any side data that it needs in a file of its own."
            )
