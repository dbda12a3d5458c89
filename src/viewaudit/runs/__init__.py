"""Profiles, the run store and notebook execution. Nothing here knows a method."""
