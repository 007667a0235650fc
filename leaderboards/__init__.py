"""The results that ship with poimark. README.md says how they are made and checked."""
