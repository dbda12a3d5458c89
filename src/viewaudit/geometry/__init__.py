"""Cameras and their conventions, rays and meshes."""
