"""From settings to the objects that they call for, and to a finished run."""
