"""Keeps a graph up to date, and a policy's waypoints with it."""

import itertools
from collections.abc import Iterable

import numpy as np

from her.core.components import Component
from her.core.data import Array, Episode, Observation, State
from her.goals.costs import edge_costs
from her.goals.graph import Graph
from her.goals.routes import Routes, find_routes, find_waypoints
from her.nn.actor import Actor
from her.nn.waypoints import Waypoints
from her.system.parallel import Parallel

PLAN_EVERY, PLAN_SHARE = 1000, 0.02  # steps between plans: so many, or this share of all so far
SPACINGS = 1.5  # the least distance of a waypoint
PATIENCE = 20  # decisions without progress, after which a policy is stuck
MAX_FAILURES = 30
LONGEST_PATH = 1000  # steps that the graph takes in at once. Its cost grows with their square


class Planner(Component):
    """All ranks hold the same graph. Waypoints lie at least `distance` along the way.

    The greedy policy has none within `radius` of its goal. An exploring one follows them there
    too, and so finds the edges that are false.
    """

    def __init__(
        self,
        actor: Actor,
        graph: Graph,
        distance: float,
        radius: float,
        slots: int,
        parallel: Parallel,
    ) -> None:
        self.graph, self._actor, self._distance, self._parallel = graph, actor, distance, parallel
        self._radius, self._due = radius, 0
        self._routes = Routes(np.zeros((0, 0)), np.zeros((0, 0), int))
        self._planned = graph.state()  # the graph as it was when the routes were found
        self._stuck: list[list[int]] = []  # edges, since the last `observe`
        self._goal_node, self._least_cost = np.full(slots, -1), np.full(slots, np.inf)
        self._waited = np.zeros(slots, np.int64)

    def observe(self, episodes: list[Episode], steps: int) -> None:
        """All ranks call this together, each with its new episodes. `steps` counts all ranks'."""
        paths, stuck = zip(
            *self._parallel.gather(([e.ag for e in episodes], self._stuck)), strict=True
        )
        for i, j in itertools.chain(*stuck):
            self.graph.failures[i, j] = min(self.graph.failures[i, j] + 1, MAX_FAILURES)
        self._stuck, spacing = [], self.graph.spacing
        self._add(itertools.chain(*paths))
        has_other_nodes = self.graph.spacing != spacing
        if (steps >= self._due or has_other_nodes) and len(self.graph):
            self._plan()
            self._due = steps + max(PLAN_EVERY, int(PLAN_SHARE * steps))

    def plan_from(self, dataset: list[Episode]) -> None:
        """Every rank holds the whole dataset."""
        self._add(episode.ag for episode in dataset)
        if len(self.graph):
            self._plan()

    def _add(self, paths: Iterable[Array]) -> None:
        for path in paths:
            for start in range(0, len(path) - 1, LONGEST_PATH):
                self.graph.add(path[start : start + LONGEST_PATH + 1])
                self.graph.coarsen()

    def _plan(self) -> None:
        self.graph.settle_markers()
        self._planned = self.graph.state()
        self._follow(self.graph)
        self._goal_node[:] = -1

    def _follow(self, graph: Graph) -> None:
        if len(graph):
            self._routes = find_routes(edge_costs(graph))
            distance = max(self._distance, SPACINGS * graph.spacing)
            table = find_waypoints(graph.nodes, self._routes.next_node, distance)
            self._actor.waypoints = Waypoints(graph.nodes, *graph.markers(), table, self._radius)

    def __call__(self, seen: Observation, slots: Array, displaced: Array) -> Observation:
        """Give an exploring policy its waypoints.

        `displaced` are the rows that a reset or a random action brought to where they are.
        """
        waypoints = self._actor.waypoints
        if waypoints is None:
            return seen
        node, goal = waypoints.node_of(seen.ag), waypoints.node_of(seen.g)
        waypoint = waypoints.table.numpy()[node, goal]
        self._note_failures(node, goal, slots, displaced | (waypoint < 0))
        return seen._replace(g=waypoints.place_of(waypoint, seen.g))

    def _note_failures(self, node: Array, goal: Array, slots: Array, excused: Array) -> None:
        """Record each edge on which the policy made no progress for `PATIENCE` decisions."""
        cost, ahead = self._routes.cost[node, goal], self._routes.next_node[node, goal]
        afresh = excused | (goal != self._goal_node[slots]) | (cost < self._least_cost[slots])
        waited = np.where(afresh, 0, self._waited[slots] + 1)
        stuck = waited >= PATIENCE
        self._stuck += np.stack([node, ahead], axis=1)[stuck].tolist()
        self._least_cost[slots] = np.where(afresh | stuck, cost, self._least_cost[slots])
        self._goal_node[slots], self._waited[slots] = goal, np.where(stuck, 0, waited)

    def state(self) -> State:
        return {
            "graph": self.graph.state(),
            "planned": self._planned,
            "due": self._due,
            "slots": [self._goal_node.copy(), self._least_cost.copy(), self._waited.copy()],
        }

    def load(self, state: State) -> None:
        self._due, self._planned = state["due"], state["planned"]
        self.graph.load(self._planned)
        self._follow(self.graph)
        self.graph.load(state["graph"])
        if len(state["slots"][0]) == len(self._waited):  # other ranks may have had more or fewer
            self._goal_node, self._least_cost, self._waited = map(np.array, state["slots"])
