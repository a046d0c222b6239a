# @package _global_
# The flow winds a start into a spiral, which takes more branches and more training than most cases.
exit: {hidden: [31, 31, 31], steps: 18000}
generator:
  hidden: [47, 47, 47]
  exit_hidden: [23, 15]  # nearly every path leaves, so this network is a third of the time
  exit_activation: hardswish
  branches: 10
  rate: 0.015
  steps: 4000
  batch: 4096
