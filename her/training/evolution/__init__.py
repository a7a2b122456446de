"""Evolution strategies with a diverse population (Parker-Holder et al. 2020)."""
