"""From the edges of a graph to the waypoint for every start and goal."""

from typing import NamedTuple

import numpy as np

from her.core.data import Array

GOAL = -1  # in place of a waypoint: head for the goal itself


class Routes(NamedTuple):
    """Each is [start, goal]."""

    cost: Array
    next_node: Array  # negative where there is no way, or nothing left of it


def shortest_paths(
    lengths: Array, starts: Array | None = None, limit: float = np.inf, directed: bool = True
) -> tuple[Array, Array]:
    """Dijkstra's distances [start, node], and the node before each. Missing edges are infinite."""
    from scipy import sparse  # slow to import, and most runs do not plan

    i, j = np.nonzero(np.isfinite(lengths))
    edges = sparse.csr_array((lengths[i, j], (i, j)), lengths.shape)
    return sparse.csgraph.dijkstra(edges, directed, starts, return_predecessors=True, limit=limit)


def find_routes(costs: Array) -> Routes:
    from_goal, before = shortest_paths(costs.T)
    return Routes(from_goal.T, before.T)


def find_waypoints(nodes: Array, next_node: Array, distance: float) -> Array:
    """[start, goal]: the first node that is `distance` along the route, or `GOAL` if none is."""
    start, goal = np.indices(next_node.shape).reshape(2, -1)
    waypoints, at, walked = np.full(next_node.shape, GOAL), start, np.zeros(len(start))
    hops = np.linalg.norm(nodes[:, None] - nodes, axis=2)
    while len(at):
        ahead = next_node[at, goal]
        walked = walked + hops[at, ahead.clip(0)]
        on_the_way = (ahead >= 0) & (ahead != goal)
        found = on_the_way & (walked >= distance)
        waypoints[start[found], goal[found]] = ahead[found]
        start, goal, at, walked = (x[on_the_way & ~found] for x in (start, goal, ahead, walked))
    return waypoints
