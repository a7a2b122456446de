# @package _global_
defaults:
  - override /agent: gciql
env:
  wrappers:
    - {name: "her.ext:GoalFromInfo", entries: [0, 1], radius: 1.0, tasks: 5}
budget: {general: 2_000}
n_cycles: 20
planner: graph
waypoint_distance: 3.5
# The planner finds the way, so the agent needs only near goals.
replay_strategy: {name: geometric, mean: 20, next_share: 0.2, random_share: 0.0}
gamma: 0.95
agent: {cloning: 0.03, actor_window: 30}
