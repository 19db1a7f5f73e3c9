"""The kinds of place where a store can live. To add one:

1. Write a module here with a class that implements `base.Backend`. Its `put_if` must be an atomic compare-and-swap.
   It raises `StoreError` for a refusal, and `UnreachableError` for a fault that a retry may mend.
2. Choose it by the location's scheme in `Store.open`, in `store/store.py`. Import it there, so that other bidders
   needn't load its client.
3. Let the scheme through `config/loading.py`, which refuses any but s3://, and through `locations.resolve`, which
   takes any other location for a local path.
4. Add it to the `location` fixture in tests/conftest.py, which runs the store's tests on each kind.
5. Put its client among the extras in pyproject.toml, and name it wherever a help text or a page says s3://.

That adds a place for models only. Logs are found in `logs/finding.py` and downloaded in `logs/staging.py`.
"""
