"""Storing episodes, and sampling them with hindsight."""
