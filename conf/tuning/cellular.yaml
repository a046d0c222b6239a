# @package _global_
# The flow winds a start into a spiral, which takes larger networks and more training than most cases.
exit: {steps: 10000}
generator: {hidden: [63, 63, 63], steps: 6000}
