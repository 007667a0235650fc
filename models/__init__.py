"""The models that poimark is built around. Installed as `poimark_models`."""

SHIPPED = ("haunt", "hgl", "s2dcrec")
"""These are keyed on their `version`. A model that a user adds to this folder is keyed on its files."""
