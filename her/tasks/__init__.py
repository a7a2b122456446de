"""What is to be learned in an environment."""
