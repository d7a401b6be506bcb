"""The cheapest assignment of many rows to a few actions with limited room.

Throughout, every row has an action that is cheapest at the current prices, and only a full action
has a price. So as soon as nothing overflows, the assignment is exactly optimal.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterator
from functools import cache

import numpy as np

from bayespp.decision.actions import least
from bayespp.support import Array

AUCTION_ROUNDS = 12


def cheapest_assignment(risks: Array, room: Array) -> tuple[Array, Array]:
    """Each row's action and each action's price. There must be room for every row."""
    actions, prices = least(risks), np.zeros(len(room))
    for _ in range(AUCTION_ROUNDS):
        for action in np.flatnonzero(np.bincount(actions, minlength=len(room)) > room):
            _price_out(int(action), int(room[action]), risks, actions, prices)
    _reroute(risks, room, actions, prices)
    return actions, prices


def _price_out(action: int, room: int, risks: Array, actions: Array, prices: Array) -> None:
    """Raise one price until the overflow leaves, later rows first. This does most of the work."""
    members = np.flatnonzero(actions == action)[::-1]
    priced = risks[members] + prices
    own, priced[:, action] = priced[:, action].copy(), np.inf
    extra = priced.min(axis=1) - own
    leaving = np.argsort(extra, kind="stable")[: len(members) - room]
    actions[members[leaving]] = priced[leaving].argmin(axis=1)
    prices[action] += max(extra[leaving[-1]], 0)


def _reroute(risks: Array, room: Array, actions: Array, prices: Array) -> None:
    """Send each remaining row of overflow along the cheapest chain of moves to spare room."""
    moves, spare = _Moves(risks, actions), room - np.bincount(actions, minlength=len(room))
    while spare.min() < 0:
        source = int(spare.argmin())
        frontier: list[tuple[float, int, tuple[tuple[int, int], ...]]] = [(0.0, source, ())]
        distances: dict[int, float] = {}
        while True:  # Dijkstra's algorithm over the actions
            distance, action, chain = heapq.heappop(frontier)
            if action in distances:
                continue
            distances[action] = distance
            if spare[action] > 0:
                break
            for other in range(len(room)):
                if other not in distances and (move := moves.cheapest(action, other)):
                    step = max(move[0] + prices[other] - prices[action], 0)
                    heapq.heappush(frontier, (distance + step, other, (*chain, (move[1], other))))
        for row, destination in chain:
            moves.make(row, destination)
        for reached, its_distance in distances.items():
            prices[reached] += distance - its_distance
        spare[source] += 1
        spare[action] -= 1


class _Moves:
    """For each pair of actions, a queue of the first one's rows by the cost of moving them."""

    def __init__(self, risks: Array, actions: Array) -> None:
        self.risks, self.actions = risks, actions
        self.queues: dict[tuple[int, int], list[tuple[float, int]]] = defaultdict(list)
        self.waiting = cache(self._sorted_members)

    def cheapest(self, action: int, other: int) -> tuple[float, int] | None:
        queue, waiting = self.queues[action, other], self.waiting(action, other)
        while True:
            # Sorted members join the queue only as they are needed.
            if (row := next(waiting, None)) is not None:
                heapq.heappush(queue, (self.risks[row, other] - self.risks[row, action], row))
            if not queue or self.actions[queue[0][1]] == action:
                return queue[0] if queue else None
            heapq.heappop(queue)

    def make(self, row: int, action: int) -> None:
        self.actions[row] = action
        for other, extra in enumerate(self.risks[row] - self.risks[row, action]):
            if other != action:
                heapq.heappush(self.queues[action, other], (extra, row))

    def _sorted_members(self, action: int, other: int) -> Iterator[int]:
        members = np.flatnonzero(self.actions == action)
        extra = self.risks[members, other] - self.risks[members, action]
        return iter(members[np.argsort(extra, kind="stable")])
