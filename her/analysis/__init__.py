"""From run folders to curves, tables and figures."""
