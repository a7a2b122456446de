# @package _global_
env:
  preset: fetch_slide
  id: FetchSlide-v4
budget: {general: 400_000}
n_cycles: 100
gamma: 0.98
# Left and right of the robot. _fetch_object.yaml explains the entries.
symmetry:
  - observation:
      reflect: {1: 0.7491, 4: 0.7491}
      negate: [7, 11, 13, 15, 17, 19, 21]
      swap: [[9, 10], [23, 24]]
    goal: {reflect: {1: 0.7491}}
    action: {negate: [1]}
guide:
  effector: [0, 1, 2]
  target: [3, 4, 5]
  action: [0, 1, 2]
  reach: 0.05
  radius: 0.03
  share: 0.4
