"""The datasets that come with poimark. Each file defines some, and is found without being listed.

Their readers import what they need when they run, so that `list` stays quick.
"""
