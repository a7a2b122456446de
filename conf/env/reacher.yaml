# @package _global_
defaults:
  - override /task: distance
env:
  preset: reacher
  id: Reacher-v5
# Entries 8 and 9 are the fingertip's offset from the target.
task: {entries: [8, 9], point: [0.0, 0.0], threshold: 0.02}
budget: {general: 40_000}
