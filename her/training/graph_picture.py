"""A picture of the planner's graph, with the paths of the latest test."""

import io
from pathlib import Path

import numpy as np

from her.core.data import Episode, Metrics
from her.goals.graph import Graph
from her.training.epoch_test import TestResult
from her.training.log import Log
from her.training.loop import Observer
from her.training.pictures import keep_picture

PATHS = 5


class GraphPicture(Observer):
    def __init__(self, graph: Graph, folder: Path) -> None:
        self._graph, self._folder = graph, folder

    def test(self, row: Metrics, result: TestResult, events: Log, progress: int) -> bool:
        if len(self._graph) and self._graph.nodes.shape[1] > 1:
            png = draw_graph(self._graph, result.episodes[0][:PATHS])
            keep_picture(png, "graph", self._folder, events, progress)
        return False


def draw_graph(graph: Graph, episodes: list[Episode]) -> bytes:
    """A PNG of the two entries of the goal in which the nodes differ most."""
    from matplotlib.collections import LineCollection
    from matplotlib.figure import Figure

    shown = np.sort(np.argsort(graph.nodes.std(axis=0))[-2:])
    nodes, figure = graph.nodes[:, shown], Figure(figsize=(6, 6), layout="constrained")
    axes = figure.add_subplot(aspect=1, xlabel=f"goal[{shown[0]}]", ylabel=f"goal[{shown[1]}]")
    kinds = {"edge": ("silver", np.isfinite(graph.lengths)), "got stuck": ("red", graph.failures)}
    for label, (colour, edges) in kinds.items():
        lines = list(nodes[np.argwhere(edges)])
        axes.add_collection(LineCollection(lines, colors=colour, linewidths=0.6, label=label))
    axes.plot(*nodes.T, ".", color="dimgray", markersize=2)
    for number, episode in enumerate(episodes):
        first = number == 0
        axes.plot(*episode.ag[:, shown].T, color="tab:blue", label="test" if first else None)
        axes.plot(*episode.g[-1, shown], "*", color="tab:green", label="goal" if first else None)
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    png = io.BytesIO()
    figure.savefig(png, format="png")
    return png.getvalue()
