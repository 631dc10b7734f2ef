"""The updates of the members' own effects, which both backends compile. `docs/method.md` explains them."""
