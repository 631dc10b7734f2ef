"""The operations of models that say more of the switching."""
