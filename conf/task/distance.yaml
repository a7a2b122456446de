# @package _global_
task:
  name: distance
  entries: []
  point: []
  threshold: 0.05
  time_limit: null
# Distances are small next to the default action penalty, which is made for rewards of -1.
agent:
  action_penalty: 0.01
