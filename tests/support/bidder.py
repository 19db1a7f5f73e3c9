"""A bidder that makes every call, and prints the results. It runs with and without Arrow, so it imports no test."""

import json
import sys
from datetime import datetime

import numpy as np

from adcore import Scorer


def results(store, request):
    with Scorer.follow(store, "ctr", posterior=True) as scorer:
        rows = [
            request | {"ad": ad, "site": site, "tags": tags, "price": price, "ts": datetime(2026, 3, 8, hour, 30)}
            for ad, site, tags, price, hour in [(7, 17.1, ["a", 2], 0.3, 1), (None, None, [], None, 2)] * 600
        ]
        ads = scorer.prepare([{"ad": 7}, {"ad": "b"}])
        columns = {name: [row[name] for row in rows] for name in request}
        arrays = {"site": np.array(columns["site"], np.float32), "ts": np.array(columns["ts"], "datetime64[ns]")}
        return rows, {
            "score": [scorer.score(request), scorer.uncertainty(request), *scorer.explain(request).values()],
            "rank": [*scorer.rank(request, ads), *scorer.rank(request, ads, explore=1, seed=1)],
            "columns": [*scorer.score_batch(columns), *scorer.score_batch(columns | arrays)],
            "sampled": [scorer.input_shares()["ad"].requests],
        }


def frame_results(store, rows):
    import pandas as pd

    scorer, plain = Scorer.load(store, "ctr"), pd.DataFrame(rows)
    narrow = plain.astype({"ad": "Int8", "site": "float32", "price": "Float32"})
    frames = plain, narrow, narrow.astype({"site": "category"}), plain.astype(object), plain[:0]
    return {"frames": [score for frame in frames for score in (*scorer.score_batch(frame), *scorer.rank({}, frame))]}


if __name__ == "__main__":
    store, request, folder_with_pandas = sys.argv[1:]
    rows, found = results(store, json.loads(request))
    imported = {name.partition(".")[0] for name, module in sys.modules.items() if getattr(module, "__file__", None)}
    sys.path.append(folder_with_pandas)
    print(json.dumps([sorted(imported - sys.stdlib_module_names), found | frame_results(store, rows)]))
