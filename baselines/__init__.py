"""One module per baseline. Installed as `poimark_baselines`."""
