"""What samplers, detectors and tracking all speak of.

images    a frame, as kernels take it
windows   the places and sizes that a search can look at
pattern   how a detector's response fades beside an object
boxes     overlap and suppression
objects   boxes with their scores and classes
"""
