"""Finding a task's symmetries in a run's own experience."""
