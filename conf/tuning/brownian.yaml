# @package _global_
# One coordinate needs only small networks.
exit: {hidden: [31, 31]}
generator: {hidden: [31, 31], steps: 2000}
