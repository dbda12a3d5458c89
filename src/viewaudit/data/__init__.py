"""Built-in objects and scenes, and readers of users' files."""
