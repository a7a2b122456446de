# @package _global_
# The preset as it stands, with whatever it knows about its task.
recipe: fast
