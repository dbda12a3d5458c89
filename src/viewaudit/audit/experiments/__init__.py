"""Experiments for the run store. Each has its own module, since a run depends on all the code its module imports."""
