"""Making and stepping environments. Nothing here infers anything about them."""
