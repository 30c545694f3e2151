"""One whole classifier, free of scikit-learn: settings, tallies, and all that is done with them."""
