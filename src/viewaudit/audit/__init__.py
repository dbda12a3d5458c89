"""Published numbers, experiments, statistics, claims and tables."""
