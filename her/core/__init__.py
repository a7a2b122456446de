"""The data types that every layer shares, errors, and the registry of components."""
