# @package _global_
# One coordinate needs only small networks.
exit: {hidden: [31, 31]}
generator: {hidden: [31, 31], exit_hidden: [31, 31]}
