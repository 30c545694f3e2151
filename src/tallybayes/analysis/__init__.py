"""What can be asked of a fitted classifier: explanations, densities, metrics and audits."""
