"""Acting in environments: collecting, exploring and testing."""
