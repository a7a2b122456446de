"""The part of a policy that replaces a far goal by a waypoint."""

import numpy as np
import torch
from torch import Tensor, nn

from her.core.data import Array, State


class Waypoints(nn.Module):
    """A position belongs to the node of its nearest marker. `table[start, goal]` is the node to
    head for, or negative for the goal itself. It always runs on the CPU.

    Within `radius` of the goal there is no waypoint, so that a flaw in the graph cannot lead a
    policy away from a goal that it has reached.
    """

    def __init__(
        self, nodes: Array, markers: Array, marked: Array, table: Array, radius: float = 0.0
    ) -> None:
        super().__init__()
        self.radius = float(radius)
        self.nodes, self.markers = (torch.tensor(x, dtype=torch.float64) for x in (nodes, markers))
        self.marked, self.table = torch.tensor(marked), torch.tensor(table, dtype=torch.int16)

    def forward(self, g: Tensor, ag: Tensor) -> Tensor:
        waypoint = self.table[self._node(ag), self._node(g)].long()
        is_direct = (waypoint < 0) | ((g - ag).square().sum(dim=1) < self.radius**2)
        return torch.where(is_direct[:, None], g, self.nodes[waypoint.clamp(min=0)])

    def _node(self, points: Tensor) -> Tensor:
        return self.marked[(points[:, None] - self.markers).square().sum(dim=2).argmin(dim=1)]

    def of(self, g: Array, ag: Array) -> Array:
        """As `forward`, for arrays. At these sizes, NumPy is the quicker."""
        waypoint = self.table.numpy()[self.node_of(ag), self.node_of(g)]
        has_arrived = np.square(g - ag).sum(axis=1) < self.radius**2
        return self.place_of(np.where(has_arrived, -1, waypoint), g)

    def place_of(self, waypoint: Array, g: Array) -> Array:
        return np.where(waypoint[:, None] < 0, g, self.nodes.numpy()[waypoint])

    def node_of(self, points: Array) -> Array:
        markers = self.markers.numpy()
        squares = sum((points[:, None, i] - markers[:, i]) ** 2 for i in range(points.shape[1]))
        return self.marked.numpy()[np.argmin(squares, axis=1)]

    def to_state(self) -> State:
        names = "nodes", "markers", "marked", "table"
        return {name: getattr(self, name).numpy() for name in names} | {"radius": self.radius}

    def is_whole(self) -> bool:
        count = len(self.nodes)
        return bool(
            self.table.shape == (count, count)
            and self.table.max() < count
            and self.marked.shape == (len(self.markers),)
            and 0 <= self.marked.min() <= self.marked.max() < count
            and self.nodes.isfinite().all()
            and self.markers.isfinite().all()
        )
