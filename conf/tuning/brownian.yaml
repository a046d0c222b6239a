# @package _global_
# One coordinate needs only small networks. The interval is 27 steps long, so few examples would be near a
# wall, and most have a tiny chance of leaving.
exit: {hidden: [31, 31, 31], favour_walls: true, favour_rare: true}
generator: {hidden: [31, 31]}
