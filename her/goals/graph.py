"""A directed graph of the places that episodes have passed. Its size is bounded.

A node is a gate: a short piece of some episode's path. An edge joins two gates that one path
crossed in turn. Paths on two sides of a wall come near each other but never cross, so no such edge
leads through a straight wall, however thin. A step round a corner can seem to cut through it, and
make a false edge. The planner learns to avoid those, because the policy gets stuck on them.
"""

import numpy as np

from her.core.data import Array, State
from her.goals.chords import corners, crossings, distances, lengths
from her.goals.routes import shortest_paths

MAX_GATES, MAX_MARKERS = 1024, 4096
COARSER = 1.4  # the factor by which the spacing grows when there are too many gates
NEAR = 4  # spacings along the graph, within which two nodes count as the same place
NEW_MARKERS = 8  # the most that one path adds


class Graph:
    """`lengths[i, j]` is the shortest way that was seen from node i to node j, or infinite.

    A position belongs to the node of its nearest marker. Every node marks its own centre, and more
    markers are set where the nearest one proved to lie behind a wall (as in Hart 1968).
    """

    def __init__(self, width: int, spacing: float) -> None:
        self.spacing = spacing
        self.gates = np.zeros((0, 2, width))
        self.visits = np.zeros(0, np.int64)  # by how many paths each gate was crossed
        self.lengths = np.zeros((0, 0), np.float32)
        self.failures = np.zeros((0, 0), np.uint8)  # how often a policy got stuck on each edge
        self._markers, self._marked = np.zeros((0, width)), np.zeros(0, np.int64)

    def __len__(self) -> int:
        return len(self.gates)

    @property
    def nodes(self) -> Array:
        return self.gates.mean(axis=1)

    def markers(self) -> tuple[Array, Array]:
        """Their positions, and the node of each."""
        return np.vstack([self.nodes, self._markers]), np.append(np.arange(len(self)), self._marked)

    def within(self, spacings: float, directed: bool) -> Array:
        """[i, j]: whether a way of at most that length leads from node i to node j."""
        return np.isfinite(shortest_paths(self.lengths, None, spacings * self.spacing, directed)[0])

    def settle_markers(self) -> None:
        """Give each marker the nearest node on its own side of any wall."""
        same_side = self.within(NEAR, directed=False)[self._marked]
        self._marked = np.where(same_side, distances(self._markers, self.nodes), np.inf).argmin(1)

    def add(self, path: Array) -> None:
        """Take in the achieved goals [T, D] of an episode."""
        points = corners(path, self.spacing)
        chords = np.stack([points[:-1], points[1:]], axis=1)
        self._add_gates(chords[lengths(chords) > self.spacing / 2])
        crossed, places = crossings(chords, self.gates, self.spacing / 2)
        if not len(crossed):
            return
        self.visits[crossed] += 1
        at_points = np.append(0, np.cumsum(lengths(chords)))
        at_gates = np.interp(places, np.arange(len(points)), at_points)
        i, j = crossed[:-1], crossed[1:]
        straight = np.linalg.norm(self.nodes[i] - self.nodes[j], axis=1)
        walked = np.maximum(straight, np.diff(at_gates)).astype(np.float32)
        np.minimum.at(self.lengths, (i[i != j], j[i != j]), walked[i != j])

        apart = np.abs(at_points[:, None] - at_gates)
        close = apart.min(axis=1) < 2 * self.spacing
        self._mark(points[close], crossed[apart.argmin(axis=1)][close])

    def coarsen(self) -> None:
        """While there are too many nodes, keep fewer, with the ways between them as their edges."""
        while len(self) > MAX_GATES:
            self.spacing *= COARSER
            ways = shortest_paths(self.lengths)[0].astype(np.float32)
            kept = _spread_out(self.nodes, self.spacing)
            either_way = np.minimum(ways, ways.T)[:, kept]
            new_node, joined = either_way.argmin(axis=1), np.isfinite(either_way.min(axis=1))
            markers, marked = self.markers()
            needed = joined[marked] & ~np.isin(np.arange(len(markers)), kept)
            self._markers, self._marked = markers[needed], new_node[marked[needed]]
            self._markers, self._marked = (
                self._markers[-MAX_MARKERS:],
                self._marked[-MAX_MARKERS:],
            )

            i, j = np.nonzero(np.isfinite(self.lengths) & joined[:, None] & joined)
            i, j = new_node[i], new_node[j]
            self.gates, self.lengths = self.gates[kept], np.full((len(kept),) * 2, np.inf, "f4")
            self.lengths[i, j] = np.where(i == j, np.inf, ways[kept[i], kept[j]])
            self.visits, self.failures = self.visits[kept], np.zeros(self.lengths.shape, np.uint8)

    def _add_gates(self, chords: Array) -> None:
        far = distances(chords.mean(axis=1), self.nodes).min(axis=1, initial=np.inf) > self.spacing
        new = chords[far][_spread_out(chords[far].mean(axis=1), self.spacing)]
        if len(new):
            self.gates = np.concatenate([self.gates, new])
            self.lengths = np.pad(self.lengths, (0, len(new)), constant_values=np.inf)
            self.visits = np.pad(self.visits, (0, len(new)))
            self.failures = np.pad(self.failures, (0, len(new)))

    def _mark(self, points: Array, nodes: Array) -> None:
        """`points` are known to belong to `nodes`. Mark those whose nearest marker disagrees."""
        markers, marked = self.markers()
        found = marked[distances(points, markers).argmin(axis=1)]
        unsure = np.flatnonzero(found != nodes)
        if not len(unsure):
            return
        ways, _ = shortest_paths(self.lengths, nodes[unsure], NEAR * self.spacing, directed=False)
        wrong = unsure[np.isinf(ways[np.arange(len(unsure)), found[unsure]])]
        wrong = wrong[:: len(wrong) // NEW_MARKERS + 1]
        self._markers = np.vstack([self._markers, points[wrong]])[-MAX_MARKERS:]
        self._marked = np.append(self._marked, nodes[wrong])[-MAX_MARKERS:]

    def state(self) -> State:
        i, j = np.nonzero(np.isfinite(self.lengths) | (self.failures > 0))
        return {
            "spacing": self.spacing,
            "gates": self.gates,
            "visits": self.visits.copy(),
            "edges": [i, j, self.lengths[i, j], self.failures[i, j]],
            "markers": self._markers,
            "marked": self._marked,
        }

    def load(self, state: State) -> None:
        self.spacing, self.gates = state["spacing"], state["gates"]
        self.visits = state["visits"].copy()
        self._markers, self._marked = state["markers"], state["marked"]
        self.lengths = np.full((len(self), len(self)), np.inf, np.float32)
        self.failures = np.zeros(self.lengths.shape, np.uint8)
        i, j, edge_lengths, failures = state["edges"]
        self.lengths[i, j], self.failures[i, j] = edge_lengths, failures


def _spread_out(points: Array, spacing: float) -> Array:
    """The indices of the points that lie more than `spacing` from all that were kept before."""
    kept, free = [], np.ones(len(points), bool)
    while free.any():
        kept.append(int(free.argmax()))
        free &= np.linalg.norm(points - points[kept[-1]], axis=1) > spacing
    return np.array(kept, np.int64)
