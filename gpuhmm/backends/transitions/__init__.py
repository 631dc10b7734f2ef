"""The updates of models that say more of the switching. Both backends compile them."""
