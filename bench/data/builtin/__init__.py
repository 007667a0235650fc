"""The datasets that come with poimark. Each file defines some, and is found without being listed.

Their readers are imported lazily, so that `list` stays quick.
"""
