# @package _global_
# The smallest networks that meet this case's tolerances: their size is the surrogate's speed.
exit: {hidden: [32, 32]}
generator: {hidden: [40, 40, 40], step_hidden: [32, 32, 32], exit_hidden: [32, 32], steps: 4000}
