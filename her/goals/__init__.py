"""Which goals the policy pursues: curricula, and waypoints to far goals."""
