# @package _global_
# The smallest networks that meet this case's tolerances: their size is the surrogate's speed.
# Hardswish spares the exponentials of SiLU.
exit: {hidden: [31, 15], activation: hardswish}
generator:
  hidden: [31, 15]
  step_hidden: [23, 15]
  exit_hidden: [15, 15]
  activation: hardswish
  exit_activation: hardswish
  rate: 0.014
  steps: 8000
