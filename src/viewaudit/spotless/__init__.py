"""SpotLessSplats: the parts that make Gaussian splatting ignore distractors, as plugins of its loop."""
