"""Native code for small networks on a CPU, and its bindings. None of it links against torch."""
