import numpy as np

from tallybayes.data.examples import encode_labels


def test_many_numpy_strings_are_numbered_as_numpy_would():
    y = np.random.default_rng(0).choice(["好评", "b", "", "ab"], 50_000)[::-2]
    labels, codes = encode_labels(y)
    distinct, expected = np.unique(y, return_inverse=True)
    assert labels == distinct.tolist()
    np.testing.assert_array_equal(codes, expected)
