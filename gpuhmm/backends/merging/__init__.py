"""Merge one draw's states into regimes. Both backends compile this, and `docs/method.md` has the rule."""
