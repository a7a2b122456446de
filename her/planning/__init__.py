"""Waypoints to far goals, over a graph of the places that have been reached."""
