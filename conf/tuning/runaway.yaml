# @package _global_
# The smallest networks that meet this case's tolerances: their size is the surrogate's speed.
exit: {hidden: [31, 15]}
generator: {hidden: [31, 15], exit_hidden: [15, 15], branches: 4, steps: 8000}
