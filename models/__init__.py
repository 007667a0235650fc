"""The models that poimark is built around. Installed as `poimark_models`."""
