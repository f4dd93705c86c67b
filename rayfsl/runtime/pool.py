"""Groups of actors that pull tasks from one queue. A new node adds a group, and a lost one stalls only its own."""

import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayError

from rayfsl.engine.worker import Failure, Task
from rayfsl.errors import RayfslError
from rayfsl.runtime.group import Group
from rayfsl.runtime.resources import autoscaler_nodes, choose_shape, even_group_size, live_nodes
from rayfsl.store.artifacts import Artifact

MAX_ATTEMPTS = 4  # for one task, and for starts in a row
PATIENCE_SECONDS = 60  # between notes that no worker is up


@dataclass(eq=False)
class _Running:
    task: Task
    group: Group
    actors: list[Any]
    waiting: list[ray.ObjectRef]
    result: Artifact | None = None


class ActorPool:
    def __init__(
        self,
        device_type: str,
        workers: int | None,
        group_size: int | None,
        folder: Path | None,
        say: Callable[[str], None],
    ) -> None:
        """Without `workers` the pool follows the cluster's size. Without `group_size` groups divide them evenly."""
        self.device_type, self.workers, self.folder, self.say = device_type, workers, folder, say
        self.shape = choose_shape(device_type, workers, group_size or 1)
        self._asked_group_size = group_size
        self.group_size = group_size or even_group_size(workers or self.shape.capacity(live_nodes()))
        self._groups: list[Group] = []
        self._running: list[_Running] = []
        self._queue: deque[Task] = deque()
        self._attempts: Counter[Task] = Counter()
        self._failed_starts = 0

    @property
    def size(self) -> int:
        return max(1, (self.workers or self.shape.capacity(live_nodes())) // self.group_size) * self.group_size

    def run(self, tasks: Iterator[Task], sharded: bool = False) -> Iterator[tuple[Task, Artifact | Failure]]:
        last_sign_of_life = time.monotonic()
        while True:
            self._shrink_to_fit()
            self._hand_out(tasks, sharded)
            if not self._queue and not self._running:
                return
            while self._queue and len(self._groups) * self.group_size < self.size:
                self._groups.append(Group(self.group_size, self.shape, self.device_type, self.folder))
            if self._running:
                last_sign_of_life = time.monotonic()
            elif time.monotonic() - last_sign_of_life > PATIENCE_SECONDS:
                self.say(f"Waiting for Ray to free or start {self.group_size} worker(s) with {self.shape}.")
                last_sign_of_life = time.monotonic()

            watched = [call for group in self._groups for call in group.joining]
            watched += [call for running in self._running for call in running.waiting]
            for call in ray.wait(watched, timeout=1)[0]:
                if running := next((each for each in self._running if call in each.waiting), None):
                    yield from self._on_answer(running, call)
                else:
                    self._on_join(call)

    def close(self) -> None:
        while self._groups:
            self._groups.pop().close()

    def _shrink_to_fit(self) -> None:
        """When lost nodes leave no room for one group, and none will come, go on with smaller groups."""
        if self._running or self._asked_group_size or self.group_size == 1:
            return
        room = max(self.shape.capacity(nodes) for nodes in (live_nodes(), autoscaler_nodes()))
        if 0 < room < self.group_size:
            self.close()
            self.workers, self.group_size = self.workers and room, even_group_size(room)
            self.say(f"The cluster has shrunk. Going on with {room} worker(s).")

    def _hand_out(self, tasks: Iterator[Task], sharded: bool) -> None:
        """Give each idle actor or group a task. While workers are to come, one more is queued to show the need."""
        busy = {actor for running in self._running for actor in running.actors}
        idle = [
            (group, actors)
            for group in self._groups
            for actors in ([group.actors] if sharded else [[actor] for actor in group.actors])
            if not group.joining and actors[0] not in busy
        ]
        is_short = len(self._groups) * self.group_size < self.size or any(group.joining for group in self._groups)
        while len(self._queue) < len(idle) + is_short and (task := next(tasks, None)):
            self._queue.append(task)
        for group, actors in idle[: len(self._queue)]:
            task = self._queue.popleft()
            calls = [actor.attempt.options(name=type(task).__name__).remote(task, sharded) for actor in actors]
            self._running.append(_Running(task, group, actors, calls))

    def _on_join(self, call: ray.ObjectRef) -> None:
        group = next(group for group in self._groups if call in group.joining)
        group.joining.remove(call)
        try:
            ray.get(call)
        except RayError as error:
            self._failed_starts += 1
            if self._failed_starts == MAX_ATTEMPTS:
                raise RayfslError(f"Workers fail to start. Is this rayfsl installed on every node?\n{error}") from error
            self._disband(group)
        else:
            if not group.joining:
                self._failed_starts = 0

    def _on_answer(self, running: _Running, call: ray.ObjectRef) -> Iterator[tuple[Task, Artifact | Failure]]:
        try:
            answer = ray.get(call)
        except RayError as error:
            answer = Failure(str(error).strip().splitlines()[0], may_retry=True)
        running.waiting.remove(call)
        if isinstance(answer, Artifact):
            running.result = answer if answer.arrays or answer.note else running.result
            if not running.waiting:
                self._running.remove(running)
                yield running.task, running.result or answer
            return
        self._running.remove(running)
        if answer.may_retry or len(running.actors) > 1:  # the others may be stuck in a collective
            self._disband(running.group)
        self._attempts[running.task] += 1
        if not answer.may_retry:
            yield running.task, answer
        elif self._attempts[running.task] < MAX_ATTEMPTS:
            self.say("A worker was lost. Replacing it, and doing its task again.")
            self._queue.appendleft(running.task)
        else:
            advice = "If memory ran out, lower --workers or --chunk-size."
            yield running.task, Failure(f"{MAX_ATTEMPTS} workers died on one task. {advice} ({answer.message})")

    def _disband(self, group: Group) -> None:
        """A process group cannot be mended, so all its members go, and their tasks return to the queue."""
        self._groups.remove(group)
        group.close()
        self._queue.extendleft(running.task for running in self._running if running.group is group)
        self._running = [running for running in self._running if running.group is not group]
