# @package _global_
# FetchReach through a camera alone. The goal stays three numbers.
env:
  preset: fetch_reach_pixels
  id: FetchReach-v4
  kwargs: {width: 48, height: 48}
  wrappers: ["her.ext:Pixels"]
budget: {general: 30_000}
n_cycles: 20
