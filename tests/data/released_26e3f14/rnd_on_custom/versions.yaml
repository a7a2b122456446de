format: 2
python: 3.11.7
her-rl: 0.1.0
torch: 2.13.0+cpu
numpy: 2.4.6
gymnasium: 1.4.0
gymnasium-robotics: 1.4.2
mujoco: 3.11.0
mpi4py: 4.1.2
kernels: native (avx2)
