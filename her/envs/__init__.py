"""Making, reading, checking and stepping environments."""
