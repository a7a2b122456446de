# @package _global_
defaults: [_fetch_object, _self_]
env:
  preset: fetch_pick_and_place
  id: FetchPickAndPlace-v4
budget: {fast: 20_000, general: 60_000}
