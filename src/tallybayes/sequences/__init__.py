"""A supervised hidden Markov model: any classifier as the emission, and a tally of transitions."""
