"""The `her` command."""
