# @package _global_
# No knowledge of the task.
recipe: general
symmetry: auto
translations: []
guide: auto
crashes: []
task: {sparse_at: null, dense_scale: null, coasting: null}
