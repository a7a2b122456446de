# @package _global_
task:
  name: distance
  entries: []
  point: []
  threshold: 0.05
  time_limit: null
