"""`check_convergence`: the same steps, played under one fault after another."""
