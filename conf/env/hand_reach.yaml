# @package _global_
# The defaults that a run fits to this environment need no tuning.
defaults:
  - override /agent: auto
env:
  preset: hand_reach
  id: HandReach-v3
budget: {general: 80_000}
