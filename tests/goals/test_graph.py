"""The graph and its routes, on paths that are drawn by hand."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from her.goals import graph as graph_module
from her.goals.chords import corners, crossings
from her.goals.costs import edge_costs
from her.goals.graph import Graph
from her.goals.routes import GOAL, find_routes, find_waypoints
from her.nn.waypoints import Waypoints

INF = np.inf


def line(*points, step=0.02):
    pieces = [
        np.linspace(a, b, int(np.linalg.norm(np.subtract(b, a)) / step) + 2)
        for a, b in itertools.pairwise(points)
    ]
    return np.vstack(pieces)


def wander(rng, low, high, steps=300):
    path = [rng.uniform(low, high)]
    for velocity in rng.normal(0, 0.04, (steps // 5, 2)).repeat(5, axis=0):
        path.append((path[-1] + velocity).clip(low, high))
    return np.array(path)


def two_rooms(gap):
    """They lie side by side, with a wall at x = 0."""
    rng, graph = np.random.default_rng(0), Graph(2, 0.1)
    for _ in range(20):
        graph.add(wander(rng, [-1, 0], [-gap, 1]))
        graph.add(wander(rng, [gap, 0], [1, 1]))
    return graph


def route(graph, start, goal):
    next_node = find_routes(edge_costs(graph)).next_node
    at, end = (np.linalg.norm(graph.nodes - point, axis=1).argmin() for point in (start, goal))
    nodes = [at]
    while nodes[-1] != end:
        nodes.append(next_node[nodes[-1], end])
    return graph.nodes[nodes]


def test_shortest_paths_respect_directions():
    costs = np.full((5, 5), INF)
    costs[0, 1], costs[1, 2], costs[0, 2], costs[2, 3], costs[3, 0] = 1, 2, 4, 1, 10
    routes = find_routes(costs)
    assert routes.cost[0].tolist() == [0, 1, 3, 4, INF]
    assert routes.cost[:, 1].tolist() == [1, 0, 12, 11, INF]
    assert routes.next_node[:3, 3].tolist() == [1, 2, 3]
    assert routes.next_node[2, 1] == 3
    assert routes.next_node[0, 4] < 0


@given(st.integers(0, 10**6), st.integers(2, 12))
def test_routes_cost_what_floyd_and_warshall_say(seed, n):
    rng = np.random.default_rng(seed)
    costs = np.where(rng.random((n, n)) < 0.3, rng.uniform(0.1, 5, (n, n)), INF)
    least = np.where(np.eye(n), 0, costs)
    for k in range(n):
        least = np.minimum(least, least[:, k, None] + least[k])
    routes = find_routes(costs)
    assert np.allclose(routes.cost, least)
    for i, j in np.argwhere(np.isfinite(least) & (least > 0)):
        ahead = routes.next_node[i, j]
        assert costs[i, ahead] + least[ahead, j] == pytest.approx(least[i, j])


def test_a_waypoint_is_the_first_node_far_enough_along():
    nodes = np.array([[0.0, 0], [1, 0], [2, 0], [3, 0], [4, 0], [9, 9]])
    costs = np.full((6, 6), INF)
    costs[range(4), range(1, 5)] = 1
    table = find_waypoints(nodes, find_routes(costs).next_node, 1.5)
    assert table[0].tolist() == [GOAL, GOAL, GOAL, 2, 2, GOAL]
    assert table[:, 4].tolist() == [2, 3, GOAL, GOAL, GOAL, GOAL]

    waypoints = Waypoints(nodes, np.vstack([nodes, [0.9, 0]]), np.array([*range(6), 0]), table)
    ag, g = np.array([[0.1, 0], [0.85, 0], [1.1, 0], [3, 0]]), np.tile([4.2, 0.1], (4, 1))
    expected = [[2, 0], [2, 0], [3, 0], [4.2, 0.1]]
    assert waypoints.of(g, ag).tolist() == expected
    assert waypoints(torch.tensor(g), torch.tensor(ag)).tolist() == expected


def test_no_waypoint_leads_away_from_a_goal_that_is_reached():
    nodes = np.array([[0.0, 0], [1, 0], [9, 9]])
    saved = Waypoints(nodes, nodes, np.arange(3), np.full((3, 3), 2), radius=0.5).to_state()
    waypoints, ag, g = Waypoints(**saved), np.array([[0.3, 0], [0.1, 0]]), np.tile([0.7, 0], (2, 1))
    assert waypoints.of(g, ag).tolist() == [[0.7, 0], [9, 9]]
    assert waypoints(torch.tensor(g), torch.tensor(ag)).tolist() == [[0.7, 0], [9, 9]]


def test_corners_lie_a_spacing_apart():
    path = np.arange(8.0)[:, None] * [0.375, 0.5]
    assert corners(path, 1.25)[:, 1].tolist() == [0, 1, 2, 3, 3.5]


def test_crossings_come_in_the_order_of_the_path():
    chords = np.array([[[0.0, 0], [2, 0]], [[2, 0], [2, 2]]])
    across_second, across_first = [[1.0, 1], [3, 1]], [[0.5, -1], [0.5, 1]]
    beside, short, along = [[0, 0.001], [1.5, 0.001]], [[1, 0.1], [1, 0.9]], [[1.2, 0], [1.8, 0]]
    gates = np.array([across_second, beside, across_first, short, along])
    crossed, places = crossings(chords, gates, gap=0.5)
    assert crossed.tolist() == [2, 4, 0]
    assert places == pytest.approx([0.25, 0.75, 1.5])


def test_in_space_a_path_may_pass_a_little_over_a_gate():
    chords = np.array([[[0.0, 0, 0], [2, 0, 0]]])
    gates = np.array([[[1, -1, z], [1, 1, z]] for z in (0.4, 0.6)])
    assert crossings(chords, gates, gap=0.5)[0].tolist() == [0]


def test_no_edge_leads_through_a_wall_of_no_thickness():
    graph = two_rooms(gap=1e-3)
    i, j = np.nonzero(np.isfinite(graph.lengths))
    assert len(i) > 4 * len(graph)
    assert np.array_equal(graph.nodes[i, 0] > 0, graph.nodes[j, 0] > 0)


def test_a_route_takes_the_door():
    graph = two_rooms(gap=1e-3)
    graph.add(line([-0.5, 0.8], [0, 1.1], [0.5, 0.8]))
    way = route(graph, [-0.15, 0.1], [0.15, 0.1])
    assert way[np.argmax(way[:, 0] > 0), 1] > 0.9


def test_edges_along_a_wall_cost_more_than_those_in_the_open():
    graph = two_rooms(gap=1e-3)
    i, j = np.nonzero(np.isfinite(graph.lengths))
    per_length, x = edge_costs(graph)[i, j] / graph.lengths[i, j], np.abs(graph.nodes[:, 0])
    at_wall, in_the_open = x[i] < 0.02, np.abs(x[i] - 0.5) < 0.2
    assert np.median(per_length[at_wall]) > 1.5 * np.median(per_length[in_the_open])


def test_a_one_way_passage_is_taken_one_way():
    """The rooms are joined by a short passage to the right, and a long one to the left."""
    graph, rng = two_rooms(gap=0.2), np.random.default_rng(0)
    for _ in range(10):
        a, b, c, d = rng.normal(0, 0.03, (4, 2))
        graph.add(line(a + np.array([-0.5, 0.2]), b + np.array([0.5, 0.2])))
        graph.add(
            line(c + np.array([0.6, 0.7]), [0.6, 1.6], [-0.6, 1.6], d + np.array([-0.6, 0.7]))
        )
    assert route(graph, [-0.5, 0.2], [0.5, 0.2])[:, 1].max() < 0.6
    assert route(graph, [0.5, 0.2], [-0.5, 0.2])[:, 1].max() > 1.5


def test_each_failure_triples_the_cost_of_an_edge_in_one_direction():
    graph = two_rooms(gap=0.2)
    before, (i, j) = edge_costs(graph), np.argwhere(np.isfinite(graph.lengths))[0]
    graph.failures[i, j] = 2
    assert edge_costs(graph)[i, j] == pytest.approx(9 * before[i, j])
    assert edge_costs(graph)[j, i] == before[j, i]


def test_a_graph_that_grows_too_large_gets_coarser_and_stays_true(monkeypatch):
    graph = two_rooms(gap=1e-3)
    monkeypatch.setattr(graph_module, "MAX_GATES", len(graph) // 3)
    graph.coarsen()
    assert len(graph) <= graph_module.MAX_GATES
    right = graph.nodes[:, 0] > 0
    reachable = np.isfinite(find_routes(graph.lengths).cost)
    assert not reachable[np.ix_(right, ~right)].any()
    assert reachable[np.ix_(right, right)].mean() > 0.9
    markers, marked = graph.markers()
    assert np.array_equal(markers[:, 0] > 0, right[marked])
