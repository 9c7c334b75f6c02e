"""LightningModules, callbacks, and the two jobs that join them: `fit` and `test`."""
