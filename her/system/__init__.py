"""The machine: MPI ranks, signals, devices, memory and safe writes."""
