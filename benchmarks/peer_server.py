"""The usual way to serve a scikit-learn pipeline: python peer_server.py MODEL PORT."""

import sys

import joblib
import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel

app = FastAPI()


class Request(BaseModel):
    rows: list[str]


# `async` spares FastAPI a hop to a thread for each request, which makes it the faster of the two ways.
@app.post("/predict")
async def predict(request: Request) -> dict[str, list[dict[str, str]]]:
    return {
        "predictions": [{"prediction": label} for label in app.state.model.predict(request.rows).tolist()]
    }


if __name__ == "__main__":
    app.state.model = joblib.load(sys.argv[1])
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[2]), access_log=False)
