"""The `lightning` and `ssl-ser` commands."""
