"""Random play, the facts that it shows, and the rules that decide settings from them."""
