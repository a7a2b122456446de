"""One file per agent: how it acts, one method per loss, and its update."""
