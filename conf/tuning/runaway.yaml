# @package _global_
# The smallest networks that meet this case's tolerances: their size is the surrogate's speed.
# With SiLU in place of hardswish, exponentials would take half of the networks' time.
exit: {hidden: [31, 15], activation: hardswish}
generator: {hidden: [31, 15], activation: hardswish, step_hidden: [23, 15], exit_hidden: [15, 15], rate: 0.014, steps: 8000}
