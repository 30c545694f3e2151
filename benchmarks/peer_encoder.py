"""What a user of sentence-transformers writes: python peer_encoder.py MODEL DATA OUTPUT."""

import pickle
import sys

import pandas as pd
from sentence_transformers import SentenceTransformer
from sklearn.linear_model import LogisticRegression

name, data, output = sys.argv[1:]
frame = pd.read_csv(data, keep_default_na=False)
vectors = SentenceTransformer(name, device="cpu").encode(frame["text"].tolist())
with open(output, "wb") as file:
    pickle.dump(LogisticRegression(alpha=0.05, max_iter=1000).fit(vectors, frame["label"]), file)
