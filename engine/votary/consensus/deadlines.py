"""When open cases fall due, and which of them wait to be seen before their time starts."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from heapq import heapify, heappop, heappush

from votary.consensus.case import Case


class Deadlines:
    """A case that closes early is not looked for here: its entry is dropped when it is met."""

    def __init__(self, cases: Mapping[str, Case], unseen: Iterable[tuple[int, str]] = ()) -> None:
        self.unseen = deque(unseen)
        self._cases = cases
        self._rebuild()

    def start(self, task: str, case: Case, deadline: float) -> None:
        case.deadline = deadline
        heappush(self._heap, (deadline, task))
        if len(self._heap) > 2 * len(self._cases) + 1024:
            self._rebuild()

    def wait_until_seen(self, task: str, case: Case, offset: int) -> None:
        case.deadline = None
        if case.asking is not None:
            case.asking.offset = offset
        self.unseen.append((offset, task))
        while not self._is_waiting(*self.unseen[0]):
            self.unseen.popleft()

    def now_seen(self, published: int) -> Iterator[str]:
        """The tasks that were waiting, and lie below this offset."""
        while self.unseen and self.unseen[0][0] < published:
            offset, task = self.unseen.popleft()
            if self._is_waiting(offset, task):
                yield task

    def oldest_unseen(self) -> int | None:
        return next((each[0] for each in self.unseen if self._is_waiting(*each)), None)

    def earliest(self) -> tuple[float, str] | None:
        while self._heap:
            deadline, task = entry = self._heap[0]
            if task in self._cases and self._cases[task].deadline == deadline:
                return entry
            heappop(self._heap)
        return None

    def _is_waiting(self, offset: int, task: str) -> bool:
        case = self._cases.get(task)
        if case is None or case.deadline is not None:
            return False
        return case.asking is None or case.asking.offset == offset

    def _rebuild(self) -> None:
        self._heap = [
            (case.deadline, task) for task, case in self._cases.items() if case.deadline is not None
        ]
        heapify(self._heap)
