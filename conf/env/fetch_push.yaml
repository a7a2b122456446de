# @package _global_
defaults: [_fetch_object, _self_]
env:
  preset: fetch_push
  id: FetchPush-v4
budget: {fast: 12_500, general: 40_000}
# The two mirrors of _fetch_object.yaml, and a third.
symmetry:
  - observation:
      reflect: {1: 0.7491, 4: 0.7491}
      negate: [7, 11, 13, 15, 17, 19, 21]
      swap: [[9, 10], [23, 24]]
    goal: {reflect: {1: 0.7491}}
    action: {negate: [1]}
  - observation:
      reflect: {0: 1.35, 3: 1.35}
      negate: [6, 12, 13, 14, 18, 19, 20]
    goal: {reflect: {0: 1.35}}
    action: {negate: [0]}
  # Across the diagonal x + y = 2.0991, as the closed gripper is nearly square.
  - observation:
      reflect: {0: 1.04955, 1: 1.04955, 3: 1.04955, 4: 1.04955}
      negate: [6, 7, 13, 14, 15, 19, 20, 21]
      swap: [[0, 1], [3, 4], [6, 7], [11, 12], [14, 15], [17, 18], [20, 21]]
    goal: {reflect: {0: 1.04955, 1: 1.04955}, swap: [[0, 1]]}
    action: {negate: [0, 1], swap: [[0, 1]]}
