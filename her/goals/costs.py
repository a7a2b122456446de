"""What it costs a route to go from one node of a graph straight to another."""

import numpy as np

from her.core.data import Array
from her.goals.chords import distances
from her.goals.graph import NEAR, Graph

NEIGHBOURS = 2  # spacings in a straight line
ROUND_A_WALL = 7  # spacings along the graph, in either direction. A longer way suggests a wall
DETOUR = 20  # spacings along the graph. A longer way there suggests a one-way passage
LIKELY = 1.5  # the factor on an edge that was not seen, but is probably there
FAILED = 3.0  # the factor on an edge for each time that a policy got stuck on it
AT_WALL = 10.0  # the weight of lopsidedness


def edge_costs(graph: Graph) -> Array:
    """Short edges far from walls cost least, so that routes cut no corners."""
    straight = distances(graph.nodes, graph.nodes)
    spacings = straight / graph.spacing
    too_long = (1 + spacings) * np.maximum(1, spacings / NEIGHBOURS) ** 4
    at_wall = 1 + AT_WALL * _lopsidedness(graph, straight) ** 2
    factors = too_long * (at_wall[:, None] + at_wall) * FAILED ** graph.failures.astype(float)
    return np.minimum(graph.lengths, _guessed(graph, straight)) * factors


def _guessed(graph: Graph, straight: Array) -> Array:
    """Edges between neighbours, and the reverses of those that were seen.

    Unless a short way supports such a guess, it costs more with every visit to its nodes: a little
    if only its direction is in doubt, and much if a wall may lie between them.
    """
    lengths = np.where(straight < NEIGHBOURS * graph.spacing, straight, graph.lengths.T)
    doubt = 1 + np.outer(graph.visits, graph.visits)
    no_wall = graph.within(ROUND_A_WALL, directed=False)
    if_no_wall = np.where(graph.within(DETOUR, directed=True), LIKELY, LIKELY * doubt)
    return lengths * np.where(no_wall, if_no_wall, LIKELY * doubt**2)


def _lopsidedness(graph: Graph, straight: Array) -> Array:
    """The length of the mean direction of each node's edges: 0 in the open, 0.6 at a wall."""
    seen = np.isfinite(graph.lengths) & (straight < NEAR * graph.spacing) & (straight > 0)
    weights = np.divide(1, straight, np.zeros_like(straight), where=seen | seen.T)
    directions = weights @ graph.nodes - weights.sum(axis=1, keepdims=True) * graph.nodes
    return np.linalg.norm(directions, axis=1) / np.maximum(np.count_nonzero(weights, axis=1), 1)
