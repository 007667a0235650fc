"""The check that no model's scores change unless a version rises."""
