"""`lightning check`: what a corpus holds, and what is wrong with it. No model, and no torch."""
