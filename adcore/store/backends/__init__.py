"""The places where a store can live. Each implements `base.Backend`, and `Store.open` chooses one."""
