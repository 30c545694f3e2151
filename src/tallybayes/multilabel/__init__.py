"""Any number of labels a row: each label is scored against the rest of the rows, from one count."""
