"""Networks, input normalisation and optimisation."""
