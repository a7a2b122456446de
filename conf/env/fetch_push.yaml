# @package _global_
env:
  preset: fetch_push
  id: FetchPush-v4
budget: {fast: 20_000, general: 50_000}
symmetry:
  - observation:
      reflect: {1: 0.7491, 4: 0.7491}
      negate: [7, 11, 13, 15, 17, 19, 21]
      swap: [[9, 10], [23, 24]]
    goal: {reflect: {1: 0.7491}}
    action: {negate: [1]}
guide: {effector: [0, 1, 2], target: [3, 4, 5], action: [0, 1, 2], reach: 0.05, radius: 0.03, share: 0.4}
